-- How each request to a model went, until scientia-atlas has read it.
CREATE TABLE call_facts (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    call_id text NOT NULL UNIQUE,
    at timestamptz NOT NULL DEFAULT now(),
    -- A CallFact.
    fact bytea NOT NULL
);

-- `settle` holds the ledger's lock until the commit, so positions commit in order.
CREATE FUNCTION settle_with_facts(batch jsonb, call_ids text[], facts bytea[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM settle(batch);
    INSERT INTO call_facts (call_id, fact) SELECT * FROM unnest(call_ids, facts) ON CONFLICT DO NOTHING;
END $$;
