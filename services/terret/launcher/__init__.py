"""Installs and supervises the local servers and services."""
