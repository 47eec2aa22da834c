-- How each run went, as far as is known now. No prompt's text is kept, here or below.
CREATE TABLE outcomes (
    run_id text PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    model text NOT NULL,
    category text NOT NULL,
    -- Of the latest fact about it.
    at timestamptz NOT NULL,
    -- NULL where the run says nothing of its model, as after a cancel or an outage.
    succeeded boolean,
    cost_usd double precision NOT NULL,
    undone boolean NOT NULL,
    -- Which signal counts, and as what share of a rating. See learning/signals.py.
    signal text NOT NULL CHECK (signal IN ('good', 'bad', 'undone', 'failed', 'malformed', 'completed', 'none')),
    weight double precision NOT NULL,
    -- Names the model that made the embedding among the features. Empty where there is none.
    embedder text NOT NULL,
    -- NULL for the signals 'completed' and 'none'.
    features bytea
);

CREATE INDEX outcomes_by_owner ON outcomes (owner, at);
CREATE INDEX outcomes_with_features ON outcomes (owner, at) WHERE features IS NOT NULL;

CREATE TABLE fact_cursor (position bigint NOT NULL);
INSERT INTO fact_cursor VALUES (0);

CREATE SEQUENCE import_positions;

CREATE TABLE imports (
    id text PRIMARY KEY,
    owner text NOT NULL,
    -- A file does not say where its prompts came from, so nothing derived from it may leave.
    local_only boolean NOT NULL DEFAULT true,
    idempotency_key text NOT NULL,
    name text NOT NULL,
    models text[] NOT NULL,
    -- As announced, and as received so far.
    prompts integer NOT NULL,
    outcomes integer NOT NULL,
    received_prompts integer NOT NULL DEFAULT 0,
    received_outcomes integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- The rest is NULL until it is in use. The scope is whose routing it shapes: its owner, or '' for everyone.
    scope text,
    digest bytea,
    position bigint,
    UNIQUE (owner, idempotency_key)
);

CREATE INDEX ON imports (scope);

CREATE TABLE imported_prompts (
    import_id text NOT NULL REFERENCES imports ON DELETE CASCADE,
    -- SHA-256 of the prompt.
    digest bytea NOT NULL,
    owner text NOT NULL,
    local_only boolean NOT NULL DEFAULT true,
    category text NOT NULL,
    complexity double precision NOT NULL,
    embedder text NOT NULL,
    features bytea NOT NULL,
    -- Side by side. A model that was tried several times is there several times.
    models text[] NOT NULL,
    scores double precision[] NOT NULL,
    PRIMARY KEY (import_id, digest)
);

CREATE INDEX ON imported_prompts (owner, digest);

-- Each count goes up in the transaction that changes that evidence, and replicas read it before every estimate.
CREATE TABLE evidence_versions (
    -- '' for shared imports.
    owner text PRIMARY KEY,
    runs bigint NOT NULL DEFAULT 0,
    imports bigint NOT NULL DEFAULT 0
);

-- What a version of the imports taught, so that other replicas and restarts need not work it out again.
CREATE TABLE fits (
    owner text NOT NULL,
    local_only boolean NOT NULL DEFAULT true,
    version bigint NOT NULL,
    embedder text NOT NULL,
    arrays bytea NOT NULL,
    PRIMARY KEY (owner, version, embedder)
);
