"""Brings skills into a run: their listing, their bodies and their files."""
