"""How long a reply's pieces are gathered before they are passed on. The first is never held.

A message costs much the same whatever it holds, and crosses three more processes. So the more replies are streaming,
the longer each gathers, and those that are due at about the same time go together.
"""

import asyncio
from contextlib import suppress

import aiohttp

_TICK_SECONDS = 0.025
# For all of this router's replies together.
_MESSAGES_A_TICK = 20
# A longer wait shows, so it comes only where the messages would otherwise pass this many, and swamp a gateway.
_USUAL_MOST_TICKS, _MOST_MESSAGES_A_TICK = 6, 25

_held: set[asyncio.Future[None]] = set()
# By the number of the tick that ends their wait.
_due: dict[int, list[asyncio.Future[None]]] = {}


def is_crowded() -> bool:
    return len(_held) >= _MESSAGES_A_TICK


async def hold_unread(response: aiohttp.ClientResponse) -> None:
    """Leaves the pieces to gather in the kernel, so that one read takes them all. An end is then noticed late too."""
    if not (transport := response.connection and response.connection.transport):
        return
    transport.pause_reading()
    try:
        await hold(asyncio.get_running_loop().create_future())
    finally:
        if not transport.is_closing():
            transport.resume_reading()


async def hold(reply: asyncio.Future[None]) -> None:
    """Until more of it is due, or it has ended."""
    loop = asyncio.get_running_loop()
    wait: asyncio.Future[None] = loop.create_future()

    def release(_: object) -> None:
        _release([wait])

    ticks = max(min(1 + len(_held) // _MESSAGES_A_TICK, _USUAL_MOST_TICKS), len(_held) // _MOST_MESSAGES_A_TICK)
    tick = round(loop.time() / _TICK_SECONDS) + ticks
    if tick not in _due:
        loop.call_at(tick * _TICK_SECONDS, lambda: _release(_due.pop(tick)))
    _due.setdefault(tick, []).append(wait)
    _held.add(wait)
    reply.add_done_callback(release)
    try:
        await wait
    finally:
        _held.discard(wait)
        reply.remove_done_callback(release)


def _release(waits: list[asyncio.Future[None]]) -> None:
    for wait in waits:
        with suppress(asyncio.InvalidStateError):
            wait.set_result(None)
