CREATE SEQUENCE lesson_positions;

-- A run that had a skill's body in its context.
CREATE TABLE uses (
    run_id text COLLATE "C" NOT NULL,
    skill_id text NOT NULL,
    digest text NOT NULL,
    name text NOT NULL,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    session_id text NOT NULL,
    model text NOT NULL,
    chosen boolean NOT NULL,
    undone boolean NOT NULL,
    -- A terret.v1.UseOutcome. With 'deleted', the row stays only to tell search that its lesson is gone.
    outcome text NOT NULL,
    -- NULL where the run says nothing of the skill.
    succeeded boolean,
    weight double precision NOT NULL,
    at timestamptz NOT NULL,
    -- The request, kept only while the skill was chosen for it and the run counts as a success.
    prompt text NOT NULL,
    -- The place, in commit order, of the last change to the prompt or its label. NULL if it never had a prompt.
    lesson_position bigint UNIQUE,
    PRIMARY KEY (run_id, skill_id)
);

CREATE INDEX ON uses (owner, skill_id, run_id);

-- Sums of `uses`, remade whenever those change, so that a search reads only a few rows.
CREATE TABLE tallies (
    owner text NOT NULL,
    -- Whether local-only runs are counted too.
    local_only boolean NOT NULL,
    skill_id text NOT NULL,
    digest text NOT NULL,
    model text NOT NULL,
    uses integer NOT NULL,
    successes integer NOT NULL,
    failures integer NOT NULL,
    -- The weight of the evidence, as it stood at the last use.
    good double precision NOT NULL,
    bad double precision NOT NULL,
    last_used timestamptz NOT NULL,
    PRIMARY KEY (owner, local_only, skill_id, digest, model)
);

CREATE TABLE use_cursor (position bigint NOT NULL);

INSERT INTO use_cursor VALUES (0);
