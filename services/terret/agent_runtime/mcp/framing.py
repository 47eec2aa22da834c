"""Makes what a server sends fit for the SDK's parser, which refuses a whole message over one broken character.

A server in JavaScript sends half of an emoji wherever it has cut a string, and some on Windows begin with a BOM.
"""

import re
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress

from mcp_types import JSONRPCMessage, jsonrpc_message_adapter

# It passes over an escaped backslash and a whole pair, so that only a half is caught.
_HALF = re.compile(r"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


def mended(lines: bytes) -> bytes:
    return _HALF.sub(lambda found: found[1] or "\ufffd", lines.decode("utf-8-sig", "replace")).encode()


def message_in(line: bytes) -> JSONRPCMessage | None:
    """Many servers print a banner or log lines among their messages."""
    with suppress(ValueError):
        return jsonrpc_message_adapter.validate_json(mended(line), by_name=False)
    return None


async def mended_body(pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Passes on whole lines only, since a piece can end inside a character or an escape."""
    held = bytearray()
    async for piece in pieces:
        if end := max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1:
            yield mended(bytes(held) + piece[:end])
            held.clear()
        held += piece[end:]
    yield mended(bytes(held))
