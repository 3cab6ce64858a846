-- `sheaf.` stands for the schema that the URL names. Applied files are never edited: add another.

CREATE TABLE sheaf.collections (
    path text COLLATE "C" PRIMARY KEY,
    -- Of the function that computed the headers of its folders.
    header_version bigint NOT NULL
);

CREATE TABLE sheaf.folders (
    path text COLLATE "C" PRIMARY KEY,
    collection text COLLATE "C" NOT NULL,
    -- The header; all three are null for a folder that is not listed.
    summary bytea,
    rank bytea,
    groups bytea[],
    changed_by xid8 NOT NULL DEFAULT pg_current_xact_id()
);
CREATE INDEX folders_by_rank ON sheaf.folders (collection, rank, path) WHERE rank IS NOT NULL;
CREATE INDEX folders_by_group ON sheaf.folders USING gin (groups) WITH (fastupdate = off);
CREATE INDEX folders_by_change ON sheaf.folders (changed_by);

-- Kept for a while, so that followers hear of them.
CREATE TABLE sheaf.removals (
    path text NOT NULL,
    changed_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX removals_by_change ON sheaf.removals (changed_by);
CREATE INDEX removals_by_time ON sheaf.removals (at);

CREATE TABLE sheaf.entries (
    id bigint GENERATED ALWAYS AS IDENTITY,
    folder text COLLATE "C" NOT NULL,
    -- In the key, so that a folder's top level is read without passing what lies deeper.
    is_nested boolean NOT NULL,
    name text COLLATE "C" NOT NULL,
    size bigint NOT NULL,
    -- The first piece of a document or a blob; null for a log.
    content bytea,
    line_count bigint NOT NULL,
    last_seq bigint NOT NULL,
    PRIMARY KEY (folder, is_nested, name)
) WITH (fillfactor = 80);

-- The pieces after the first, by the byte at which each starts.
CREATE TABLE sheaf.pieces (
    entry bigint NOT NULL,
    start bigint NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (entry, start)
);

-- Keys are hashed, since they may be long or hold a NUL.
CREATE TABLE sheaf.lines (
    entry bigint NOT NULL,
    seq bigint NOT NULL,
    id_hash bigint,
    external_id_hash bigint,
    content bytea NOT NULL,
    PRIMARY KEY (entry, seq)
);
CREATE INDEX lines_by_id ON sheaf.lines (entry, id_hash) WHERE id_hash IS NOT NULL;
CREATE INDEX lines_by_external_id ON sheaf.lines (entry, external_id_hash) WHERE external_id_hash IS NOT NULL;
