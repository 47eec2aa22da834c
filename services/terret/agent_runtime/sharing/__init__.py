"""Lets other users read sessions, runs and workspaces, and keeps what is local-only from agents."""
