"""The grounding gate, as a run meets it."""
