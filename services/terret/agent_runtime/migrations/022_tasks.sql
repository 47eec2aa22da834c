ALTER TABLE facts DROP CONSTRAINT facts_kind_check, ADD CONSTRAINT facts_kind_check
    CHECK (kind IN ('finished', 'rated', 'undone', 'redone', 'deleted', 'made_local_only', 'checked'));

CREATE TABLE tasks (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    -- Why it is local-only, if it is. One of its runs can be so before this says it.
    local_only_reason text NOT NULL,
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    name text NOT NULL,
    prompt_start text NOT NULL,
    mode text NOT NULL,
    priority integer NOT NULL,  -- terret.v1.TaskPriority
    check_command text NOT NULL,
    by_agent boolean NOT NULL,
    -- terret.v1.TaskTerms
    terms bytea NOT NULL,
    files text[] NOT NULL,
    -- The tasks of one request share these.
    key text,
    digest bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),

    status text NOT NULL DEFAULT 'queued'
        CHECK (status IN ('queued', 'blocked', 'running', 'checking', 'stuck', 'completed', 'failed', 'cancelled')),
    reason text NOT NULL DEFAULT '',
    started_at timestamptz,
    finished_at timestamptz,

    -- The latest attempt.
    attempts integer NOT NULL DEFAULT 0,
    agent text NOT NULL DEFAULT '',
    definition bytea NOT NULL DEFAULT '',  -- terret.v1.NamedAgent
    run_id text COLLATE "C" REFERENCES runs ON DELETE SET NULL,
    progress_at timestamptz,
    nudged boolean NOT NULL DEFAULT false,
    -- The last event of its run when a pause was last looked at.
    looked_at bigint NOT NULL DEFAULT 0,
    -- Its run has been told to stop, and this is why.
    leaving text NOT NULL DEFAULT '' CHECK (leaving IN ('', 'stalled', 'handed_off')),
    -- A person has resolved its conflicts, so it goes straight to its check.
    resolved boolean NOT NULL DEFAULT false,
    -- Its agent's last words.
    result text NOT NULL DEFAULT '',

    -- Since it was submitted or last retried.
    reassignments integer NOT NULL DEFAULT 0,
    check_failures integer NOT NULL DEFAULT 0,
    conflicts integer NOT NULL DEFAULT 0,

    -- What a worker has yet to do for it, and that worker's lease.
    due text NOT NULL DEFAULT '' CHECK (due IN ('', 'start', 'check', 'merge', 'close')),
    fence integer NOT NULL DEFAULT 0,
    lease_until timestamptz,
    clone_id text,
    -- The request for its check, and any decision on that.
    approval_id text,
    decision bytea  -- terret.v1.ApprovalDecided
);

CREATE INDEX ON tasks (owner, id);
CREATE INDEX ON tasks (workspace_id, id);
CREATE INDEX ON tasks (status) WHERE finished_at IS NULL;
CREATE INDEX ON tasks (id) WHERE due <> '';
CREATE INDEX ON tasks (run_id);
CREATE INDEX ON tasks (owner, key) WHERE key IS NOT NULL;
CREATE INDEX ON tasks (approval_id) WHERE approval_id IS NOT NULL;
CREATE UNIQUE INDEX one_task_an_agent ON tasks (owner, agent) WHERE status IN ('running', 'checking');

CREATE TABLE task_dependencies (
    task_id text COLLATE "C" NOT NULL REFERENCES tasks ON DELETE CASCADE,
    -- No reference, since a task that was deleted without completing still blocks.
    after_id text COLLATE "C" NOT NULL,
    met boolean NOT NULL,
    PRIMARY KEY (task_id, after_id)
);

CREATE INDEX ON task_dependencies (after_id) WHERE NOT met;

CREATE TABLE task_steps (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    task_id text COLLATE "C" NOT NULL REFERENCES tasks ON DELETE CASCADE,
    time timestamptz NOT NULL DEFAULT now(),
    kind text NOT NULL,
    agent text NOT NULL,
    -- What came of a run goes with its session.
    run_id text COLLATE "C" REFERENCES runs ON DELETE CASCADE,
    text text NOT NULL
);

CREATE INDEX ON task_steps (task_id, id);
CREATE INDEX ON task_steps (run_id);

CREATE TABLE task_agents (
    owner text NOT NULL,
    agent text COLLATE "C" NOT NULL,
    definition text NOT NULL,
    succeeded integer NOT NULL DEFAULT 0,
    failed integer NOT NULL DEFAULT 0,
    cost_usd double precision NOT NULL DEFAULT 0,
    -- Of its latest task.
    assigned_at timestamptz NOT NULL,
    workspace_id text COLLATE "C" REFERENCES workspaces ON DELETE SET NULL,
    files text[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (owner, agent)
);
