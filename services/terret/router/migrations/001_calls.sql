-- One row for each request sent to a model, so a call that was retried has several.
CREATE TABLE calls (
    id text PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    run_id text NOT NULL,
    model text NOT NULL,
    started_at timestamptz NOT NULL,
    latency_ms integer NOT NULL,
    -- An orphan's router never said how it ended. Its tokens and cost are those that it had reserved.
    outcome text NOT NULL CHECK (outcome IN ('ok', 'printed_call', 'failed', 'cancelled', 'orphaned')),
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

CREATE INDEX calls_by_owner ON calls (owner, started_at);
CREATE INDEX calls_by_time ON calls (started_at)
    INCLUDE (model, category, outcome, latency_ms, first_token_ms, output_tokens, cost_usd);

-- The totals of `calls`, for listings.
CREATE TABLE tallies (
    owner text,
    model text,
    local_only boolean,
    calls bigint NOT NULL,
    spent_usd numeric NOT NULL,
    printed_calls bigint NOT NULL,
    PRIMARY KEY (owner, model, local_only)
) WITH (fillfactor = 50);

-- A running total for all that a budget can cover: a run, or one day of the server, a user, a provider or exploration.
-- It is kept whether or not that budget is set.
CREATE TABLE accounts (
    account text COLLATE "C" PRIMARY KEY,
    spent numeric NOT NULL DEFAULT 0,
    reserved numeric NOT NULL DEFAULT 0,
    -- A run's: what resuming had added when it last stopped at its own limit, and its budget and resumes then.
    granted numeric NOT NULL DEFAULT 0,
    stopped_at_usd numeric,
    stopped_at_resumes integer
) WITH (fillfactor = 50);

CREATE TABLE reservations (
    id text PRIMARY KEY,
    expires_at timestamptz NOT NULL,
    -- What is settled once it expires: the columns of `calls`, and the call's `accounts`.
    orphan jsonb NOT NULL
);

-- Every paid call changes the day's account, so finer locks would gain nothing, and one lock cannot deadlock.
-- It is held for a single statement, so a frozen router cannot keep it.
CREATE FUNCTION lock_ledger() RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(hashtext('router ledger'));

-- A run that is resumed after it stopped is granted its budget again, unless that budget was raised meanwhile.
CREATE FUNCTION standings(names text[], budgets float8[], resumes integer)
RETURNS TABLE (place bigint, granted numeric, spent numeric, reserved numeric) LANGUAGE sql STABLE AS $$
    SELECT place,
           coalesce(granted, 0)
               + CASE WHEN resumes > stopped_at_resumes AND usd::numeric <= stopped_at_usd THEN usd::numeric ELSE 0 END,
           coalesce(spent, 0),
           coalesce(reserved, 0)
    FROM unnest(names, budgets) WITH ORDINALITY AS asked (name, usd, place)
    LEFT JOIN LATERAL (SELECT * FROM accounts WHERE account = name COLLATE "C" LIMIT 1) AS found ON true
$$;

CREATE FUNCTION charge(call jsonb, more_spent numeric, more_reserved numeric) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO accounts (account, spent, reserved)
    SELECT name, more_spent, more_reserved FROM jsonb_array_elements_text(call -> 'accounts') AS name
    WHERE more_spent <> 0 OR more_reserved <> 0
    ON CONFLICT (account) DO UPDATE SET spent = accounts.spent + more_spent, reserved = accounts.reserved + more_reserved;
END $$;

-- Adds a call to its owner's totals, or with a sign of -1 takes it out.
CREATE FUNCTION tally(call calls, sign integer) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    cost numeric := sign * coalesce(call.cost_usd::numeric, 0);
BEGIN
    INSERT INTO tallies AS so_far
    VALUES (call.owner, call.model, call.local_only, sign, cost, (call.outcome = 'printed_call')::integer)
    ON CONFLICT (owner, model, local_only) DO UPDATE
    SET calls = so_far.calls + sign,
        spent_usd = so_far.spent_usd + cost,
        printed_calls = so_far.printed_calls + excluded.printed_calls;
    RETURN cost;
END $$;

-- Reserves a call's input and an output cap, if every budget has room. Gives one row for each budget, with the output
-- tokens that it could pay for if the call were `alone` and `beside` the reservations under way, and the `cap`, which is
-- NULL where nothing was reserved.
--
-- The cap is a quarter of what is free, so that much is left for others, but no less than half of what is unspent, up to
-- `ample` tokens. A call waits for that much rather than be cut short by a crowd.
CREATE FUNCTION reserve(
    call jsonb, names text[], budgets float8[], resumes integer, input_usd float8, token_usd float8,
    fewest bigint, ample bigint, wanted bigint, lifetime interval
) RETURNS TABLE (granted float8, spent float8, reserved float8, alone bigint, beside bigint, cap bigint)
-- Plans are kept, and one made while a table was empty must not go on reading all of it.
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    input numeric := input_usd;
    token numeric := token_usd;
    -- Free output fits wherever the input does.
    divisor numeric := greatest(token, 1e-30);
BEGIN
    PERFORM lock_ledger();
    RETURN QUERY
    WITH room AS (
        SELECT s.*,
               least(greatest(floor((unspent - input) / divisor), -1), 1e15)::bigint AS tokens_alone,
               least(greatest(floor((unspent - s.reserved - input) / divisor), -1), 1e15)::bigint AS tokens_beside
        FROM standings(names, budgets, resumes) AS s,
             LATERAL (SELECT budgets[s.place]::numeric + s.granted - s.spent AS unspent) AS budget
    ), tightest AS (
        SELECT min(tokens_alone) AS tokens_alone, min(tokens_beside) AS tokens_beside FROM room
    ), chosen AS (
        SELECT tokens, input + tokens * token AS usd
        FROM tightest, LATERAL (
            SELECT CASE WHEN wanted <= least(tokens_alone, ample) THEN wanted
                        ELSE least(wanted, greatest(fewest, tokens_beside / 4, least(tokens_alone / 2, ample))) END
        ) AS share (tokens)
        WHERE tokens <= tokens_beside
    ), held AS (
        INSERT INTO reservations
        SELECT call ->> 'id', clock_timestamp() + lifetime,
               call || jsonb_build_object('output_tokens', tokens, 'cost_usd', usd)
        FROM chosen
        RETURNING charge(call, 0, (orphan ->> 'cost_usd')::numeric), (orphan ->> 'output_tokens')::bigint AS tokens
    )
    SELECT room.granted::float8, room.spent::float8, room.reserved::float8, tokens_alone, tokens_beside, held.tokens
    FROM room LEFT JOIN held ON true ORDER BY place;
END $$;

-- Records calls and frees their reservations. One without an outcome was never sent. Settling a call again changes
-- nothing, except that its router's word replaces the charge for an orphan.
CREATE FUNCTION settle(batch jsonb) RETURNS void LANGUAGE plpgsql STRICT SET enable_seqscan = off AS $$
DECLARE
    call jsonb;
    entry calls;
    held numeric;
    cost numeric;
BEGIN
    PERFORM lock_ledger();
    FOR call IN SELECT jsonb_array_elements(batch) LOOP
        cost := 0;
        DELETE FROM reservations WHERE id = call ->> 'id' RETURNING (orphan ->> 'cost_usd')::numeric INTO held;
        IF NOT FOUND THEN
            CONTINUE WHEN call ->> 'outcome' = 'orphaned';
            DELETE FROM calls WHERE id = call ->> 'id' AND outcome = 'orphaned' RETURNING * INTO entry;
            IF FOUND THEN
                cost := tally(entry, -1);
            END IF;
        END IF;
        entry := jsonb_populate_record(NULL::calls, call);
        IF entry.outcome IS NOT NULL THEN
            INSERT INTO calls SELECT entry.* ON CONFLICT DO NOTHING;
            IF FOUND THEN
                cost := cost + tally(entry, 1);
            END IF;
        END IF;
        PERFORM charge(call, cost, -coalesce(held, 0));
    END LOOP;
END $$;
