-- Findings, contradictions and judgements are the whole server's, and rest on no local-only work.
CREATE TABLE findings (
    id text COLLATE "C" PRIMARY KEY,
    -- Its kind and subject.
    topic text NOT NULL,
    model text NOT NULL,
    finding bytea NOT NULL,
    current boolean NOT NULL DEFAULT true,
    superseded_by text NOT NULL DEFAULT '',
    -- Its novelty beside the leaderboards, and research's mark for the ones that it had then.
    novelty bytea NOT NULL DEFAULT '',
    novelty_mark text NOT NULL DEFAULT '',
    -- Its novelty when the indexes or a library were last searched.
    searched_novelty bytea NOT NULL DEFAULT ''
);

CREATE UNIQUE INDEX ON findings (topic) WHERE current;

CREATE TABLE contradictions (
    id text COLLATE "C" PRIMARY KEY,
    -- The note or the reply.
    source_id text NOT NULL UNIQUE,
    kind text NOT NULL,
    provider text NOT NULL,
    -- Each is '' for all.
    model text NOT NULL,
    trait text NOT NULL,
    body text NOT NULL,
    raised_by text NOT NULL,
    resolution text NOT NULL DEFAULT '',
    resolved_by text NOT NULL DEFAULT '',
    resolved_at timestamptz
);

-- Regrets and overrides.
CREATE TABLE judgements (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    target_id text NOT NULL,
    -- For an override: what it holds for.
    manuscript_digest text,
    judgement bytea NOT NULL
);

CREATE INDEX ON judgements (target_id);
