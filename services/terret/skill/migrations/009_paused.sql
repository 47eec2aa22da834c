-- Nothing is drafted or tried for an owner who is disabled, or only a viewer.
ALTER TABLE mining_owners ADD paused boolean NOT NULL DEFAULT false;
