-- Probes and what they measure are the whole server's. `owner` is who pays.
CREATE TABLE probes (
    id text PRIMARY KEY,
    owner text NOT NULL,
    idempotency_key text,
    model text NOT NULL,
    suite_digest text NOT NULL,
    -- A ProbeRun. The columns below hold what changes while it runs.
    run bytea NOT NULL,
    -- A ProbeStatus.
    status smallint NOT NULL DEFAULT 1,
    tasks_done integer NOT NULL DEFAULT 0,
    cost_usd float8 NOT NULL DEFAULT 0,
    notes text[] NOT NULL DEFAULT '{}',
    -- Its samples are on their way into the profiles, so it is too late to stop it.
    closing boolean NOT NULL DEFAULT false,
    holder text NOT NULL DEFAULT '',
    held_until timestamptz NOT NULL DEFAULT 'epoch',
    finished_at timestamptz,
    UNIQUE (owner, idempotency_key)
);
CREATE INDEX ON probes (id) WHERE finished_at IS NULL;
CREATE INDEX ON probes (model, id);
CREATE INDEX ON probes (suite_digest);

CREATE TABLE probe_tasks (
    probe_id text NOT NULL REFERENCES probes ON DELETE CASCADE,
    place integer NOT NULL,
    private boolean NOT NULL,
    -- A ProbeTaskResult.
    result bytea NOT NULL,
    PRIMARY KEY (probe_id, place)
);

CREATE TABLE private_sets (
    id text PRIMARY KEY,
    digest text NOT NULL UNIQUE,
    task_count integer NOT NULL,
    -- Deleted when the set is retired.
    tasks bytea,
    added_by text NOT NULL,
    retired_at timestamptz
);
CREATE UNIQUE INDEX ON private_sets ((true)) WHERE retired_at IS NULL;
