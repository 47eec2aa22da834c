"""The `terret` command."""
