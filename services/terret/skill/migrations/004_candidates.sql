CREATE TABLE mining_cursor (position bigint NOT NULL);

INSERT INTO mining_cursor VALUES (0);

-- Each owner's latest turns, and older ones that are evidence. Their arguments stay with agent-runtime.
CREATE TABLE mined_runs (
    run_id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    session_id text NOT NULL,
    workspace_id text NOT NULL,
    finished_at timestamptz NOT NULL,
    completed boolean NOT NULL,
    rated_bad boolean NOT NULL DEFAULT false,
    undone boolean NOT NULL DEFAULT false,
    succeeded boolean NOT NULL GENERATED ALWAYS AS (completed AND NOT rated_bad AND NOT undone) STORED,
    -- The start of the request, without secrets.
    prompt text NOT NULL,
    steps text[] NOT NULL,
    -- The skills that were chosen for it.
    skill_ids text[] NOT NULL
);

CREATE INDEX ON mined_runs (owner, run_id);

-- Whoever changes an owner's runs or candidates locks this row first.
CREATE TABLE mining_owners (
    owner text PRIMARY KEY,
    last_run_at timestamptz NOT NULL DEFAULT '-infinity',
    -- A pass is due while these differ.
    changes bigint NOT NULL DEFAULT 0,
    mined_changes bigint NOT NULL DEFAULT 0,
    -- Leases: one replica mines an owner's runs, and one spends that owner's budget.
    mining_until timestamptz NOT NULL DEFAULT now(),
    working_until timestamptz NOT NULL DEFAULT now(),
    worker text NOT NULL DEFAULT ''
);

-- A person's decision on one is in `promotions`.
CREATE TABLE candidates (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    stage text NOT NULL DEFAULT 'found' CHECK (stage IN ('found', 'drafted', 'tried', 'harmful', 'covered')),
    -- They outlive the evidence, so that what was rejected is known again.
    steps text[] NOT NULL,
    -- The skill that covers it, or that its draft would be a new version of.
    skill_id text NOT NULL DEFAULT '',
    -- The candidate that covers it.
    same_as text COLLATE "C" REFERENCES candidates ON DELETE SET NULL,
    name text NOT NULL DEFAULT '',
    description text NOT NULL DEFAULT '',
    -- The whole SKILL.md.
    draft text NOT NULL DEFAULT '',
    -- The runs that the draft was written from, and those that it was tried on.
    drafted_from text[] NOT NULL DEFAULT '{}',
    tried_on text[] NOT NULL DEFAULT '{}',
    -- The latest trial, which is under way while the stage is 'drafted'.
    trial_id text NOT NULL DEFAULT '',
    -- For its owner: why it stands where it does.
    note text NOT NULL DEFAULT '',
    -- When its owner asked for the next stages, which then wait for nothing, and with what budget and model.
    asked_at timestamptz,
    asked_usd double precision NOT NULL DEFAULT 0,
    asked_model text NOT NULL DEFAULT '',
    -- At this stage.
    attempts integer NOT NULL DEFAULT 0,
    -- When to take it further. Null where nothing happens unasked.
    due_at timestamptz DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON candidates (owner, id);
CREATE INDEX ON candidates (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ON candidates (same_as) WHERE same_as IS NOT NULL;

-- The runs that followed a candidate's steps, whether they succeeded or not.
CREATE TABLE evidence (
    candidate_id text COLLATE "C" NOT NULL REFERENCES candidates ON DELETE CASCADE,
    run_id text COLLATE "C" NOT NULL REFERENCES mined_runs ON DELETE CASCADE,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    PRIMARY KEY (candidate_id, run_id)
);

CREATE INDEX ON evidence (run_id);

-- One row for each draft and trial, written before it begins. It outlives its candidate, as the day's budget must.
CREATE TABLE mining_spend (
    id text PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    candidate_id text COLLATE "C" NOT NULL,
    kind text NOT NULL CHECK (kind IN ('draft', 'trial')),
    asked boolean NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    -- The most that it can cost, until it is settled.
    usd double precision NOT NULL,
    settled boolean NOT NULL DEFAULT false
);

CREATE INDEX ON mining_spend (owner, at);
CREATE INDEX ON mining_spend (candidate_id);
