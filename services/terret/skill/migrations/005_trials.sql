CREATE TABLE trials (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    candidate_id text COLLATE "C" NOT NULL,
    name text NOT NULL,
    -- terret.v1.SkillContent, until it is finished.
    draft bytea NOT NULL,
    -- Likewise: the version that the draft would replace, which the runs without the draft have. Its digest stays.
    rival bytea NOT NULL,
    replaces text NOT NULL,
    budget_usd double precision NOT NULL,
    -- Of the request with which a person started it.
    key text,
    digest bytea,
    stopped boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    UNIQUE (owner, key)
);

CREATE INDEX ON trials (owner, id);
CREATE INDEX ON trials (id) WHERE finished_at IS NULL;

CREATE TABLE trial_tasks (
    trial_id text COLLATE "C" NOT NULL REFERENCES trials ON DELETE CASCADE,
    number integer NOT NULL,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    -- Empty once its session is deleted.
    source_run_id text COLLATE "C" NOT NULL,
    -- Each is a terret.v1.TryTaskResponse, and is written once.
    with_draft bytea,
    without_draft bytea,
    PRIMARY KEY (trial_id, number)
);

CREATE INDEX ON trial_tasks (source_run_id);
