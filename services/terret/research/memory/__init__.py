"""Facts and preferences that outlive a session."""
