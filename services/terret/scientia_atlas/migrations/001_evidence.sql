-- Those for whom no work may be done.
CREATE TABLE paused_owners (owner text PRIMARY KEY);
