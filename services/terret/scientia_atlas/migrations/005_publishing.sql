-- A request to send one revision of an edition to some destinations.
CREATE TABLE publications (
    id text PRIMARY KEY,
    owner text NOT NULL,
    edition_id text NOT NULL,
    digest text NOT NULL,
    -- What the approvers read, and so what their approvals are bound to.
    proposal text NOT NULL,
    -- By channel.
    destinations jsonb NOT NULL,
    status text NOT NULL DEFAULT 'waiting' CHECK (status IN ('waiting', 'approved', 'void')),
    -- Why it is void.
    problem text NOT NULL DEFAULT '',
    approval_id text NOT NULL DEFAULT '',
    -- Its request may still be in the approvers' inbox.
    in_inbox boolean NOT NULL DEFAULT true,
    approved_by text[] NOT NULL DEFAULT '{}'
);

-- One row for an edition, channel and destination, however often they are asked for.
CREATE TABLE deliveries (
    id text PRIMARY KEY,
    edition_id text NOT NULL,
    channel text NOT NULL,
    publication_id text NOT NULL REFERENCES publications,
    -- An AtlasDelivery with what is to be sent.
    parcel bytea NOT NULL,
    -- The delivery whose address ends the text.
    link_id text,
    status text NOT NULL DEFAULT 'queued'
        CHECK (status IN ('queued', 'sending', 'delivered', 'unknown', 'failed', 'stopped')),
    -- The next try, or while it is being sent, the end of the holder's lease.
    due_at timestamptz NOT NULL DEFAULT now(),
    holder text NOT NULL DEFAULT '',
    -- The channel's id for its draft.
    draft text NOT NULL DEFAULT '',
    -- Set before the request that makes it public. 'epoch' where a restored backup cannot say whether one was made.
    risked_at timestamptz,
    -- How often each step has failed.
    failures jsonb NOT NULL DEFAULT '{}',
    url text NOT NULL DEFAULT '',
    problem text NOT NULL DEFAULT '',
    settled_by text NOT NULL DEFAULT '',
    delivered_at timestamptz
);
CREATE INDEX ON deliveries (edition_id);

-- An edition that is older than a restore may have been published after the backup was made.
CREATE TABLE restores (at timestamptz NOT NULL);
