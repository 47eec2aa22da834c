"""Token counts for text that no provider has counted."""

# Prose has about four bytes a token and code about three. The lower figure keeps caps on the safe side.
BYTES_PER_TOKEN = 3
# MCP tools that would take more than one of this many parts of a window are searched for, and not carried.
MCP_WINDOW_PARTS = 10


def estimate_tokens(text: str) -> int:
    return -(-len(text.encode()) // BYTES_PER_TOKEN)
