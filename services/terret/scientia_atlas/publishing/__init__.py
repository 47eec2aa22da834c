"""Delivers an approved candidate to its channels, once, and writes packages for the venues that take none."""
