"""What a worker has while it starts, checks, merges or closes a task."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from asyncpg import Record

from terret.agent_runtime.store.leases import LeaseLost
from terret.agent_runtime.tasks.store import Change, changing
from terret.agent_runtime.workspace.deadline import Deadline
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.peers import Peers


@dataclass(frozen=True)
class Job:
    pool: Pool
    bus: Bus
    peers: Peers
    # As it was when the lease was taken.
    task: Record
    deadline: Deadline

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[tuple[Change, Record]]:
        """Also gives the task as it is now. Raises if it was cancelled or taken over meanwhile."""
        async with changing(self.pool, self.bus) as change:
            task = await change.connection.fetchrow(
                "SELECT * FROM tasks WHERE id = $1 AND fence = $2 AND (due = 'close') = $3 FOR NO KEY UPDATE",
                *(self.task["id"], self.task["fence"], self.task["due"] == "close"),
            )
            if task is None:
                raise LeaseLost
            yield change, task
