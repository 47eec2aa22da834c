-- A candidate's draft as it is put before its owner, and what the owner decided.
CREATE TABLE promotions (
    candidate_id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    status text NOT NULL CHECK (status IN ('held', 'waiting', 'withdrawn', 'promoted', 'rejected', 'rolled_back')),
    name text NOT NULL,
    -- The terret.v1.Proposal, with the draft and the notes. Empty once withdrawn.
    proposal bytea NOT NULL,
    -- The skill that it would be a new version of, or that it became.
    skill_id text NOT NULL DEFAULT '',
    -- The version that the request's diff starts from, and then the one that the promotion replaced.
    previous_digest text NOT NULL DEFAULT '',
    digest text NOT NULL DEFAULT '',
    approval_id text NOT NULL DEFAULT '',
    -- An approval that could not be carried out, and why.
    void_approval_id text COLLATE "C" NOT NULL DEFAULT '',
    problem text NOT NULL DEFAULT '',
    edited boolean NOT NULL DEFAULT false,
    reason text NOT NULL DEFAULT '',
    decided_at timestamptz,
    -- The approval service must be told while these differ.
    revision integer NOT NULL DEFAULT 1,
    told_revision integer NOT NULL DEFAULT 0
);

CREATE INDEX ON promotions (owner, name);
CREATE INDEX ON promotions (candidate_id) WHERE revision <> told_revision;

CREATE TABLE decision_cursor (position bigint NOT NULL);

INSERT INTO decision_cursor VALUES (0);
