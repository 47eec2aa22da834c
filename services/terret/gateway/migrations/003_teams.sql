ALTER TABLE users
    ADD display_name text NOT NULL DEFAULT '',
    ADD email text NOT NULL DEFAULT '',
    ADD created_at timestamptz NOT NULL DEFAULT now(),
    ADD disabled_at timestamptz,
    -- For one who signs in through OIDC: who they are there, and when the provider last said so.
    ADD issuer text,
    ADD subject text,
    ADD vouched_at timestamptz,
    ADD UNIQUE (issuer, subject);
