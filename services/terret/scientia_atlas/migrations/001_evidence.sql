-- Those for whom no work may be done.
CREATE TABLE paused_owners (owner text PRIMARY KEY);

-- How far the router's facts about calls, and agent-runtime's about runs, have been read.
CREATE TABLE call_cursor (position bigint NOT NULL);
INSERT INTO call_cursor VALUES (0);
CREATE TABLE observed_run_cursor (position bigint NOT NULL);
INSERT INTO observed_run_cursor VALUES (0);

CREATE TABLE observations (
    -- Made from the id of its call, or for a grounding result from the end of its run.
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    -- Here and in the other tables, a run's id stands in where a call names no session.
    session_id text NOT NULL,
    run_id text NOT NULL,
    model text NOT NULL,
    at timestamptz NOT NULL,
    -- An AtlasObservation.
    body bytea NOT NULL
);
CREATE INDEX observations_by_owner ON observations (owner, id);
CREATE INDEX observations_by_session ON observations (session_id) WHERE session_id <> '';
CREATE INDEX observations_by_run ON observations (run_id) WHERE run_id <> '';
CREATE INDEX observations_by_time ON observations (at);

-- When each user last called a model, which says whether the server has several.
CREATE TABLE callers (owner text PRIMARY KEY, at timestamptz NOT NULL);

-- Sessions that were deleted or became local-only. The facts of their calls may arrive after the word of it.
CREATE TABLE withdrawn_sessions (session_id text PRIMARY KEY, deleted boolean NOT NULL, at timestamptz NOT NULL);

CREATE SEQUENCE profile_positions;

CREATE TABLE profiles (
    id text COLLATE "C" PRIMARY KEY,
    provider text NOT NULL,
    endpoint text NOT NULL,
    model text COLLATE "C" NOT NULL,
    category text COLLATE "C" NOT NULL,
    trait text COLLATE "C" NOT NULL,
    -- A Profile from all its evidence, and one without what is local-only. NULL where no evidence is left.
    whole bytea,
    open bytea,
    -- Rises with each change, in commit order.
    position bigint NOT NULL DEFAULT 0,
    traits_version integer NOT NULL DEFAULT 0,
    -- By user, how much worse than the others' their samples have lately been. See observations/windowing.py.
    leanings jsonb NOT NULL DEFAULT '{}'
) WITH (fillfactor = 70);
CREATE INDEX profiles_by_position ON profiles (position);
CREATE INDEX profiles_by_model ON profiles (model, trait, category, id);

CREATE TABLE windows (
    profile_id text COLLATE "C" NOT NULL REFERENCES profiles,
    id text COLLATE "C" NOT NULL,
    ended timestamptz NOT NULL,
    -- Set while it is still being filled: when it closes, however few samples it has.
    closes_at timestamptz,
    one_user boolean NOT NULL,
    -- A probe's EvidenceWindow, or else the samples of traffic, each with where it came from.
    probed bytea,
    samples bytea,
    sessions text[] NOT NULL,
    -- It has a sample that is not local-only.
    any_open boolean NOT NULL,
    PRIMARY KEY (profile_id, id)
);
CREATE INDEX windows_in_order ON windows (profile_id, one_user, ended, id) WHERE closes_at IS NULL;
CREATE UNIQUE INDEX windows_filling ON windows (profile_id) WHERE closes_at IS NOT NULL;
CREATE INDEX windows_by_session ON windows USING gin (sessions);
CREATE INDEX windows_by_time ON windows (ended);

CREATE TABLE notes (
    id text COLLATE "C" PRIMARY KEY,
    model text NOT NULL,
    trait text NOT NULL,
    -- It cites local-only work.
    local_only boolean NOT NULL,
    -- The sessions of the observations that it cites.
    sessions text[] NOT NULL,
    -- An AtlasNote.
    body bytea NOT NULL
);
CREATE INDEX notes_by_model ON notes (model, id);
