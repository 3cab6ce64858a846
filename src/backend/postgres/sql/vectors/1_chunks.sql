CREATE EXTENSION IF NOT EXISTS vector;

-- Text is kept as bytes, since it may hold a NUL.
CREATE TABLE sheaf.vector_chunks (
    store bytea NOT NULL,
    id bytea NOT NULL,
    file bytea NOT NULL,
    -- The chunk as JSON.
    chunk bytea NOT NULL,
    -- A hash of each field of its metadata, to filter by.
    fields bytea[] NOT NULL,
    -- Its embedding with a length of 1.
    direction vector NOT NULL,
    PRIMARY KEY (store, id)
);
CREATE INDEX vector_chunks_by_file ON sheaf.vector_chunks (store, file);
