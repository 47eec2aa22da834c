"""A replica says that it is there. It speaks as it starts and stops, and otherwise only when a gateway asks."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.ids import new_id
from terret.foundation.subjects import EVERYONE, PRESENCE, ROLL_CALL
from terret.foundation.telemetry import log
from terret.v1.system_pb2 import CONDITION_DOWN, CONDITION_UP, Presence, Replica, RollCall

POSTGRES, REDIS, NATS, INDEX, SANDBOX = "Postgres", "Redis", "NATS", "Vector index", "Sandbox"
# A replica answers after this long, with whatever it has found out.
REPORT_SECONDS = 1.5

# Adds what only this service knows.
Report = Callable[[Presence], Awaitable[None]]


@asynccontextmanager
async def present(service: str, bus: Bus, pool: Pool, *reports: Report) -> AsyncIterator[str]:
    """Answers roll calls while the block runs. Gives this replica's id."""
    replica = Replica(replica_id=new_id("rep"), version=version("terret"), host=socket.gethostname(), pid=os.getpid())
    replica.started_at.FromDatetime(datetime.now(UTC))
    asked = asyncio.Event()

    async def say(presence: Presence) -> None:
        await bus.publish(PRESENCE, presence, owner=EVERYONE, run_id="-", local_only=False)

    async def postgres(presence: Presence) -> None:
        await check(presence, POSTGRES, lambda: pool.fetchval("SHOW server_version"))

    async def hear(_: RollCall) -> None:
        asked.set()

    async def answer() -> None:
        while True:
            asked.clear()
            presence = Presence(service=service, replica=replica)
            work = asyncio.gather(*(report(presence) for report in (postgres, *reports)), return_exceptions=True)
            try:
                await asyncio.wait([work], timeout=REPORT_SECONDS)
            finally:
                # Not awaited, since a query to a frozen Postgres is as slow to cancel as to answer.
                work.cancel()
                work.add_done_callback(_note_failures)
            await say(presence)
            await asked.wait()

    async with bus.listen(ROLL_CALL, hear):
        answering = asyncio.create_task(answer())
        try:
            yield replica.replica_id
        finally:
            answering.cancel()
            await say(Presence(service=service, replica=replica, stopping=True))


def _note_failures(work: asyncio.Future[Any]) -> None:
    if not (work.cancelled() or work.exception()):
        for failure in filter(None, work.result()):
            log.debug("left out of a roll call", error=type(failure).__name__)


async def check(presence: Presence, name: str, ask: Callable[[], Awaitable[str]]) -> None:
    """Adds a server, which counts as down unless `ask` gives its version. A client's error may quote a password."""
    found = presence.dependencies.add(name=name, condition=CONDITION_DOWN, problem="It does not answer.")
    found.detail = await ask()
    found.condition, found.problem = CONDITION_UP, ""
