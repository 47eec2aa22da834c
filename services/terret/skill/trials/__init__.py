"""Tries a draft on the tasks that it came from."""
