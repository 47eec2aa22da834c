"""Stored texts, the documents that they belong to, and search over their passages. Start at `library.py`."""
