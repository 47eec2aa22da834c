"""What lies outside: scholarly indexes, web search and pages."""
