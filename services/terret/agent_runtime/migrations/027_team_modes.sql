-- The terret.v1.Mode that its author answers to, or 0 for a person. No agent in a freer one is given it.
ALTER TABLE team_posts ADD mode integer NOT NULL DEFAULT 0;
ALTER TABLE team_context ADD mode integer NOT NULL DEFAULT 0;
