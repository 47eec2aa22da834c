-- The providers that `terret models add` made. They serve every user.
CREATE TABLE providers (
    -- New each time that a provider is stored, so that replicas can tell what has changed.
    id text PRIMARY KEY,
    name text NOT NULL UNIQUE,
    -- The admin who added it.
    owner text NOT NULL,
    local_only boolean NOT NULL DEFAULT false,
    added_at timestamptz NOT NULL DEFAULT now(),
    -- JSON with the keys of a [[providers]] table, and nothing secret.
    settings text NOT NULL,
    -- Its key, its headers and any credentials in its address, encrypted. NULL where it has none.
    sealed bytea
);
