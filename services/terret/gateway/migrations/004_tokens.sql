ALTER TABLE users
    -- Since when work may be done for them. Null while they are disabled, only a viewer, or turned away by OIDC.
    ADD works_since timestamptz DEFAULT now();

ALTER TABLE tokens
    DROP CONSTRAINT tokens_owner_name_key,
    ADD id text COLLATE "C" UNIQUE NOT NULL DEFAULT 'tok_00000' || left(md5(random()::text), 16),
    -- The highest role in which it acts, if it has one of its own.
    ADD role text CHECK (role IN ('viewer', 'member', 'approver', 'admin')),
    ADD read_only boolean NOT NULL DEFAULT false,
    ADD agent boolean NOT NULL DEFAULT false,
    ADD openai_only boolean NOT NULL DEFAULT false,
    ADD ending text NOT NULL DEFAULT '',
    -- Empty for TERRET_OWNER_TOKEN.
    ADD made_by text NOT NULL DEFAULT '',
    ADD created_at timestamptz NOT NULL DEFAULT now(),
    ADD expires_at timestamptz,
    ADD revoked_at timestamptz,
    ADD last_used_at timestamptz;

ALTER TABLE tokens ALTER id DROP DEFAULT;
CREATE INDEX ON tokens (owner, id);

-- Each value that TERRET_OWNER_TOKEN has had. It outlasts the token's row, so that no restart brings an old one back.
CREATE TABLE owner_tokens (digest bytea PRIMARY KEY);
INSERT INTO owner_tokens SELECT digest FROM tokens WHERE owner = 'owner';

DROP TABLE sign_in_codes, browsers;

-- Both have the rights of the token that they came from, and end with it. Those that came through OIDC have none.
CREATE TABLE sign_in_codes (
    digest bytea PRIMARY KEY,
    owner text NOT NULL REFERENCES users,
    token_id text COLLATE "C" REFERENCES tokens (id) ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);

CREATE TABLE browsers (
    -- Of the cookie and the proof together.
    digest bytea PRIMARY KEY,
    owner text NOT NULL REFERENCES users,
    token_id text COLLATE "C" REFERENCES tokens (id) ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);

-- Each `terret login` that waits for a browser.
CREATE TABLE logins (
    -- Of the token that it is to get.
    digest bytea PRIMARY KEY,
    ending text NOT NULL,
    user_code text UNIQUE NOT NULL,
    name text NOT NULL,
    address text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    decided boolean NOT NULL DEFAULT false
);

-- The services that are to hear of a change to `users.works_since`.
CREATE TABLE standings (
    owner text NOT NULL REFERENCES users,
    service text NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    told boolean NOT NULL DEFAULT false,
    due_at timestamptz NOT NULL DEFAULT now(),
    -- One replica tells at a time, so that old news cannot overtake new.
    held_until timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (owner, service)
);
