"""Finds the skills that suit a request."""
