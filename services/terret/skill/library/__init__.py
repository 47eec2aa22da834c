"""The skills that are stored, and who may use which."""
