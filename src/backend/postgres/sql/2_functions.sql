-- The server keeps the plans of a function's statements, which a pooler cannot do for prepared statements.
-- Such a plan may be made while a table is tiny and used when it is huge, hence `enable_seqscan`.

CREATE FUNCTION sheaf.entry_id(in_folder text, in_name text) RETURNS bigint
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (SELECT id FROM sheaf.entries
        WHERE folder = in_folder AND is_nested = (strpos(in_name, '/') > 0) AND name = in_name);
END $$;

-- Takes the locks in the order given, and returns the time in microseconds.
CREATE FUNCTION sheaf.lock(space integer, stripes integer[], timeout_ms text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    stripe integer;
    ignored text := set_config('lock_timeout', timeout_ms, true);
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
    FOREACH stripe IN ARRAY stripes LOOP
        ignored := pg_advisory_xact_lock(space, stripe);
    END LOOP;
    RETURN (extract(epoch FROM clock_timestamp()) * 1000000)::bigint;
END $$;

-- The top level of those folders that exist, with small contents. An empty one has a row of nulls.
CREATE FUNCTION sheaf.read_folders(paths text[])
RETURNS TABLE (path text, name text, size bigint, is_log boolean, line_count bigint, last_seq bigint, content bytea)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    wanted text;
BEGIN
    FOREACH wanted IN ARRAY paths LOOP
        RETURN QUERY SELECT wanted, e.name::text, e.size, e.content IS NULL, e.line_count, e.last_seq,
                CASE WHEN e.size <= 1900 THEN e.content END
            FROM sheaf.entries e WHERE e.folder = wanted AND NOT e.is_nested;
        IF NOT FOUND AND EXISTS (SELECT FROM sheaf.folders f WHERE f.path = wanted) THEN
            path := wanted;
            RETURN NEXT;
        END IF;
    END LOOP;
END $$;

-- Up to `most` lines and about a megabyte, in the order from `first` to `last`.
CREATE FUNCTION sheaf.read_lines(in_folder text, in_name text, first bigint, last bigint, most bigint)
RETURNS TABLE (seq bigint, content bytea)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_sort = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    log bigint := sheaf.entry_id(in_folder, in_name);
    bytes bigint := 0;
BEGIN
    IF first <= last THEN
        FOR seq, content IN SELECT l.seq, l.content FROM sheaf.lines l
            WHERE l.entry = log AND l.seq BETWEEN first AND last ORDER BY l.seq LIMIT most
        LOOP
            RETURN NEXT;
            bytes := bytes + length(content);
            EXIT WHEN bytes > 1048576;
        END LOOP;
    ELSE
        FOR seq, content IN SELECT l.seq, l.content FROM sheaf.lines l
            WHERE l.entry = log AND l.seq BETWEEN last AND first ORDER BY l.seq DESC LIMIT most
        LOOP
            RETURN NEXT;
            bytes := bytes + length(content);
            EXIT WHEN bytes > 1048576;
        END LOOP;
    END IF;
END $$;

CREATE FUNCTION sheaf.remove_entry(in_folder text, in_name text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    removed bigint;
BEGIN
    DELETE FROM sheaf.entries
        WHERE folder = in_folder AND is_nested = (strpos(in_name, '/') > 0) AND name = in_name
        RETURNING id INTO removed;
    IF FOUND THEN
        DELETE FROM sheaf.lines WHERE entry = removed;
        DELETE FROM sheaf.pieces WHERE entry = removed;
    END IF;
END $$;

-- Replaces an entry with the piece that starts at 0, and lengthens it with any other.
CREATE FUNCTION sheaf.put_piece(in_folder text, in_name text, in_start bigint, piece bytea) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    target bigint;
BEGIN
    IF in_start = 0 THEN
        PERFORM sheaf.remove_entry(in_folder, in_name);
        INSERT INTO sheaf.entries (folder, is_nested, name, size, content, line_count, last_seq)
            VALUES (in_folder, strpos(in_name, '/') > 0, in_name, length(piece), piece, 0, 0);
    ELSE
        UPDATE sheaf.entries SET size = in_start + length(piece)
            WHERE folder = in_folder AND is_nested = (strpos(in_name, '/') > 0) AND name = in_name
            RETURNING id INTO STRICT target;
        INSERT INTO sheaf.pieces VALUES (target, in_start, piece);
    END IF;
END $$;

-- The size, count and last seq are the log's with these lines in it.
CREATE FUNCTION sheaf.append_lines(
    in_folder text, in_name text, in_size bigint, in_count bigint, in_last_seq bigint,
    seqs bigint[], id_hashes bigint[], external_id_hashes bigint[], contents bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    log bigint;
BEGIN
    INSERT INTO sheaf.entries (folder, is_nested, name, size, line_count, last_seq)
        VALUES (in_folder, strpos(in_name, '/') > 0, in_name, in_size, in_count, in_last_seq)
        ON CONFLICT (folder, is_nested, name)
        DO UPDATE SET size = in_size, line_count = in_count, last_seq = in_last_seq
        RETURNING id INTO log;
    INSERT INTO sheaf.lines SELECT log, * FROM unnest(seqs, id_hashes, external_id_hashes, contents);
END $$;

CREATE FUNCTION sheaf.put_folder(in_path text, in_collection text, in_summary bytea, in_rank bytea, in_groups bytea[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sheaf.folders VALUES (in_path, in_collection, in_summary, in_rank, in_groups)
        ON CONFLICT (path)
        DO UPDATE SET summary = in_summary, rank = in_rank, groups = in_groups, changed_by = DEFAULT;
END $$;

CREATE FUNCTION sheaf.remove_folder(in_path text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM sheaf.remove_entry(in_path, name) FROM sheaf.entries WHERE folder = in_path;
    DELETE FROM sheaf.folders WHERE path = in_path;
    INSERT INTO sheaf.removals VALUES (in_path);
    DELETE FROM sheaf.removals WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM sheaf.removals WHERE at < now() - interval '1 hour' LIMIT 1000 FOR UPDATE SKIP LOCKED));
END $$;
