-- A copy of scientia-atlas's profiles, which are the whole server's, so that they hold while it is down.
CREATE TABLE learned_profiles (
    id text PRIMARY KEY,
    -- A terret.v1.Profile.
    profile bytea NOT NULL
);

CREATE TABLE profile_cursor (position bigint NOT NULL);
INSERT INTO profile_cursor VALUES (0);

-- Each choice in which a profile bore on a candidate. No agent's token can read them, whatever their work's label.
CREATE TABLE overlay_decisions (
    -- The run's, where there is one.
    id text PRIMARY KEY,
    owner text NOT NULL,
    at timestamptz NOT NULL,
    course text NOT NULL CHECK (course IN ('agreed', 'moved', 'shadowed', 'trial')),
    without_traits text NOT NULL,
    with_traits text NOT NULL,
    chosen text NOT NULL,
    -- NULL for a run, whose row in `outcomes` has them.
    succeeded boolean,
    cost_usd double precision
);

CREATE INDEX ON overlay_decisions (at);
