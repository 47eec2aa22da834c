"""Follows one run to its end: shows its events, puts its requests to a person, and stops it on Ctrl-C."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing
from typing import Any, Protocol, TypeVar

from terret.cli.connection import stored_events
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import Event, RunFinished
from terret.v1.runs_pb2 import CancelRunRequest, Run

T = TypeVar("T")


class Viewer(Protocol):
    def add(self, event: Event) -> None: ...

    def attend(self) -> None:
        """Called when all that is known has been added, so that what waits now really waits."""


class Turn:
    def __init__(self, client: Client, *, cancels: bool = True) -> None:
        """Unless it `cancels`, Ctrl-C only stops following."""
        self.client = client
        self.cancels = cancels
        self.since = time.monotonic()
        self.run_id = ""
        self._started = asyncio.Event()
        self._stop = asyncio.Event()
        self._leave = asyncio.Event()

    @property
    def stopping(self) -> bool:
        return self._stop.is_set()

    def interrupt(self) -> None:
        """The first cancels the run. The second stops waiting for that, in case the gateway does not answer."""
        (self._leave if self.stopping or not self.cancels else self._stop).set()

    async def follow(self, run: str | Callable[[], Awaitable[Run]], viewer: Viewer) -> RunFinished | None:
        """Takes an existing run's id, or a way to start one. Gives None if the user left before the end."""
        return await first_of(self._watch(run, viewer), self._cancel(), self._left())

    async def _watch(self, run: str | Callable[[], Awaitable[Run]], viewer: Viewer) -> RunFinished:
        self.run_id = run if isinstance(run, str) else (await run()).run_id
        self._started.set()
        seq = 0
        if isinstance(run, str):
            async for event in stored_events(self.client, run):
                viewer.add(event)
                seq = event.seq
                if event.HasField("run_finished"):
                    return event.run_finished
            viewer.attend()
        async with aclosing(self.client.watch(self.run_id, seq)) as events:
            async for event in events:
                viewer.add(event)
                viewer.attend()
                if event.HasField("run_finished"):
                    return event.run_finished
        raise TerretError(Kind.UNAVAILABLE, f"The events ended early. `terret runs show {self.run_id}` has the rest.")

    async def _cancel(self) -> None:
        await self._stop.wait()
        await self._started.wait()
        while True:
            try:
                await self.client.call(CancelRunRequest(run_id=self.run_id), Run)
                break
            except TerretError as error:
                if not error.kind.retryable:
                    raise
                await asyncio.sleep(0.5)
        await self._leave.wait()

    async def _left(self) -> None:
        await self._leave.wait()

    def parting(self) -> str:
        """For a user who leaves before the end."""
        if not self.run_id:
            return "The run may have started. `terret runs list` shows it."
        return f"The run may still be going. See `terret runs follow {self.run_id}`, or `terret runs cancel`."


async def first_of(*works: Coroutine[Any, Any, T]) -> T:
    """Gives the result, or raises the error, of whichever ends first, and cancels the others."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
