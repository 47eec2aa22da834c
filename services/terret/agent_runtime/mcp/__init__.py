"""The MCP client. Only `client`, `stdio` and `http` import the `mcp` package, once a server is used."""
