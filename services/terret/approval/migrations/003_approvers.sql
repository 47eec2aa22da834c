-- A team rule is a rule whose owner is ''.
ALTER TABLE rules ADD added_by text NOT NULL DEFAULT '';

ALTER TABLE approvals
    -- How many different approvers, other than the owner, must approve. With 0, the owner decides.
    ADD approvers integer NOT NULL DEFAULT 0,
    -- Those who have approved it with edited_arguments as they now are.
    ADD approved_by text[] NOT NULL DEFAULT '{}',
    ADD team_rule text NOT NULL DEFAULT '',
    ADD workspace_name text NOT NULL DEFAULT '',
    -- When the webhook is next to be tried. NULL once it has been told, or where it is not to be.
    ADD notify_at timestamptz,
    ADD notify_tries integer NOT NULL DEFAULT 0;

CREATE INDEX ON approvals (id) WHERE approvers > 0;
CREATE INDEX ON approvals (id) WHERE approvers > 0 AND status = 'pending';
CREATE INDEX ON approvals (notify_at) WHERE notify_at IS NOT NULL AND status = 'pending';

-- One row: how the webhook last fared.
CREATE TABLE webhook (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    problem text NOT NULL DEFAULT '',
    delivered_at timestamptz,
    failed_at timestamptz
);
