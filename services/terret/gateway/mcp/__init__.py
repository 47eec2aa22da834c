"""Terret as an MCP server."""
