"""When and how a request or a question reaches a person."""
