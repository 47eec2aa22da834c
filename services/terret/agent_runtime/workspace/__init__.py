"""The one way in to a workspace: its files, and programs run in its sandbox."""
