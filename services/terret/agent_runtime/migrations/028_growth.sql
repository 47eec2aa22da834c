-- A search of runs then reads no one else's hits.
CREATE INDEX ON run_words (owner);
-- Each undo first looks for one that was cut off.
CREATE INDEX ON operations (workspace_id, position) WHERE NOT finished;
CREATE INDEX ON tasks (owner, status, id);
-- For removing a workspace.
CREATE INDEX ON agent_records (workspace_id);
CREATE INDEX ON task_agents (workspace_id);
