"""Decides whether a manuscript is worth publishing."""
