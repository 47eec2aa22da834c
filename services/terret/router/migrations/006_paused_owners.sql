-- Users who are disabled, or only viewers, as the gateway has told.
CREATE TABLE paused_owners (owner text PRIMARY KEY);
