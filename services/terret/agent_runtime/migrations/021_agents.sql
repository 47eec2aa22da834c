ALTER TABLE sessions
    -- A child agent's or a task's, which no list of the user's shows.
    ADD for_agent boolean NOT NULL DEFAULT false,
    -- Checked at the commit, since a session is deleted with more than its row.
    ADD parent_session_id text COLLATE "C" REFERENCES sessions DEFERRABLE INITIALLY DEFERRED;

CREATE INDEX ON sessions (parent_session_id) WHERE parent_session_id IS NOT NULL;

-- The first five are from terret.v1.AgentRole. team_id is also set once a run has delegated.
ALTER TABLE runs
    ADD parent_run_id text COLLATE "C" NOT NULL DEFAULT '',
    ADD task_id text COLLATE "C" NOT NULL DEFAULT '',
    ADD team_id text COLLATE "C" NOT NULL DEFAULT '',
    ADD label text NOT NULL DEFAULT '',
    ADD agent text NOT NULL DEFAULT '',
    -- How much of cost_usd is its finished children's.
    ADD children_usd double precision NOT NULL DEFAULT 0,
    -- While it is parked: for what, and when it looks again unasked.
    ADD waiting_for text NOT NULL DEFAULT '',
    ADD wake_at timestamptz,
    -- For all that spend from this run's budget: how often a person has let one go on from the budget's limit, and
    -- what they had cost together when one was last let go on from any limit.
    ADD shared_resumes integer NOT NULL DEFAULT 0,
    ADD shared_excused_usd double precision NOT NULL DEFAULT 0;

CREATE INDEX ON runs (parent_run_id) WHERE parent_run_id <> '';
CREATE INDEX ON runs (task_id) WHERE task_id <> '';
CREATE INDEX ON runs (team_id) WHERE team_id <> '';
CREATE INDEX ON runs (wake_at) WHERE status = 'waiting' AND wake_at IS NOT NULL;

-- A run and all that it delegated to, at any depth.
CREATE FUNCTION run_tree(root text) RETURNS SETOF text LANGUAGE sql STABLE ROWS 4 AS $$
    WITH RECURSIVE tree (id) AS (
        SELECT root COLLATE "C"
        UNION ALL SELECT runs.id FROM tree JOIN runs ON parent_run_id = tree.id AND parent_run_id <> ''
    )
    SELECT id FROM tree
$$;

-- The run at the top of the tree that a run is in.
CREATE FUNCTION run_root(start text) RETURNS text LANGUAGE sql STABLE AS $$
    WITH RECURSIVE above (id, parent) AS (
        SELECT id, parent_run_id FROM runs WHERE id = start COLLATE "C"
        UNION ALL SELECT runs.id, parent_run_id FROM above JOIN runs ON runs.id = parent
    )
    SELECT id FROM above WHERE parent = ''
$$;

-- A user's own named agents.
CREATE TABLE agents (
    owner text NOT NULL,
    name text COLLATE "C" NOT NULL,
    definition bytea NOT NULL,  -- terret.v1.NamedAgent
    PRIMARY KEY (owner, name)
);

CREATE TABLE agent_records (
    owner text NOT NULL,
    -- NULL for one of the user's own. Two workspaces' agents of one name are not the same agent.
    workspace_id text COLLATE "C" REFERENCES workspaces ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    successes integer NOT NULL,
    failures integer NOT NULL,
    checks_passed integer NOT NULL,
    checks_failed integer NOT NULL,
    UNIQUE NULLS NOT DISTINCT (owner, workspace_id, name)
);
