-- The words that each run can be found by. A tsvector holds 1 MB, so a very long run has several parts.
CREATE TABLE run_words (
    run_id text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    part integer NOT NULL,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    words tsvector NOT NULL,
    PRIMARY KEY (run_id, part)
);

CREATE INDEX ON run_words USING gin (words);
CREATE INDEX ON run_words (run_id) WHERE part = 1;

-- The runs that may have words which are not in run_words yet: those of their events after `seq`.
CREATE TABLE unindexed_runs (
    run_id text COLLATE "C" PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    seq bigint NOT NULL DEFAULT -1
);

CREATE FUNCTION note_unindexed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO unindexed_runs VALUES (NEW.id);
    RETURN NULL;
END
$$;

CREATE TRIGGER note_unindexed AFTER INSERT ON runs FOR EACH ROW WHEN (NEW.kind <> 'trial')
    EXECUTE FUNCTION note_unindexed();

INSERT INTO unindexed_runs SELECT id FROM runs WHERE kind <> 'trial';

-- For the filters. No step changes these columns, so a step's update still touches no index.
CREATE INDEX ON runs (owner, model, id);
CREATE INDEX ON runs (owner, status, id) WHERE status IN ('failed', 'cancelled');
CREATE INDEX ON runs (owner, rating, id) WHERE rating <> 0;
