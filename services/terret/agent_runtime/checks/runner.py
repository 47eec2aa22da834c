"""Keeps the checks that this worker started: their leases, their output, and their end.

A check that a run's end started gives way to an edit or an undo, and starts again afterwards. One whose worker dies is
recorded as interrupted, and is not run again.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import NoReturn

from asyncpg import Record

from terret.agent_runtime.browsing.access import open_workspace
from terret.agent_runtime.checks import command, store
from terret.agent_runtime.checks.store import KEPT_CHARACTERS, LOST, Ending
from terret.agent_runtime.store.leases import Lease, lease_end
from terret.agent_runtime.workspace.deadline import Deadline, Lapsed
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool, through_outages
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, as_terret_error
from terret.v1.checks_pb2 import CheckCommand

_BEAT_SECONDS = 0.25
# For whoever it gave way to, to take the lock.
_GIVE_WAY_SECONDS = 0.5
_GAVE_WAY = "\n[Stopped to let a change to the workspace through. It starts again afterwards.]\n"


@dataclass
class _Held:
    check: Record
    deadline: Deadline
    # The output that is not stored yet, and where it starts.
    text: str = ""
    start: int = 0
    began: bool = False

    async def show(self, news: str) -> None:
        text = self.text + news
        self.text, self.start = text[-KEPT_CHARACTERS:], self.start + max(len(text) - KEPT_CHARACTERS, 0)


class Runner:
    def __init__(self, pool: Pool, bus: Bus, peers: Peers) -> None:
        self._pool = pool
        self._bus = bus
        self._peers = peers
        self._tasks: set[asyncio.Task[None]] = set()
        self._may_be_lost = asyncio.Event()

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        self.watch()
        watching = asyncio.create_task(self._watch_for_lost())
        try:
            yield
        finally:
            for task in (tasks := [watching, *self._tasks]):
                task.cancel()
            await asyncio.wait(tasks, timeout=2)

    def watch(self) -> None:
        """Someone has seen an unfinished check, whose worker may be another and may die."""
        self._may_be_lost.set()

    async def _watch_for_lost(self) -> NoReturn:
        while True:
            await self._may_be_lost.wait()
            self._may_be_lost.clear()
            while await through_outages(lambda: store.any_unfinished(self._pool)):
                await through_outages(self.give_up_lost)
                await asyncio.sleep(1)

    async def give_up_lost(self) -> None:
        for owner in await store.give_up_lost(self._pool):
            await self._bus.tell_of_change(owner)

    async def start(
        self, owner: str, workspace_id: str, given: CheckCommand, run_id: str | None = None, unsandboxed: bool = False
    ) -> Record | None:
        """Gives nothing where another check is at work."""
        await self.give_up_lost()
        deadline = Deadline(lease_end())
        if check := await store.begin(self._pool, owner, workspace_id, given, run_id=run_id, unsandboxed=unsandboxed):
            task = asyncio.create_task(self._hold(_Held(check, deadline)))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return check

    async def after_run(self, lease: Lease) -> None:
        """The run changed files. A check that is at work already will see them, since it takes the lock."""
        given = await store.command_of(self._pool, lease.workspace_id)
        if given.after_runs and await self.start(lease.owner, lease.workspace_id, given, lease.run_id):
            await self._bus.tell_of_change(lease.owner)

    async def _hold(self, held: _Held) -> None:
        ending = Ending("interrupted", LOST)
        try:
            ending = await self._until_ended(held)
        except Lapsed:
            pass
        except Exception as error:
            ending = Ending("interrupted", as_terret_error(error).message)
        finally:
            await through_outages(lambda: self._flush(held))
            await through_outages(lambda: store.finish(self._pool, held.check, ending))
            await self._bus.tell_of_change(held.check["owner"])

    async def _until_ended(self, held: _Held) -> Ending:
        pause = 0.0
        while True:
            attempt, request = asyncio.create_task(self._attempt(held, pause)), ""
            try:
                while not (await asyncio.wait([attempt], timeout=_BEAT_SECONDS))[0]:
                    # The lease is still renewed while the command is being ended.
                    if (asked := await self._beat(held)) and not request:
                        attempt.cancel()
                    request = asked or request
            finally:
                if not attempt.done():
                    attempt.cancel()
                    await asyncio.wait([attempt])
            if not attempt.cancelled():
                return attempt.result()
            if request == "stop":
                return Ending("stopped")
            await held.show(_GAVE_WAY * held.began)
            held.began, pause = False, _GIVE_WAY_SECONDS
            await through_outages(lambda: store.gave_way(self._pool, held.check["id"]))
            await self._bus.tell_of_change(held.check["owner"])

    async def _attempt(self, held: _Held, pause: float) -> Ending:
        check, pool = held.check, self._pool
        await asyncio.sleep(pause)
        while check["automatic"] and await through_outages(lambda: store.has_run_at_work(pool, check["workspace_id"])):  # noqa: ASYNC110
            await asyncio.sleep(_BEAT_SECONDS)

        async def started() -> None:
            held.began = True
            await through_outages(lambda: store.mark_running(pool, check["id"]))
            await self._bus.tell_of_change(check["owner"])

        access = await open_workspace(pool, self._peers, Caller(check["owner"]), check["workspace_id"])
        access = replace(access, workspace=replace(access.workspace, deadline=held.deadline))
        return await command.run(access, check, started, held.show)

    async def _beat(self, held: _Held) -> str:
        """Through a long outage the deadline passes, and the watchdog ends the command."""
        with suppress(*OUTAGES):
            until = lease_end()
            request = await store.renew(self._pool, held.check["id"])
            held.deadline.extend(until)
            await self._flush(held)
            return request
        return ""

    async def _flush(self, held: _Held) -> None:
        if held.text:
            end = held.start + len(held.text)
            await store.add_output(self._pool, held.check["id"], held.start, held.text)
            held.text, held.start = held.text[max(end - held.start, 0) :], max(end, held.start)
            await self._bus.tell_of_change(held.check["owner"])
