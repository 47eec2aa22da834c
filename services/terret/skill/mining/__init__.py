"""Grows candidates from finished runs."""
