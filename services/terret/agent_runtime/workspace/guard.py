"""The workspace's lock, and the watchdog that holds it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from terret.agent_runtime.workspace.workspace import Workspace


class Lapsed(Exception):
    """The deadline passed or the watchdog died, so what it guarded was ended or never started."""


@asynccontextmanager
async def exclusive(workspace: Workspace, waiting: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Holds the lock. `waiting` is called once if someone else keeps it for more than a moment."""
    yield
