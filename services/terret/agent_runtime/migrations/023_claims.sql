-- A copy of a workspace in which agents work apart from the others. Contents are in the workspace's snapshot store.
CREATE TABLE clones (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    -- What it was made for, such as a task's id.
    key text NOT NULL,
    label text NOT NULL,
    state text NOT NULL DEFAULT 'making' CHECK (state IN ('making', 'open', 'kept', 'removed')),
    created_at timestamptz NOT NULL DEFAULT now(),
    used_at timestamptz NOT NULL DEFAULT now(),
    -- Once the sessions of those runs are deleted, so is the clone.
    had_runs boolean NOT NULL DEFAULT false,

    -- What the sandbox shows of the workspace, read-only: paths in it, and git's objects.
    borrowed text[] NOT NULL DEFAULT '{}',
    git_objects text NOT NULL DEFAULT '',
    -- A digest of git's refs as they were made, which tells whether there are commits.
    refs text NOT NULL DEFAULT '',

    -- The files that the clone and the workspace last had in common, and the clone's latest snapshot.
    base text NOT NULL DEFAULT '',
    seen text NOT NULL DEFAULT '',
    -- Its files as the latest update left them, until a run works in it again.
    updated text NOT NULL DEFAULT '',
    -- Stored before the first file is written: the changes, where they go, and the base once they are made.
    pending bytea,
    pending_in text CHECK (pending_in IN ('workspace', 'clone')),
    next_base text NOT NULL DEFAULT '',
    -- How often a child agent has been sent back to resolve conflicts.
    rounds integer NOT NULL DEFAULT 0,
    -- terret.v1.CloneMerge: the latest merge that changed files.
    merged bytea NOT NULL DEFAULT ''
);

CREATE UNIQUE INDEX one_clone_for_a_key ON clones (workspace_id, key) WHERE state IN ('open', 'kept');
CREATE INDEX ON clones (workspace_id);
CREATE INDEX ON clones (owner, id);

ALTER TABLE runs ADD clone_id text COLLATE "C" REFERENCES clones ON DELETE SET NULL;
CREATE INDEX ON runs (clone_id, id) WHERE clone_id IS NOT NULL;

CREATE TABLE conflicts (
    id text COLLATE "C" PRIMARY KEY,
    clone_id text COLLATE "C" NOT NULL REFERENCES clones ON DELETE CASCADE,
    -- As the file system has it.
    path bytea NOT NULL,
    reason text NOT NULL,
    -- The file has conflict markers. Otherwise the workspace's version lies beside it.
    marked boolean NOT NULL,
    -- A listing in the snapshot store, of base, ours and theirs.
    sides text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (clone_id, path)
);

CREATE TABLE claims (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    -- '' for the workspace itself.
    clone_id text NOT NULL,
    -- A file or folder, with links resolved. '' is everything.
    path text NOT NULL,
    -- A run's id, a task's id, or 'person'.
    holder text COLLATE "C" NOT NULL,
    label text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- After this, it holds only while its holder has a live run.
    expires_at timestamptz NOT NULL
);

CREATE INDEX ON claims (workspace_id);
CREATE INDEX ON claims (holder);
CREATE INDEX ON claims (owner, id);

-- The call of each run that is parked for a claim.
CREATE TABLE claim_waits (
    run_id text COLLATE "C" PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    call_id text NOT NULL,
    owner text NOT NULL,
    workspace_id text COLLATE "C" NOT NULL,
    clone_id text NOT NULL,
    path text NOT NULL,
    -- The holder that it writes as, then those that it works for.
    lineage text[] NOT NULL,
    label text NOT NULL,
    since timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON claim_waits (workspace_id);
