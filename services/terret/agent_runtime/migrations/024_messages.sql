-- In all three, a row goes with its session and takes that session's label. That is its author's, or for a person's
-- row the session of the run that it is for, if there is one.

CREATE TABLE team_messages (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    team_id text COLLATE "C" NOT NULL,
    session_id text COLLATE "C" REFERENCES sessions ON DELETE CASCADE,
    -- The call that sent it, which finds it again after a crash.
    run_id text COLLATE "C" NOT NULL,
    call_id text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('note', 'question', 'answer', 'broadcast')),
    -- A name, and a task's or a run's id. The id is '' for a person or a token.
    sender text NOT NULL,
    sender_id text COLLATE "C" NOT NULL,
    recipient text NOT NULL,
    recipient_id text COLLATE "C" NOT NULL,
    task_id text COLLATE "C" REFERENCES tasks ON DELETE CASCADE,
    text text NOT NULL,
    reply_to text COLLATE "C" NOT NULL,
    -- If it is local-only, its reader becomes so. Otherwise such a reader does not get it.
    labels_reader boolean NOT NULL,
    status text NOT NULL CHECK (status IN ('waiting', 'delivered', 'acknowledged', 'answered', 'undelivered')),
    -- The latest session whose conversation holds it.
    read_in text COLLATE "C" NOT NULL DEFAULT '',
    -- For a question: how long its sender waits, and why it need wait no longer.
    deadline timestamptz,
    closed text NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON team_messages (owner, id);
CREATE INDEX ON team_messages (workspace_id, id);
CREATE INDEX ON team_messages (team_id, id);
CREATE INDEX ON team_messages (recipient_id, id);
CREATE INDEX ON team_messages (sender_id, id);
CREATE INDEX ON team_messages (session_id);
CREATE INDEX ON team_messages (read_in);
CREATE INDEX ON team_messages (task_id) WHERE task_id IS NOT NULL;

CREATE TABLE team_posts (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    team_id text COLLATE "C" NOT NULL,
    session_id text COLLATE "C" REFERENCES sessions ON DELETE CASCADE,
    author text NOT NULL,
    author_id text COLLATE "C" NOT NULL,
    text text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON team_posts (team_id, id);
CREATE INDEX ON team_posts (workspace_id);
CREATE INDEX ON team_posts (session_id);

CREATE TABLE team_context (
    team_id text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    session_id text COLLATE "C" REFERENCES sessions ON DELETE CASCADE,
    author text NOT NULL,
    -- A removed key stays, with '', so that its versions are never used again.
    value text NOT NULL,
    version integer NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team_id, key)
);

CREATE INDEX ON team_context (workspace_id);
CREATE INDEX ON team_context (session_id);
