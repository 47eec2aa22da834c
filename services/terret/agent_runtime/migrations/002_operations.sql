-- Each step that changed a workspace, and each undo, redo and restore. Files' contents are in the snapshot store.
CREATE TABLE operations (
    id text COLLATE "C" PRIMARY KEY,
    -- Rows are made under the workspace's lock, so this is the order in which they happened.
    position bigint GENERATED ALWAYS AS IDENTITY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces,
    session_id text COLLATE "C" NOT NULL REFERENCES sessions ON DELETE CASCADE,
    kind text NOT NULL CHECK (kind IN ('step', 'undo', 'redo', 'restore')),
    summary text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    finished boolean NOT NULL DEFAULT false,
    undone boolean NOT NULL DEFAULT false,
    -- JSON: each path with its state before and after. Until a file tool's step is finished, the paths that it names.
    changes bytea NOT NULL,
    files integer NOT NULL DEFAULT 0,
    left_out text[] NOT NULL DEFAULT '{}',

    -- Only for a step.
    run_id text COLLATE "C" REFERENCES runs ON DELETE CASCADE,
    call_id text,
    -- The snapshot from before a command, until the step is finished.
    tree text NOT NULL DEFAULT '',
    -- There is no snapshot, so what it changed is not known.
    blind boolean NOT NULL DEFAULT false,

    -- Only for the others: the rows that become undone when this one is finished, and those that cease to be.
    undoes text[] NOT NULL DEFAULT '{}',
    redoes text[] NOT NULL DEFAULT '{}',

    UNIQUE (run_id, call_id)
);

CREATE INDEX ON operations (workspace_id, position);
CREATE INDEX ON operations (session_id, position);
CREATE INDEX ON operations (session_id, id) WHERE kind <> 'step';
