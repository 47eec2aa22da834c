CREATE TABLE editions (
    edition_id text PRIMARY KEY,
    kind integer NOT NULL,
    -- The week, month or quarter of a scheduled one.
    period text,
    -- Of its newest revision.
    digest text NOT NULL,
    UNIQUE (kind, period)
);

-- A candidate keeps every revision, since any of them may have been published. The others keep their newest.
CREATE TABLE edition_revisions (
    digest text PRIMARY KEY,
    edition_id text NOT NULL REFERENCES editions ON DELETE CASCADE,
    -- An AtlasEdition.
    edition bytea NOT NULL,
    -- What the gate weighs. It names a user and their documents, so no file holds it.
    manuscript bytea NOT NULL
);
CREATE INDEX ON edition_revisions (edition_id);

CREATE TABLE edition_files (
    digest text NOT NULL REFERENCES edition_revisions ON DELETE CASCADE,
    name text NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (digest, name)
);

-- One row. It tells this server's feed from every other's, and says nothing about the server.
CREATE TABLE edition_series (id uuid NOT NULL);
INSERT INTO edition_series VALUES (gen_random_uuid());
