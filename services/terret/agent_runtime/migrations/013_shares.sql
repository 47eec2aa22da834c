-- See foundation/shares.py. A share has the label of its subject.
CREATE TABLE shares (
    subject_id text COLLATE "C" NOT NULL,
    grantee text NOT NULL,
    owner text NOT NULL,
    id text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    session_id text COLLATE "C" REFERENCES sessions ON DELETE CASCADE
        GENERATED ALWAYS AS (CASE WHEN starts_with(subject_id, 'ses_') THEN subject_id END) STORED,
    run_id text COLLATE "C" REFERENCES runs ON DELETE CASCADE
        GENERATED ALWAYS AS (CASE WHEN starts_with(subject_id, 'run_') THEN subject_id END) STORED,
    workspace_id text COLLATE "C" REFERENCES workspaces ON DELETE CASCADE
        GENERATED ALWAYS AS (CASE WHEN starts_with(subject_id, 'wsp_') THEN subject_id END) STORED,
    PRIMARY KEY (subject_id, grantee)
);

CREATE INDEX ON shares (grantee);
CREATE INDEX ON shares (owner);
CREATE INDEX ON shares (session_id);
CREATE INDEX ON shares (run_id);
CREATE INDEX ON shares (workspace_id);
