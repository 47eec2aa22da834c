"""Which model suits a prompt."""
