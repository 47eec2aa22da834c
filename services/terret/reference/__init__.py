"""Writes the generated pages of docs/reference/ from the code. No service or command imports it."""
