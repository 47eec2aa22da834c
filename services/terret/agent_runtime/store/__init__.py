"""The runtime's tables."""
