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

CREATE TABLE fact_cursor (position bigint NOT NULL);

INSERT INTO fact_cursor VALUES (0);

-- Those for whom no work may be done.
CREATE TABLE paused_owners (owner text PRIMARY KEY);

CREATE TABLE documents (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    -- The rest is worked out from its origins. This is the fullest of their texts.
    text_id text COLLATE "C" NOT NULL DEFAULT '',
    work bytea NOT NULL DEFAULT '',
    -- What a list is filtered by, case-folded.
    names text NOT NULL DEFAULT ''
);

CREATE INDEX ON documents (owner, id);

-- The files, feed items, papers and pages that a document stands for.
CREATE TABLE origins (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    document_id text COLLATE "C" NOT NULL REFERENCES documents ON DELETE CASCADE,
    -- A digest of the owner, `place` and `source_id`, which together can be too long for an index.
    name bytea NOT NULL UNIQUE,
    place text NOT NULL,
    source_id text NOT NULL,
    text_id text COLLATE "C" NOT NULL
);

CREATE INDEX ON origins (document_id);
CREATE INDEX ON origins USING hash (source_id);

-- Origins that share a mark may be duplicates.
CREATE TABLE marks (
    mark bigint NOT NULL,
    origin_id text COLLATE "C" NOT NULL REFERENCES origins ON DELETE CASCADE,
    PRIMARY KEY (mark, origin_id)
);

CREATE INDEX ON marks (origin_id);

CREATE TABLE texts (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    -- NULL for a text that sessions read, which stays while it has a holder.
    origin_id text COLLATE "C" REFERENCES origins ON DELETE CASCADE,
    -- The origin that was made by keeping it.
    kept_as text COLLATE "C" REFERENCES origins ON DELETE SET NULL,
    kind smallint NOT NULL,
    source_id text NOT NULL,
    work bytea NOT NULL,
    digest bytea NOT NULL,
    characters integer NOT NULL,
    body text NOT NULL,
    -- JSON: the offset, page and heading wherever one of the last two changes.
    outline text NOT NULL
);

CREATE INDEX ON texts (origin_id) WHERE origin_id IS NOT NULL;
CREATE INDEX ON texts (kept_as) WHERE kept_as IS NOT NULL;
CREATE INDEX ON texts (digest) WHERE origin_id IS NULL;

CREATE TABLE holds (
    -- A session's id as a rule. A text that was read outside any session is held by '' for a day.
    holder text NOT NULL,
    text_id text COLLATE "C" NOT NULL REFERENCES texts ON DELETE CASCADE,
    local_only boolean NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (holder, text_id)
);

CREATE INDEX ON holds (text_id);

-- What a search can find. Each has a point under its key.
CREATE TABLE passages (
    key text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    document_id text COLLATE "C" NOT NULL,
    text_id text COLLATE "C" NOT NULL REFERENCES texts ON DELETE CASCADE,
    start integer NOT NULL,
    page integer NOT NULL,
    heading text NOT NULL,
    -- Its document's, when it was indexed.
    title text NOT NULL,
    body text NOT NULL,
    -- The model that made its vector, or ''.
    embedder text COLLATE "C" NOT NULL DEFAULT '',
    -- A replica is making its vector.
    claimed_until timestamptz NOT NULL DEFAULT 'epoch'
);

CREATE INDEX ON passages (document_id);
CREATE INDEX ON passages (text_id);
CREATE INDEX ON passages (embedder, owner);
