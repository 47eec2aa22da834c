"""The workspaces that Terret makes under its managed root, and their traffic with git hosts."""
