"""Follows one run to its end: shows its events, puts its requests to a person, and stops it on Ctrl-C."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing, suppress
from typing import Any, NoReturn, Protocol, TypeVar

from terret.cli.connection import Connection, stored_events
from terret.cli.listing import remark
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import RUN_STATUS_QUEUED, Event, RunFinished
from terret.v1.runs_pb2 import CancelRunRequest, GetRunRequest, Run

T = TypeVar("T")

QUEUED = "Queued, waiting for a free worker"
# No event says that a run is queued, so one that is silent for this long is asked after.
_SILENT_SECONDS = 3


# An existing run's id, or a way to start one.
Source = str | Callable[[], Awaitable[Run]]


class Viewer(Protocol):
    def join(self, run: Run) -> None:
        """Called when the message went to a run that was under way."""

    def add(self, event: Event) -> None: ...

    def attend(self) -> None:
        """Called when all that is known has been added, so that what waits now really waits."""


class Turn:
    def __init__(self, client: Connection, *, cancels: bool = True, patient: bool = False) -> None:
        """Unless it `cancels`, Ctrl-C only stops following. A `patient` one waits out any absence of Terret."""
        self._patient = patient
        self._seq = 0
        self.client = client
        self.cancels = cancels
        self.since = time.monotonic()
        self.run_id = ""
        self.queued = False
        self._heard = False
        self.started = asyncio.Event()
        self._stop = asyncio.Event()
        self._leave = asyncio.Event()

    @property
    def stopping(self) -> bool:
        return self._stop.is_set()

    @property
    def leave_hint(self) -> str:
        return f" · ctrl-c to {'stop' if self.cancels and not self.stopping else 'leave'}"

    def interrupt(self) -> None:
        """The first cancels the run. The second stops waiting for that, in case the gateway does not answer."""
        (self._leave if self.stopping or not self.cancels else self._stop).set()

    async def follow(self, source: Source, viewer: Viewer) -> RunFinished | None:
        """Gives None if the user left before the end."""
        return await first_of(self._watch(source, viewer), self._cancel(), self._left(), self._notice_queue())

    async def _watch(self, source: Source, viewer: Viewer) -> RunFinished:
        run = Run(run_id=source) if isinstance(source, str) else await source()
        self.run_id = run.run_id
        self.started.set()
        if run.steered:
            viewer.join(run)
        if isinstance(source, str) or run.last_seq:
            async for event in stored_events(self.client, run.run_id):
                viewer.add(event)
                self._seq = event.seq
                if event.HasField("run_finished"):
                    return event.run_finished
            viewer.attend()
        return await (persist(lambda: self._listen(viewer)) if self._patient else self._listen(viewer))

    async def _listen(self, viewer: Viewer) -> RunFinished:
        async with aclosing(self.client.watch(self.run_id, self._seq)) as events:
            async for event in events:
                self._seq, self.client.away_since = event.seq or self._seq, None
                self._heard, self.queued = True, False
                viewer.add(event)
                viewer.attend()
                if event.HasField("run_finished"):
                    return event.run_finished
        raise TerretError(Kind.INTERNAL, f"The events ended early. `terret runs show {self.run_id}` has the rest.")

    async def _notice_queue(self) -> NoReturn:
        await self.started.wait()
        while True:
            self._heard = False
            await asyncio.sleep(_SILENT_SECONDS)
            if self._heard or self.client.away_since:
                continue
            with suppress(TerretError):
                status = (await self.client.call(GetRunRequest(run_id=self.run_id))).status
                told, self.queued = self.queued, status == RUN_STATUS_QUEUED and not self._heard
                if self.queued and not told and self.client.remarks:
                    remark(f"{QUEUED}…")

    async def _cancel(self) -> None:
        await self._stop.wait()
        await self.started.wait()
        await persist(lambda: self.client.call(CancelRunRequest(run_id=self.run_id), Run))
        await self._leave.wait()

    async def _left(self) -> None:
        await self._leave.wait()

    def parting(self) -> str:
        """For a user who leaves before the end."""
        if not self.run_id:
            return "The run may have started. `terret runs list` shows it."
        return f"The run may still be going. See `terret runs follow {self.run_id}`, or `terret runs cancel`."


async def persist(work: Callable[[], Awaitable[T]]) -> T:
    """Tries for as long as Terret is away. The work must be safe to repeat."""
    while True:
        try:
            return await work()
        except TerretError as error:
            if error.kind is not Kind.UNAVAILABLE:
                raise
        await asyncio.sleep(0.5)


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
