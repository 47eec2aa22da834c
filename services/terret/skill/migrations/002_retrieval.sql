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

-- What each skill's point was made from. A row has the owner and the label of its skill.
CREATE TABLE indexed_skills (
    skill_id text COLLATE "C" PRIMARY KEY,
    keeper text NOT NULL,
    changed bigint NOT NULL,
    -- Empty where there is no point.
    digest text NOT NULL,
    -- Empty while the point has only keywords, and NULL where there is no point.
    embedder text
);

CREATE INDEX ON indexed_skills (embedder, keeper, changed);

-- Requests that a user says a skill has served. Those of runs are in `uses`.
CREATE TABLE imported_uses (
    -- A digest of the next three.
    key text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    skill_id text NOT NULL,
    request text NOT NULL,
    local_only boolean NOT NULL,
    -- Empty until it has a point.
    embedder text NOT NULL DEFAULT ''
);

CREATE INDEX ON imported_uses (embedder, owner);
CREATE INDEX ON imported_uses (owner, skill_id);

-- How far the lessons in `uses` have become points. Without an embedder, they can only be taken back.
CREATE TABLE lesson_cursors (embedder text PRIMARY KEY, position bigint NOT NULL);
