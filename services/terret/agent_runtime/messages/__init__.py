"""What the agents of a team tell each other: messages, shared context and a bulletin."""
