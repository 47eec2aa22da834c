CREATE TABLE users (
    id text PRIMARY KEY,
    role text NOT NULL CHECK (role IN ('viewer', 'member', 'approver', 'admin'))
);

CREATE TABLE tokens (
    -- Tokens are long and random, so a plain SHA-256 cannot be searched.
    digest bytea PRIMARY KEY,
    owner text NOT NULL REFERENCES users,
    name text NOT NULL,
    UNIQUE (owner, name)
);
