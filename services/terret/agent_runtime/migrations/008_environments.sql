-- JSON: the allow-listed variables of the shell that last opened it.
ALTER TABLE workspaces ADD environment bytea;
