CREATE SEQUENCE decision_positions;

CREATE TABLE approvals (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    run_id text NOT NULL,
    session_id text NOT NULL,
    workspace_id text NOT NULL,
    call_id text NOT NULL,
    digest text NOT NULL,
    intent bytea NOT NULL,  -- terret.v1.Intent
    arguments bytea NOT NULL,
    assessment bytea NOT NULL,  -- terret.v1.Assessment
    -- Each a terret.v1.Rule: what remembering adds, fixed when the person is asked.
    offered bytea[] NOT NULL,
    reason text NOT NULL,
    status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'approved', 'denied', 'withdrawn', 'expired')),
    decided_by text NOT NULL DEFAULT '',
    decision_reason text NOT NULL DEFAULT '',
    edited_arguments text NOT NULL DEFAULT '',
    remember integer NOT NULL DEFAULT 0,  -- terret.v1.Remember
    -- A decision's place in commit order, which consumers keep as their cursor.
    position bigint UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    decided_at timestamptz,
    UNIQUE (run_id, call_id)
);

CREATE INDEX ON approvals (owner, id);
CREATE INDEX ON approvals (owner, id) WHERE status = 'pending';
CREATE INDEX ON approvals (expires_at) WHERE status = 'pending';
CREATE INDEX ON approvals (session_id);

CREATE TABLE rules (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    -- The id of a session or a workspace, or '' for all of the owner's work.
    scope text NOT NULL,
    rule bytea NOT NULL,  -- terret.v1.Rule, without its id, text and time
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (owner, scope, rule)
);

CREATE TABLE audit (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    lost boolean NOT NULL,
    subject_id text NOT NULL,
    session_id text NOT NULL,
    detail text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE INDEX ON audit (owner, id);
CREATE INDEX ON audit (session_id, id);
