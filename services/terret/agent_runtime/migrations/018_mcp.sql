CREATE TABLE mcp_servers (
    owner text NOT NULL,
    name text COLLATE "C" NOT NULL,
    -- Its entry and its variables' values, encrypted.
    sealed bytea NOT NULL,
    PRIMARY KEY (owner, name)
);

-- What a server said when it was last connected to, so that a turn need not start it. It runs only while this is here.
CREATE TABLE mcp_listings (
    owner text NOT NULL,
    name text COLLATE "C" NOT NULL,
    -- Null for a server that is the same in every workspace.
    workspace_id text COLLATE "C" REFERENCES workspaces ON DELETE CASCADE,
    -- Of the server's settings.
    fingerprint text NOT NULL,
    -- terret.v1.McpTools
    tools bytea NOT NULL,
    problem text NOT NULL,
    tried_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE NULLS NOT DISTINCT (owner, name, workspace_id)
);

CREATE INDEX ON mcp_listings (workspace_id);
