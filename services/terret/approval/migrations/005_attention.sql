-- One notice to a person. It holds no text of what it gathers.
CREATE TABLE interruptions (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    for_approvers boolean NOT NULL,
    at_chat boolean NOT NULL,
    reason text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- When the webhook is next to be tried. NULL once it has been told, or where it is not to be.
    notify_at timestamptz,
    notify_tries integer NOT NULL DEFAULT 0
);

CREATE INDEX ON interruptions (owner, id);
CREATE INDEX ON interruptions (owner, created_at) WHERE NOT at_chat;
CREATE INDEX ON interruptions (id) WHERE for_approvers;

-- All that has waited for a person, with how it was to reach them: the queue and the log in one.
CREATE TABLE needs (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    -- The id of the approval, run or task that waits, and which of its times this is.
    subject_id text NOT NULL,
    round bigint NOT NULL,
    approval_id text COLLATE "C" UNIQUE REFERENCES approvals ON DELETE CASCADE,
    session_id text NOT NULL,
    for_approvers boolean NOT NULL,
    -- False for a proposal.
    holds_up boolean NOT NULL,
    -- No interruption gathers it: at due_at its model goes on.
    proceeds boolean NOT NULL,
    need bytea NOT NULL,  -- terret.v1.Need, without what the other columns have
    created_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL,
    interruption_id text COLLATE "C" REFERENCES interruptions,
    closed_at timestamptz,
    proceeded boolean NOT NULL DEFAULT false,
    UNIQUE (owner, subject_id, round)
);

CREATE INDEX ON needs (owner, id);
CREATE INDEX ON needs (owner, id) WHERE closed_at IS NULL;
CREATE INDEX ON needs (interruption_id);
CREATE INDEX ON needs (session_id);
CREATE INDEX ON needs (closed_at);

ALTER TABLE approvals
    -- An interruption tells of it, and not a chat. Until then it has no expires_at.
    ADD gathered boolean NOT NULL DEFAULT false,
    -- One line, for lists that should not read a whole diff.
    ADD headline text NOT NULL DEFAULT '';

-- Each request that waits already becomes an interruption of its own, with the message that was still to be sent.
INSERT INTO interruptions
SELECT 'int' || substr(id, 4), owner, approvers > 0, true, 'It was asked at once.', created_at, notify_at, notify_tries
FROM approvals WHERE status = 'pending';

-- The bytes set Need.kind to an approval or a proposal, and its route to "require human": its risk cannot be read here,
-- and one that needs review must stay out of "approve all".
INSERT INTO needs
SELECT 'ned' || substr(id, 4), owner, local_only, id, 0, id, session_id, approvers > 0, kind = '', false,
       CASE WHEN kind = '' THEN '\x10014805' ELSE '\x10044805' END::bytea, created_at, created_at,
       'int' || substr(id, 4)
FROM approvals WHERE status = 'pending';

-- The last release, which runs beside this one during an upgrade, still uses notify_at and notify_tries. They can go in the next.
UPDATE approvals SET notify_at = NULL WHERE notify_at IS NOT NULL;
