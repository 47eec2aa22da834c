-- A proposal is a request that belongs to no run, and never expires. Its kind is not empty.
ALTER TABLE approvals
    ADD kind text NOT NULL DEFAULT '',
    ADD subject_id text NOT NULL DEFAULT '',
    ADD proposal bytea,  -- terret.v1.Proposal
    ALTER expires_at DROP NOT NULL,
    ALTER call_id DROP NOT NULL;

CREATE INDEX ON approvals (owner, kind, subject_id) WHERE kind <> '';
CREATE INDEX ON approvals (kind, position);
