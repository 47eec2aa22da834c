-- Both hold the digest of the token that they came from, and end with it.
CREATE TABLE sign_in_codes (
    digest bytea PRIMARY KEY,
    token bytea NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE browsers (
    -- Of the cookie and the proof together.
    digest bytea PRIMARY KEY,
    token bytea NOT NULL,
    expires_at timestamptz NOT NULL
);
