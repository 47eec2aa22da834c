CREATE SEQUENCE audit_positions;

ALTER TABLE audit
    ADD local_only boolean NOT NULL DEFAULT false,
    -- Given once the entry has committed. The gateway's audit log keeps it as its cursor.
    ADD position bigint UNIQUE;

UPDATE audit SET local_only = true, detail = '(local-only)'
FROM approvals WHERE approvals.id = audit.subject_id AND approvals.local_only;

DROP INDEX audit_owner_id_idx, audit_session_id_id_idx;
CREATE INDEX ON audit (id) WHERE position IS NULL;
CREATE INDEX ON audit (subject_id) WHERE local_only;
