CREATE SEQUENCE decision_positions;

CREATE TABLE approvals (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    run_id text NOT NULL,
    session_id text NOT NULL,
    call_id text NOT NULL,
    digest text NOT NULL,
    intent bytea NOT NULL,  -- terret.v1.Intent
    reason text NOT NULL,
    status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'approved', 'denied', 'withdrawn')),
    decided_by text NOT NULL DEFAULT '',
    decision_reason text NOT NULL DEFAULT '',
    -- A decision's place in commit order, which consumers keep as their cursor.
    position bigint UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    decided_at timestamptz,
    UNIQUE (run_id, call_id)
);

CREATE INDEX ON approvals (owner, id);
CREATE INDEX ON approvals (owner, id) WHERE status = 'pending';
