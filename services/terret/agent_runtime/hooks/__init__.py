"""Commands of the user's that run before and after a tool, and at the end of a turn."""
