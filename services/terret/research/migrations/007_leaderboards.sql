-- These are the whole server's.
CREATE TABLE leaderboards (
    id text COLLATE "C" PRIMARY KEY,
    -- Of its results, so that a second import of them is the first.
    digest bytea NOT NULL UNIQUE,
    summary bytea NOT NULL
);

CREATE TABLE leaderboard_results (
    leaderboard_id text COLLATE "C" NOT NULL REFERENCES leaderboards ON DELETE CASCADE,
    number integer NOT NULL,
    model text NOT NULL,
    benchmark text NOT NULL,
    result bytea NOT NULL,
    PRIMARY KEY (leaderboard_id, number)
);

-- What a novelty check sees: all of one model's results on one leaderboard, as a work.
CREATE TABLE leaderboard_works (
    leaderboard_id text COLLATE "C" NOT NULL REFERENCES leaderboards ON DELETE CASCADE,
    model_stems bigint[] NOT NULL,
    stems bigint[] NOT NULL,
    work bytea NOT NULL
);

CREATE INDEX ON leaderboard_works (leaderboard_id);
CREATE INDEX ON leaderboard_works USING gin (stems);
