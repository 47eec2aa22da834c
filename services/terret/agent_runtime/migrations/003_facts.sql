ALTER TABLE runs
    ADD rating integer NOT NULL DEFAULT 0,  -- terret.v1.Rating
    -- Some of its changes have been taken back.
    ADD undone boolean NOT NULL DEFAULT false;

CREATE SEQUENCE fact_positions;

-- Positions must commit in order, or a consumer's cursor could pass one that is not yet visible. The lock lasts until
-- the commit, so a fact is the last thing that its transaction writes.
CREATE FUNCTION next_fact_position() RETURNS bigint LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtext('run facts'));
    SELECT nextval('fact_positions');
$$;

-- What other services learn from. The prompt is read from the run's log.
CREATE TABLE facts (
    position bigint PRIMARY KEY DEFAULT next_fact_position(),
    time timestamptz NOT NULL DEFAULT now(),
    kind text NOT NULL CHECK (kind IN ('finished', 'rated', 'undone', 'redone', 'deleted', 'made_local_only')),
    owner text NOT NULL,
    local_only boolean NOT NULL,
    session_id text COLLATE "C" NOT NULL,
    run_id text COLLATE "C" NOT NULL,
    rating integer NOT NULL,  -- terret.v1.Rating
    -- terret.v1.RunFact: how the turn went. Only the fact of its finish has it.
    outcome bytea
);

CREATE INDEX ON facts (session_id);
CREATE UNIQUE INDEX ON facts (run_id) WHERE kind = 'finished';
