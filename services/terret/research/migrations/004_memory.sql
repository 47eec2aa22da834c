-- Every change to a user's memories gives them a new revision, in its transaction. Replicas cache by it.
CREATE TABLE memory_revisions (
    owner text PRIMARY KEY,
    revision uuid NOT NULL DEFAULT gen_random_uuid()
);

CREATE SEQUENCE memory_ranks;

-- One row a version. Of a thread's versions that a reader may see, that of the highest rank is in use. So a
-- local-only version hides nothing from other sessions, whenever it got its label.
CREATE TABLE memories (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    thread text NOT NULL,
    rank bigint NOT NULL DEFAULT nextval('memory_ranks'),
    -- Empty for every workspace.
    workspace_id text NOT NULL,
    workspace_name text NOT NULL,
    kind text NOT NULL,
    subject text NOT NULL,
    text text NOT NULL,
    origin text NOT NULL,
    source text NOT NULL,
    -- Both are emptied when the session is deleted.
    session_id text NOT NULL,
    run_id text NOT NULL,
    -- Another user's memory, whose label reaches this one.
    copy_of text NOT NULL,
    embedder text NOT NULL DEFAULT '',
    vector bytea
);

CREATE INDEX ON memories (owner, rank);
CREATE INDEX ON memories (session_id) WHERE session_id <> '';
CREATE INDEX ON memories (copy_of) WHERE copy_of <> '';

-- See foundation/shares.py.
CREATE TABLE shares (
    subject_id text COLLATE "C" NOT NULL REFERENCES memories ON DELETE CASCADE,
    grantee text NOT NULL,
    owner text NOT NULL,
    id text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subject_id, grantee)
);

CREATE INDEX ON shares (grantee);
CREATE INDEX ON shares (owner);

CREATE TABLE preference_proposals (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    workspace_id text NOT NULL,
    text text NOT NULL,
    -- 'waiting', 'refused', or 'closed' until the approval service has erased its copy.
    status text NOT NULL DEFAULT 'waiting',
    -- They differ while the approval service has not heard of a change.
    revision integer NOT NULL DEFAULT 1,
    told_revision integer NOT NULL DEFAULT 0
);

CREATE INDEX ON preference_proposals (owner);

-- Sentences in which a user corrected a model.
CREATE TABLE corrections (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    workspace_id text NOT NULL,
    session_id text NOT NULL,
    run_id text NOT NULL,
    text text NOT NULL,
    examined boolean NOT NULL DEFAULT false,
    proposal_id text COLLATE "C" REFERENCES preference_proposals ON DELETE SET NULL
);

CREATE INDEX ON corrections (owner, id);
CREATE INDEX ON corrections (session_id);
CREATE INDEX ON corrections (proposal_id);
CREATE INDEX ON corrections (owner) WHERE NOT examined;

CREATE TABLE preference_cursor (position bigint NOT NULL);
INSERT INTO preference_cursor VALUES (0);
