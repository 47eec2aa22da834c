-- These two are foundation/vectors/index.py's.
CREATE TABLE vector_collections (
    name text PRIMARY KEY,
    -- Tells a copy of this database's collection from a copy of another's.
    identity uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Of the last write.
    position bigint NOT NULL
);

CREATE TABLE vector_points (
    collection text NOT NULL,
    key text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    -- The rest is NULL once the point is removed. The row stays, so that every copy learns of it.
    owner text,
    local_only boolean,
    labels json,
    dense bytea STORAGE EXTERNAL,
    sparse bytea STORAGE EXTERNAL,
    PRIMARY KEY (collection, key),
    UNIQUE (collection, position)
);
