CREATE TABLE mining_cursor (position bigint NOT NULL);

INSERT INTO mining_cursor VALUES (0);

-- Each owner's latest turns, and older ones that are evidence. Their arguments stay with agent-runtime.
CREATE TABLE mined_runs (
    run_id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    session_id text NOT NULL,
    finished_at timestamptz NOT NULL,
    succeeded boolean NOT NULL GENERATED ALWAYS AS (completed AND NOT rated_bad AND NOT undone) STORED,
    completed boolean NOT NULL,
    rated_bad boolean NOT NULL DEFAULT false,
    undone boolean NOT NULL DEFAULT false,
    -- The start of the request, without secrets.
    prompt text NOT NULL,
    steps text[] NOT NULL,
    -- The skills that were chosen for it.
    skill_ids text[] NOT NULL
);

CREATE INDEX ON mined_runs (owner, run_id);

CREATE TABLE mining_owners (
    owner text PRIMARY KEY,
    last_run_at timestamptz NOT NULL,
    -- A pass is due while these differ.
    changes bigint NOT NULL DEFAULT 1,
    mined_changes bigint NOT NULL DEFAULT 0,
    -- Leases: one replica mines an owner's runs, and one spends that owner's budget.
    mining_until timestamptz NOT NULL DEFAULT '-infinity',
    working_until timestamptz NOT NULL DEFAULT '-infinity',
    worker text NOT NULL DEFAULT ''
);

CREATE TABLE candidates (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    state text NOT NULL DEFAULT 'found'
        CHECK (state IN ('found', 'drafted', 'tried', 'waiting', 'promoted', 'rejected', 'rolled_back', 'covered')),
    -- They outlive the evidence, so that what was rejected is known again.
    steps text[] NOT NULL,
    -- The skill that covers it, that its draft would be a new version of, or that it became.
    skill_id text NOT NULL DEFAULT '',
    name text NOT NULL DEFAULT '',
    description text NOT NULL DEFAULT '',
    -- The whole SKILL.md.
    draft text NOT NULL DEFAULT '',
    -- The runs that the draft was written from.
    drafted_from text[] NOT NULL DEFAULT '{}',
    -- The latest trial, which is under way until there is a report.
    trial_id text NOT NULL DEFAULT '',
    report bytea,  -- terret.v1.TrialReport
    -- For its owner: why it stands where it does.
    note text NOT NULL DEFAULT '',
    -- Its owner asked for the next stages, so they wait for nothing.
    asked boolean NOT NULL DEFAULT false,
    -- The budget that came with the request.
    asked_usd double precision,
    asked_model text NOT NULL DEFAULT '',
    failures integer NOT NULL DEFAULT 0,
    -- When to take it further. Null where nothing happens unasked.
    due_at timestamptz DEFAULT now(),
    draft_usd double precision NOT NULL DEFAULT 0,
    trial_usd double precision NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON candidates (owner, id);
CREATE INDEX ON candidates (due_at) WHERE due_at IS NOT NULL;

-- The runs that followed a candidate's steps, whether they succeeded or not.
CREATE TABLE evidence (
    candidate_id text COLLATE "C" NOT NULL REFERENCES candidates ON DELETE CASCADE,
    run_id text COLLATE "C" NOT NULL REFERENCES mined_runs ON DELETE CASCADE,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    PRIMARY KEY (candidate_id, run_id)
);

CREATE INDEX ON evidence (run_id);
