"""Shares out one replica's memory: places for requests in progress, and bytes for their bodies.

A user may hold no more than is left free. So one alone gets half, a second gets half of the rest, and whoever holds
little finds room long after those who hold much are refused. Each request is a task of its own, over HTTP and gRPC
alike, and gives back what it holds when that task ends.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from terret.foundation import live_settings
from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError

# The number of places bounds what smaller bodies take.
_FREE_BYTES = 16 * 1024


class _Room:
    def __init__(self) -> None:
        self._held: Counter[str] = Counter()
        self._total = 0

    def take(self, owner: str, amount: int, size: int) -> bool:
        if self._held[owner] + amount > size - self._total:
            return False
        self._held[owner] += amount
        self._total += amount
        return True

    def give_back(self, owner: str, amount: int) -> None:
        self._held[owner] -= amount
        self._total -= amount


@dataclass
class _Request:
    # Those who are signing in count as one user.
    owner: str = ""
    places: int = 0
    body_bytes: int = 0


_places, _bodies = _Room(), _Room()
_requests: dict[asyncio.Task[Any], _Request] = {}
_turns: WeakValueDictionary[tuple[str, str], asyncio.Semaphore] = WeakValueDictionary()


def take_place(owner: str, size: int) -> None:
    if (request := _current()).places:
        return
    if not _places.take(owner, 1, size):
        raise _full(f"{size:,} requests in progress (limits.open_requests)")
    request.owner, request.places = owner, 1


def hold_body(size: int) -> None:
    """`size` is of the whole body, as far as that is known."""
    if size <= _FREE_BYTES or size <= (request := _current()).body_bytes:
        return
    megabytes = live_settings.current().limits.open_requests_mb
    # A body that comes in pieces must not stand in its own way.
    _bodies.give_back(request.owner, request.body_bytes)
    request.body_bytes = 0
    if not _bodies.take(request.owner, size, megabytes << 20):
        raise _full(f"{megabytes:,} MiB of requests in progress (limits.open_requests_mb)")
    request.body_bytes = size


def turns(owner: str, work: str, at_once: int) -> asyncio.Semaphore:
    """A queue of the user's own, so that their backlog stands in nobody else's way."""
    if (queue := _turns.get((owner, work))) is None:
        queue = _turns[owner, work] = asyncio.Semaphore(at_once)
    return queue


def current_owner() -> str:
    return _current().owner


def _current() -> _Request:
    task = asyncio.current_task()
    assert task
    if task not in _requests:
        _requests[task] = _Request()
        task.add_done_callback(_release)
    return _requests[task]


def _release(task: asyncio.Task[Any]) -> None:
    request = _requests.pop(task)
    _places.give_back(request.owner, request.places)
    _bodies.give_back(request.owner, request.body_bytes)


def _full(limit: str) -> TerretError:
    message = f"The server is busy. It has room for {limit}, and your share of that is in use."
    return TerretError(Kind.RATE_LIMITED, f"{message} Try again in {BUSY_SECONDS} s.", BUSY_SECONDS)
