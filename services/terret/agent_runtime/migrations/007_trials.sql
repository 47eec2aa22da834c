ALTER TABLE runs
    -- Names the workspace's files and git's refs in the snapshot store, from before the run's first command.
    ADD origin text NOT NULL DEFAULT '',
    -- The run had no such command, so a trial took the snapshot later.
    ADD late_origin boolean NOT NULL DEFAULT false;

CREATE INDEX ON runs (workspace_id) WHERE origin <> '';

-- Set for a trial's copy, which lasts for one run.
ALTER TABLE workspaces ADD copy_of text COLLATE "C" REFERENCES workspaces;

-- One task of a trial, done one way.
CREATE TABLE attempts (
    -- Also the id of its workspace.
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    key text NOT NULL,
    -- terret.v1.TryTaskRequest, until there is a result.
    request bytea NOT NULL,
    skill_name text NOT NULL,
    source_session_id text COLLATE "C" REFERENCES sessions ON DELETE SET NULL,
    stopped boolean NOT NULL DEFAULT false,

    -- Set with its run.
    run_id text COLLATE "C" UNIQUE REFERENCES runs ON DELETE SET NULL,
    started boolean NOT NULL DEFAULT false,
    -- What the sandbox shows of the original, read-only: paths in the workspace, and git's objects.
    borrowed text[] NOT NULL DEFAULT '{}',
    git_objects text NOT NULL DEFAULT '',
    notes text[] NOT NULL DEFAULT '{}',
    max_steps integer NOT NULL DEFAULT 0,
    deadline timestamptz,

    result bytea,  -- terret.v1.TryTaskResponse
    -- The result may be given. That waits for one try at removing the copy, so that copies do not pile up.
    settled boolean NOT NULL DEFAULT false,
    -- Its copy and processes are gone.
    removed boolean NOT NULL DEFAULT false,

    UNIQUE (owner, key)
);

CREATE INDEX ON attempts (source_session_id);
CREATE INDEX ON attempts (id) WHERE NOT removed OR source_session_id IS NULL AND run_id IS NOT NULL;
