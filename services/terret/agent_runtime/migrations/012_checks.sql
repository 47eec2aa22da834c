CREATE TABLE check_commands (
    workspace_id text COLLATE "C" PRIMARY KEY REFERENCES workspaces ON DELETE CASCADE,
    owner text NOT NULL,
    command text NOT NULL,
    timeout_seconds integer NOT NULL,
    after_runs boolean NOT NULL
);

-- No model or agent's token reads a check, so it carries no local-only label.
CREATE TABLE checks (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    command text NOT NULL,
    timeout_seconds integer NOT NULL,
    automatic boolean NOT NULL,
    run_id text COLLATE "C" REFERENCES runs ON DELETE SET NULL,
    unsandboxed boolean NOT NULL,
    status text NOT NULL DEFAULT 'waiting'
        CHECK (status IN ('waiting', 'running', 'passed', 'failed', 'timed_out', 'stopped', 'interrupted')),
    started_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    exit_code integer,
    note text NOT NULL DEFAULT '',
    -- Of the files' names, sizes and times when it ended.
    files_digest text NOT NULL DEFAULT '',

    -- Its worker renews this. Once it has passed, anyone may record the check as interrupted.
    lease_until timestamptz NOT NULL,
    -- What its worker is asked to do.
    request text NOT NULL DEFAULT '' CHECK (request IN ('', 'stop', 'give way'))
);

CREATE UNIQUE INDEX one_unfinished_check ON checks (workspace_id) WHERE finished_at IS NULL;
CREATE INDEX ON checks (workspace_id, id);
CREATE INDEX ON checks (run_id);

CREATE TABLE check_output (
    check_id text COLLATE "C" NOT NULL REFERENCES checks ON DELETE CASCADE,
    -- In characters.
    start bigint NOT NULL,
    stop bigint NOT NULL,
    text text NOT NULL,
    PRIMARY KEY (check_id, start)
);

CREATE INDEX ON operations (owner, created_at) WHERE files > 0;
