-- The configuration in a workspace that a person has agreed to, such as its list of MCP servers.
CREATE TABLE workspace_trust (
    workspace_id text COLLATE "C" NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    kind text NOT NULL,
    digest text NOT NULL,
    -- What the person granted with it, encrypted. Each kind has its own form.
    terms bytea NOT NULL,
    PRIMARY KEY (workspace_id, kind)
);
