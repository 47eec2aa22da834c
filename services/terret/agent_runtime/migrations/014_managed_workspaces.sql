ALTER TABLE workspaces
    -- Set for a workspace under the managed root: where it was cloned from, or '' if it began empty.
    ADD url text,
    -- The remote branch that it follows.
    ADD branch text NOT NULL DEFAULT '',
    -- The remote branches that it has pushed to, oldest first.
    ADD pushed text[] NOT NULL DEFAULT '{}',
    -- False until it is cloned, and once it is being removed.
    ADD ready boolean NOT NULL DEFAULT true;

CREATE UNIQUE INDEX one_managed_name ON workspaces (owner, lower(regexp_replace(path, '.*/', ''))) WHERE url IS NOT NULL;
CREATE INDEX ON workspaces (copy_of) WHERE copy_of IS NOT NULL;

-- A workspace's latest clone, update, push or removal.
CREATE TABLE workspace_tasks (
    workspace_id text COLLATE "C" PRIMARY KEY REFERENCES workspaces ON DELETE CASCADE,
    id text COLLATE "C" NOT NULL,
    kind text NOT NULL CHECK (kind IN ('clone', 'update', 'push', 'remove')),
    -- For a push, terret.v1.PushWorkspaceRequest.
    request bytea NOT NULL,
    status text NOT NULL DEFAULT 'working' CHECK (status IN ('working', 'done', 'failed')),
    -- How far it has come, and then how it ended.
    note text NOT NULL DEFAULT '',
    attempts integer NOT NULL DEFAULT 0,
    -- Each claim raises the fence. A removal takes another task's place, but waits for its lease.
    fence integer NOT NULL DEFAULT 0,
    lease_until timestamptz
);

CREATE INDEX ON workspace_tasks (id) WHERE status = 'working';

CREATE TABLE git_credentials (
    owner text NOT NULL,
    -- With its port, unless that is 443.
    host text COLLATE "C" NOT NULL,
    username text NOT NULL,
    sealed bytea NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (owner, host)
);
