"""What a session has of memory: its scratchpad, and what is recalled into it."""
