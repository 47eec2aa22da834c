"""The way in to a run for everyone who does not hold its lease."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.subjects import RUN_CHANGED, RUN_INBOX, RUN_READY
from terret.v1.events_pb2 import Answered, CallWoken, CancelRequested, Event
from terret.v1.runs_pb2 import RunRef


@dataclass(frozen=True)
class Posted:
    run_id: str
    owner: str
    local_only: bool
    # No worker has the run.
    queued: bool = True

    async def announce(self, bus: Bus) -> None:
        """Call this after the commit."""
        await bus.publish(
            RUN_READY if self.queued else RUN_INBOX,
            RunRef(run_id=self.run_id),
            owner=self.owner,
            run_id=self.run_id,
            local_only=self.local_only,
        )
        if self.queued:
            await announce_change(bus, self.owner, self.run_id, self.local_only)


# Work for the transaction that stores some events. It gives what to announce after the commit.
Effect = Callable[[Connection], Awaitable[Iterable[Posted | None]]]


async def announce_change(bus: Bus, owner: str, run_id: str, local_only: bool) -> None:
    await bus.publish(RUN_CHANGED, RunRef(run_id=run_id), owner=owner, run_id=run_id, local_only=local_only)


async def post(database: Pool | Connection, owner: str, run_id: str, event: Event) -> Posted | None:
    """Queues the run again if it was waiting. Gives None where the owner has no such unfinished run."""
    row = await database.fetchrow(
        """
        WITH run AS (
            UPDATE runs SET mail = mail + 1, status = CASE status WHEN 'waiting' THEN 'queued' ELSE status END
            WHERE id = $1 AND owner = $2 AND finished_at IS NULL
            RETURNING local_only, status
        ), posted AS (
            INSERT INTO inbox (run_id, owner, local_only, event) SELECT $1, $2, local_only, $3 FROM run
        )
        SELECT * FROM run
        """,
        as_text(run_id),
        owner,
        event.SerializeToString(),
    )
    return Posted(run_id, owner, row["local_only"], row["status"] == "queued") if row else None


async def wake(database: Pool | Connection, owner: str, run_id: str, call_id: str = "") -> Posted | None:
    """Has a parked call look again. Call it in the transaction that makes what the call waits for come true."""
    return await post(database, owner, run_id, Event(call_woken=CallWoken(call_id=call_id)))


async def is_paused(connection: Connection, run_id: str) -> bool:
    """In a transaction, for which the answer holds. A pause is a question that no call has asked."""
    return bool(await connection.fetchval("SELECT question = '' FROM runs WHERE id = $1 FOR UPDATE", run_id))


async def post_answer(connection: Connection, owner: str, run_id: str, text: str) -> Posted | None:
    """In a transaction. The first answer closes the question. Gives None where there is none open."""
    call_id = await connection.fetchval(
        "SELECT question FROM runs WHERE id = $1 AND owner = $2 FOR UPDATE", as_text(run_id), owner
    )
    if call_id is None:
        return None
    await connection.execute("UPDATE runs SET question = NULL WHERE id = $1", run_id)
    return await post(connection, owner, run_id, Event(answered=Answered(call_id=call_id, text=text)))


async def cancel(pool: Pool, bus: Bus, owner: str, run_id: str) -> None:
    """It can be repeated, and does nothing to a run that has finished."""
    if posted := await post(pool, owner, run_id, Event(cancel_requested=CancelRequested())):
        await posted.announce(bus)
