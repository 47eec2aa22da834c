CREATE TABLE workspaces (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    path text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (owner, path)
);

CREATE TABLE sessions (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces,
    title text NOT NULL,
    runs integer NOT NULL DEFAULT 1,
    -- Ids sort by age, so this also orders sessions by their latest use.
    last_run_id text COLLATE "C" NOT NULL
);

CREATE INDEX ON sessions (owner, last_run_id);
CREATE INDEX ON sessions (workspace_id, last_run_id);

CREATE TABLE runs (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    session_id text COLLATE "C" NOT NULL REFERENCES sessions ON DELETE CASCADE,
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces,
    -- Its place in the session, from 1.
    number integer NOT NULL,
    status text NOT NULL DEFAULT 'queued'
        CHECK (status IN ('queued', 'running', 'waiting', 'completed', 'failed', 'cancelled')),
    kind text NOT NULL,
    -- A fork's copy of another session's run, which is neither listed nor counted again.
    copied boolean NOT NULL DEFAULT false,
    prompt text NOT NULL,
    mode text NOT NULL,
    -- terret.v1.StartRunRequest, without the prompt and input, which are in the log.
    request bytea NOT NULL,
    traceparent text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),

    -- The lease. Each claim raises the fence, and a write with an older one does nothing.
    fence integer NOT NULL DEFAULT 0,
    lease_until timestamptz,
    recoveries integer NOT NULL DEFAULT 0,
    -- How many events its inbox holds. The run can neither wait nor finish until this is 0.
    mail integer NOT NULL DEFAULT 0,

    -- Summaries of the log, written with it.
    last_seq bigint NOT NULL DEFAULT 0,
    model text NOT NULL DEFAULT '',
    input_tokens bigint NOT NULL DEFAULT 0,
    output_tokens bigint NOT NULL DEFAULT 0,
    cost_usd double precision NOT NULL DEFAULT 0,
    estimated boolean NOT NULL DEFAULT false,
    unpriced boolean NOT NULL DEFAULT false,
    changed_files text[] NOT NULL DEFAULT '{}',
    approval_ids text[] NOT NULL DEFAULT '{}',
    -- The call whose question is open, or '' for a pause.
    question text,
    error text NOT NULL DEFAULT '',
    finished_at timestamptz,

    UNIQUE (session_id, number)
) WITH (fillfactor = 70);

-- With this, a run's lease is its session's lease.
CREATE UNIQUE INDEX one_unfinished_run ON runs (session_id) WHERE finished_at IS NULL;
CREATE INDEX ON runs (id) WHERE status IN ('queued', 'running');
CREATE INDEX ON runs (owner, id);
CREATE INDEX ON runs (owner, id) WHERE finished_at IS NULL;
CREATE INDEX ON runs (workspace_id, id);

-- The message that each idempotency key has already delivered.
CREATE TABLE request_keys (
    owner text NOT NULL,
    key text NOT NULL,
    local_only boolean NOT NULL,
    digest bytea NOT NULL,
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    steered boolean NOT NULL,
    PRIMARY KEY (owner, key)
);

CREATE INDEX ON request_keys (run_id);

CREATE TABLE run_events (
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq bigint NOT NULL,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    event bytea NOT NULL,  -- terret.v1.Event
    PRIMARY KEY (run_id, seq)
);

-- Events that wait for the lease holder to append them.
CREATE TABLE inbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    event bytea NOT NULL
);

CREATE INDEX ON inbox (run_id, id);

-- Whole tool results, where the log holds a shortened one.
CREATE TABLE outputs (
    session_id text COLLATE "C" NOT NULL REFERENCES sessions ON DELETE CASCADE,
    call_id text NOT NULL,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (session_id, call_id)
);

-- How far this service has read another's facts.
CREATE TABLE cursors (
    source text PRIMARY KEY,
    position bigint NOT NULL
);

INSERT INTO cursors VALUES ('decisions', 0);
