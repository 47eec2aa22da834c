"""Brings a user's setup over from another tool."""
