"""Terret, a self-hosted agent harness."""
