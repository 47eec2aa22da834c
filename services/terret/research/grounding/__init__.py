"""Checks the claims of an answer against its sources."""
