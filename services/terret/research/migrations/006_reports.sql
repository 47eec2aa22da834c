CREATE TABLE reports (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    run_id text NOT NULL UNIQUE,
    session_id text NOT NULL,
    -- Both are terret.v1.Report: what a list shows, and the rest.
    head bytea NOT NULL,
    body bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON reports (owner, id);
CREATE INDEX ON reports (session_id);
