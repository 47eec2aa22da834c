-- One row for each request sent to a model, so a call that was retried has several.
CREATE TABLE calls (
    id text PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    run_id text NOT NULL,
    model text NOT NULL,
    started_at timestamptz NOT NULL,
    latency_ms integer NOT NULL,
    outcome text NOT NULL CHECK (outcome IN ('ok', 'printed_call', 'failed', 'cancelled')),
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    estimated boolean NOT NULL,
    -- NULL where the model has no known price.
    cost_usd double precision,
    provider text NOT NULL,
    session_id text NOT NULL,
    category text NOT NULL,
    exploring boolean NOT NULL,
    -- NULL where no token came.
    first_token_ms integer
);

CREATE INDEX calls_by_owner ON calls (owner, model) INCLUDE (outcome, cost_usd);
CREATE INDEX calls_by_time ON calls (started_at)
    INCLUDE (model, category, outcome, latency_ms, first_token_ms, output_tokens, cost_usd);
