-- The token with which its own user made it. Revoking that one ends this one too.
ALTER TABLE tokens ADD parent_id text COLLATE "C" REFERENCES tokens (id) ON DELETE SET NULL;
CREATE INDEX ON tokens (parent_id);
