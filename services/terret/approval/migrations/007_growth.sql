-- For retention.
CREATE INDEX ON approvals (decided_at) WHERE kind = '' AND status <> 'pending';
CREATE INDEX ON interruptions (created_at);
