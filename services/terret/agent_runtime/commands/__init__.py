"""Slash commands that Markdown files define."""
