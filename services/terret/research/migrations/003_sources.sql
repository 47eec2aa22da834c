-- sources/pace.py keeps its marks here while Redis is down.
CREATE TABLE source_marks (
    key text PRIMARY KEY,
    value text NOT NULL,
    until timestamptz NOT NULL
);

CREATE TABLE assessments (
    assessment_id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    idempotency_key text,
    -- Each is a part of a NoveltyAssessment. A list reads only the first.
    summary bytea NOT NULL,
    evidence bytea NOT NULL,
    UNIQUE (owner, idempotency_key)
);
CREATE INDEX ON assessments (owner, assessment_id);
