"""How long a reply's pieces are gathered before they are passed on. The first is never held.

A message costs much the same whatever it holds, and crosses three more processes. So the more replies are streaming,
the longer each gathers, and those that are due at about the same time go together.
"""

import asyncio
from contextlib import suppress

_TICK_SECONDS = 0.025
_MOST_TICKS = 6
# For all of this router's replies together.
_MESSAGES_A_TICK = 20

_held: set[asyncio.Future[None]] = set()
# By the number of the tick that ends their wait.
_due: dict[int, list[asyncio.Future[None]]] = {}


async def hold(reply: asyncio.Task[None]) -> None:
    """Until more of it is due, or it has ended."""
    loop = asyncio.get_running_loop()
    wait: asyncio.Future[None] = loop.create_future()

    def release(_: object) -> None:
        _release([wait])

    tick = round(loop.time() / _TICK_SECONDS) + min(1 + len(_held) // _MESSAGES_A_TICK, _MOST_TICKS)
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
