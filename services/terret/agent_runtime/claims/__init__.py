"""One writer a file, among the agents in a workspace."""
