"""What to ask each scholarly index, and how to read its answer. Nothing here does any I/O."""
