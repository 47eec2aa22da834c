"""Makes what a server sends fit for the SDK's parser, which refuses a whole message over one broken character."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress

from mcp_types import JSONRPCMessage, jsonrpc_message_adapter

from terret.foundation.broken_json import mended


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
