-- For people and reports. Sheaf itself reads none of this.

-- jsonb has no NUL, so U+FFFD stands for it. What is not JSON even so is null.
CREATE FUNCTION sheaf.as_json(content bytea) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    source text;
BEGIN
    source := convert_from(CASE WHEN substr(content, 1, 3) = decode('efbbbf', 'hex')
        THEN substr(content, 4) ELSE content END, 'UTF8');
    IF strpos(source, E'\\u0000') > 0 THEN
        source := replace(replace(source, E'\\\\', E'\\u005c'), E'\\u0000', E'\\ufffd');
    END IF;
    RETURN source::jsonb;
EXCEPTION WHEN data_exception OR feature_not_supported OR program_limit_exceeded THEN
    RETURN NULL;
END $$;

CREATE FUNCTION sheaf.content_of(e sheaf.entries) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT e.content || coalesce(string_agg(p.content, ''::bytea ORDER BY p.start), ''::bytea)
    FROM sheaf.pieces p WHERE p.entry = e.id
$$;

CREATE VIEW sheaf.documents AS
    SELECT split_part(f.collection, '/', 1) AS namespace,
        substr(f.collection, strpos(f.collection, '/') + 1) AS collection,
        substr(f.path, length(f.collection) + 2) AS folder,
        e.name AS file,
        sheaf.as_json(sheaf.content_of(e)) AS document
    FROM sheaf.folders f JOIN sheaf.entries e ON e.folder = f.path
    WHERE e.name LIKE '%.json' AND e.name NOT LIKE 'workspace/%';

CREATE VIEW sheaf.log_lines AS
    SELECT split_part(f.collection, '/', 1) AS namespace,
        substr(f.collection, strpos(f.collection, '/') + 1) AS collection,
        substr(f.path, length(f.collection) + 2) AS folder,
        e.name AS file,
        l.seq,
        sheaf.as_json(l.content) AS line
    FROM sheaf.folders f JOIN sheaf.entries e ON e.folder = f.path JOIN sheaf.lines l ON l.entry = e.id;

CREATE VIEW sheaf.sessions AS
    SELECT split_part(f.collection, '/', 1) AS namespace,
        substr(f.path, length(f.collection) + 2) AS folder,
        h.id, h.title, h."user" AS user_id, h.agent, h.status, h.tags, h.pinned, h.archived, h.parent,
        h.message_count, h.created_at, h.updated_at, h.preview
    FROM sheaf.folders f
        JOIN sheaf.entries e ON e.folder = f.path AND NOT e.is_nested AND e.name = 'session.json',
        jsonb_to_record(sheaf.as_json(f.summary)) AS h(
            id text, title text, "user" text, agent text, status text, tags text[], pinned boolean,
            archived boolean, parent text, message_count bigint, created_at timestamptz, updated_at timestamptz,
            preview text)
    WHERE f.collection = split_part(f.collection, '/', 1) || '/conversations';

CREATE VIEW sheaf.messages AS
    SELECT split_part(f.collection, '/', 1) AS namespace,
        substr(f.path, length(f.collection) + 2) AS folder,
        l.seq, m.id, m.at, m.role, m.sender, m.turn, m.external_id, m.token_count, m.metadata,
        coalesce(m.body, (SELECT sheaf.as_json(sheaf.content_of(b)) FROM sheaf.entries b
            WHERE b.folder = f.path AND b.is_nested AND b.name = 'blobs/' || m.blob)) AS body
    FROM sheaf.folders f
        JOIN sheaf.entries e ON e.folder = f.path AND NOT e.is_nested AND e.name = 'messages.jsonl'
        JOIN sheaf.lines l ON l.entry = e.id,
        jsonb_to_record(sheaf.as_json(l.content)) AS m(
            id text, at timestamptz, role text, sender text, turn text, external_id text, token_count numeric,
            metadata jsonb, body jsonb, blob text, purged boolean)
    WHERE f.collection = split_part(f.collection, '/', 1) || '/conversations' AND m.purged IS NOT TRUE;
