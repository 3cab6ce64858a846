-- Large inline media is stored apart from its body, which has a placeholder for it. The view puts it back.

CREATE FUNCTION sheaf.with_media(body jsonb, path text, hashes text[]) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    whole text;
    blob sheaf.entries;
BEGIN
    IF hashes IS NULL THEN
        RETURN body;
    END IF;
    whole := body::text;
    FOR blob IN SELECT b.* FROM sheaf.entries b, unnest(hashes) AS hash
        WHERE b.folder = path AND b.is_nested AND b.name = 'blobs/' || hash
    LOOP
        whole := replace(whole, 'sheaf:blob:' || substr(blob.name, 7), convert_from(sheaf.content_of(blob), 'UTF8'));
    END LOOP;
    RETURN sheaf.as_json(convert_to(whole, 'UTF8'));
END
$$;

CREATE OR REPLACE VIEW sheaf.messages AS
    SELECT split_part(f.collection, '/', 1) AS namespace,
        substr(f.path, length(f.collection) + 2) AS folder,
        l.seq, m.id, m.at, m.role, m.sender, m.turn, m.external_id, m.token_count, m.metadata,
        sheaf.with_media(coalesce(m.body, (SELECT sheaf.as_json(sheaf.content_of(b)) FROM sheaf.entries b
            WHERE b.folder = f.path AND b.is_nested AND b.name = 'blobs/' || m.blob)), f.path, m.media) AS body
    FROM sheaf.folders f
        JOIN sheaf.entries e ON e.folder = f.path AND NOT e.is_nested AND e.name = 'messages.jsonl'
        JOIN sheaf.lines l ON l.entry = e.id,
        jsonb_to_record(sheaf.as_json(l.content)) AS m(
            id text, at timestamptz, role text, sender text, turn text, external_id text, token_count numeric,
            metadata jsonb, body jsonb, blob text, media text[], purged boolean)
    WHERE f.collection = split_part(f.collection, '/', 1) || '/conversations' AND m.purged IS NOT TRUE;
