"""Editions of the Provider Atlas: their evidence, their files, and the manifest that binds them."""
