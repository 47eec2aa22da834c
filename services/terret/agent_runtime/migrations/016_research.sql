ALTER TABLE runs ADD COLUMN research boolean NOT NULL DEFAULT false;
