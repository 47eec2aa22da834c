CREATE INDEX observations_by_model ON observations (owner, model, id);
