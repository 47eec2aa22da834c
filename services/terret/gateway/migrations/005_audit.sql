CREATE TABLE audit (
    -- Holds `created_at`, and so sorts by it.
    id text COLLATE "C" PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    action text NOT NULL,
    outcome text NOT NULL,
    -- Who did it, or '' for Terret itself or a stranger. Not a reference: an entry outlasts its user.
    actor text NOT NULL,
    -- Whose account or work it concerns, or '' for the server's.
    owner text NOT NULL,
    target text NOT NULL,
    detail text NOT NULL,
    session_id text NOT NULL DEFAULT '',
    address text NOT NULL DEFAULT ''
);

CREATE INDEX ON audit (actor, id);
CREATE INDEX ON audit (owner, id);
CREATE INDEX ON audit (split_part(action, '.', 1), id);
CREATE INDEX ON audit (target, id);
CREATE INDEX ON audit (session_id, id) WHERE session_id <> '';

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE insufficient_privilege USING MESSAGE = 'The audit log is append-only: ' || TG_OP || ' is refused.';
END
$$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
-- Otherwise session_replication_role would turn it off.
ALTER TABLE audit ENABLE ALWAYS TRIGGER append_only;

-- Requests that are under way. Each moves to the log with its outcome, or as unknown if its gateway died.
CREATE TABLE audit_begun (LIKE audit INCLUDING DEFAULTS, PRIMARY KEY (id));

-- Refusals in an hour: those that got an entry, and those past the limit, which get one between them.
CREATE TABLE audit_refusals (
    hour timestamptz NOT NULL,
    -- '' for strangers.
    actor text NOT NULL,
    addresses text[] NOT NULL DEFAULT '{}',
    unlisted bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (hour, actor)
);

-- One row: how far the log has followed the approval service and the settings file.
CREATE TABLE audit_sources (
    approval_position bigint NOT NULL DEFAULT 0,
    settings jsonb
);

INSERT INTO audit_sources DEFAULT VALUES;
