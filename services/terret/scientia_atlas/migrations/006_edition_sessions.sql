-- The sessions whose samples an edition's files hold. Once one is deleted or local-only, the files are withheld.
ALTER TABLE editions ADD COLUMN sessions text[] NOT NULL DEFAULT '{}', ADD COLUMN withheld boolean NOT NULL DEFAULT false;
CREATE INDEX ON editions USING gin (sessions);
