"""The OpenAI routes, for tools that speak that format."""
