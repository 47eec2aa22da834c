"""Takes up workspaces' tasks under a lease, so that one whose worker dies is begun again by another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

from terret.agent_runtime.managed.tasks import Task
from terret.agent_runtime.session_handlers import SessionHandlers
from terret.agent_runtime.store.leases import LEASE, lease_end
from terret.agent_runtime.workspace import watch
from terret.agent_runtime.workspace.deadline import Deadline, Lapsed
from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool, as_text, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import doze
from terret.foundation.peers import Peers
from terret.foundation.rpc import as_terret_error

# In each worker. More wait their turn.
AT_ONCE = 4
MAX_ATTEMPTS = 3
_BEAT_SECONDS = 0.5

# Of those who wait, the user with the fewest tasks at work comes first.
_CLAIM = """
WITH working AS (
    SELECT t.id, owner, lease_until > now() AS held FROM workspace_tasks t JOIN workspaces w ON w.id = workspace_id
    WHERE status = 'working'
), chosen AS (
    SELECT id FROM working own WHERE held IS NOT true
    ORDER BY (SELECT count(*) FROM working WHERE held AND owner = own.owner), id LIMIT 1
)
UPDATE workspace_tasks t SET fence = fence + 1, attempts = attempts + 1, lease_until = now() + $1
FROM workspaces w, chosen
WHERE t.id = chosen.id AND w.id = workspace_id AND status = 'working' AND (lease_until > now()) IS NOT true
RETURNING t.*, owner, path, url, branch, pushed
"""
# Gives nothing once the lease is lost, and another id where a removal has taken the task's place.
_RENEW = """
UPDATE workspace_tasks SET lease_until = now() + $5, note = CASE id WHEN $3 THEN $4 ELSE note END
WHERE workspace_id = $1 AND fence = $2 RETURNING id
"""
_END = """
WITH ended AS (
    UPDATE workspace_tasks SET lease_until = NULL,
        status = CASE id WHEN $3 THEN $4 ELSE status END, note = CASE id WHEN $3 THEN $5 ELSE note END
    WHERE workspace_id = $1 AND fence = $2 RETURNING kind, status
)
UPDATE workspaces SET ready = true FROM ended WHERE id = $1 AND (kind, status) = ('clone', 'done')
"""
_ANY_WORKING = "SELECT EXISTS (SELECT FROM workspace_tasks WHERE status = 'working')"


class TaskRunner:
    def __init__(self, pool: Pool, bus: Bus, peers: Peers, sessions: SessionHandlers) -> None:
        self._pool, self._bus, self._peers, self._sessions = pool, bus, peers, sessions
        self._held: set[asyncio.Task[None]] = set()
        self._wake = asyncio.Event()

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        self.wake()
        claiming = asyncio.create_task(self._keep_claiming())
        try:
            yield
        finally:
            for task in (tasks := [claiming, *self._held]):
                task.cancel()
            await asyncio.wait(tasks, timeout=2)

    def wake(self) -> None:
        """There is a new task, or someone has seen one at work, whose worker may be another and may die."""
        self._wake.set()

    async def _keep_claiming(self) -> NoReturn:
        while True:
            self._wake.clear()
            any_working = await through_outages(self._claim)
            await doze(self._wake, 1 if any_working else None)

    async def _claim(self) -> bool:
        while len(self._held) < AT_ONCE:
            deadline = Deadline(lease_end())
            if not (row := await self._pool.fetchrow(_CLAIM, LEASE)):
                break
            holding = asyncio.create_task(self._hold(Task(self._pool, self._peers, self._sessions, row, deadline)))
            self._held.add(holding)
            holding.add_done_callback(self._held.discard)
            holding.add_done_callback(lambda _: self.wake())
        return bool(await self._pool.fetchval(_ANY_WORKING))

    async def _hold(self, task: Task) -> None:
        row, status, note = task.row, "working", "Waiting for a worker"
        attempt = asyncio.create_task(self._attempt(task))
        try:
            told = ""
            while not (await asyncio.wait([attempt], timeout=_BEAT_SECONDS))[0]:
                if not await self._renew(task):
                    return
                if told != (told := task.progress):
                    await self._bus.tell_of_change(row["owner"])
            status, note = "done", attempt.result()
        except (Lapsed, *OUTAGES):
            pass
        except Exception as error:
            status, note = "failed", as_terret_error(error).message
        finally:
            attempt.cancel()
            await asyncio.gather(attempt, return_exceptions=True)
            ending = row["workspace_id"], row["fence"], row["id"], status, as_text(note)
            await through_outages(lambda: self._pool.execute(_END, *ending))
            await self._bus.tell_of_change(row["owner"])

    async def _attempt(self, task: Task) -> str:
        if task.row["attempts"] > MAX_ATTEMPTS:
            raise TerretError(Kind.CONFLICT, f"It was cut off {MAX_ATTEMPTS} times, as its worker stopped. Try again.")
        seconds = live_settings.current().workspaces.timeout_seconds
        try:
            async with asyncio.timeout(seconds), watch.new_keeper(task.deadline):
                return await task.run()
        except TimeoutError:
            message = f"It took over {seconds:g} seconds. An admin can raise workspaces.timeout_seconds."
            raise TerretError(Kind.TOO_LARGE, message) from None
        except OUTAGES:
            raise
        except OSError as error:
            raise TerretError(Kind.CONFLICT, f"The server cannot store it: {error.strerror or error}.") from None

    async def _renew(self, task: Task) -> bool:
        """Says whether to go on. Through a long outage the deadline passes, and the watchdog ends git."""
        row, until = task.row, lease_end()
        with suppress(*OUTAGES):
            current = await self._pool.fetchval(
                _RENEW, row["workspace_id"], row["fence"], row["id"], task.progress, LEASE
            )
            task.deadline.extend(until if current else 0)
            return bool(current == row["id"])
        return True
