"""Follows the runs of tasks: takes each on when it ends, and nudges or stops one that gets nowhere.

Waiting for a person, a claim, an answer or a worker is no stall. The next agent gets the first one's last words, plan
and latest calls.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from asyncpg import Record

from terret.agent_runtime.store import inbox
from terret.agent_runtime.tasks import moves, wording
from terret.agent_runtime.tasks.starting import go_back
from terret.agent_runtime.tasks.store import IN_TREE, Change, changing
from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool
from terret.foundation.errors import TerretError
from terret.foundation.settings.runs import Tasks
from terret.v1.events_pb2 import Event, Steered
from terret.v1.facts_pb2 import RunFact

_RECENT_EVENTS = 100
_RESULT_CHARACTERS = 20_000
# A reply, a result, or the end of a wait that was not the agent's doing.
_PROGRESS = ("message", "tool_finished", "approval_decided", "answered", "call_woken", "child_finished", "compacted")
_NOT_IDLE = ("tool_started", "call_parked", "approval_requested", "question_asked")
_AT_WORK = f"SELECT id FROM runs WHERE {IN_TREE} AND runs.status = 'running' AND runs.lease_until > now()"
_NOTABLE = f"""
SELECT tasks.id FROM tasks LEFT JOIN runs own ON own.id = tasks.run_id
WHERE tasks.finished_at IS NULL AND (
    tasks.status = 'running' AND due = '' AND (
        own.id IS NULL OR own.finished_at IS NOT NULL
        OR leaving = '' AND own.status = 'waiting' AND own.question = '' AND own.last_seq <> looked_at
        OR leaving = '' AND progress_at < now() - $1::interval AND EXISTS ({_AT_WORK})
    )
    OR tasks.status = 'checking' AND own.id IS NULL AND approval_id IS NOT NULL
)
"""


async def watch(pool: Pool, bus: Bus, limits: Tasks) -> None:
    patience = timedelta(seconds=limits.stall_seconds)
    for row in await pool.fetch(_NOTABLE, patience):
        async with changing(pool, bus) as change:
            query = "SELECT * FROM tasks WHERE id = $1 FOR NO KEY UPDATE SKIP LOCKED"
            task = await change.connection.fetchrow(query, row["id"])
            if task and await change.connection.fetchval(f"{_NOTABLE} AND tasks.id = $2", patience, row["id"]):
                try:
                    async with change.connection.transaction():
                        await _look(change, task, limits)
                except TerretError as error:
                    await moves.finish(change, task, "failed", error.message)


async def _look(change: Change, task: Record, limits: Tasks) -> None:
    run = await change.connection.fetchrow("SELECT * FROM runs WHERE id = $1", task["run_id"])
    if run is None:
        await moves.cancel(change, task, "Its session was deleted.")
        return
    events = await _latest(change.connection, run["id"])
    if run["finished_at"]:
        await _ended(change, task, run, events, limits)
    elif run["status"] == "waiting" and run["question"] == "":
        await change.update(task, looked_at=run["last_seq"])
        pause = next((event.run_paused for event in reversed(events) if event.HasField("run_paused")), None)
        # A budget or a limit is a person's to extend.
        if pause and pause.looping:
            await _stalled(change, task, pause.text, events, paused=True)
    elif (at := await _progress(change.connection, task)) > datetime.now(UTC) - timedelta(seconds=limits.stall_seconds):
        await change.connection.execute("UPDATE tasks SET progress_at = $2 WHERE id = $1", task["id"], at)
    else:
        await _stalled(change, task, f"It made no progress for {limits.stall_seconds:g} s.", events, paused=False)


async def _latest(connection: Connection, run_id: str) -> list[Event]:
    query = "SELECT event FROM run_events WHERE run_id = $1 ORDER BY seq DESC LIMIT $2"
    return [Event.FromString(row["event"]) for row in reversed(await connection.fetch(query, run_id, _RECENT_EVENTS))]


async def _progress(connection: Connection, task: Record) -> datetime:
    """When the agent or one of its children last got anywhere. A command that runs has its own time limit."""
    times = [task["progress_at"]]
    for run in await connection.fetch(
        f"SELECT run.id FROM tasks, LATERAL ({_AT_WORK}) run WHERE tasks.id = $1", task["id"]
    ):
        events = await _latest(connection, run["id"])
        moved = [e for e in events if e.WhichOneof("body") in (*_PROGRESS, "run_started") or e.notice.takeover]
        times += [event.time.ToDatetime(UTC) for event in moved]
        ended = {event.tool_finished.call_id for event in events}
        # A run that waits is taken up for a moment when a message arrives, and at the deadline for an answer.
        begun = {getattr(e, kind).call_id for e in events if (kind := e.WhichOneof("body")) in _NOT_IDLE}
        if not events or begun - ended:
            times.append(datetime.now(UTC))
    latest: datetime = max(times)
    return latest


async def _stalled(change: Change, task: Record, why: str, events: Sequence[Event], *, paused: bool) -> None:
    if task["nudged"]:
        await change.note(task, "stalled", wording.account(why, events))
        await change.update(task, leaving="stalled")
        await change.stop_run(task)
    else:
        await change.note(task, "nudged", why)
        await change.update(task, nudged=True, progress_at=datetime.now(UTC))
        if paused:
            change.posted.append(
                await inbox.post_answer(change.connection, task["owner"], task["run_id"], wording.NUDGE_LOOPING)
            )
        else:
            await change.post(task, Event(steered=Steered(text=wording.NUDGE)))


async def _ended(change: Change, task: Record, run: Record, events: Sequence[Event], limits: Tasks) -> None:
    query = "SELECT outcome FROM facts WHERE run_id = $1 AND kind = 'finished'"
    at_fault = RunFact.FromString(await change.connection.fetchval(query, run["id"]) or b"").model_at_fault
    if task["leaving"] == "handed_off":
        await moves.requeue(change, task)
    elif run["status"] == "completed":
        said = next((event.message.text for event in reversed(events) if event.HasField("message")), "")
        result = wording.shortened(said, _RESULT_CHARACTERS)
        await change.update(task, status="checking", due="check", leaving="", result=result)
    elif task["leaving"] == "stalled":
        await _reassign(change, task, limits)
    elif run["status"] == "cancelled":
        await moves.finish(change, task, "cancelled", "Its run was cancelled.")
    elif not at_fault:
        await moves.finish(change, task, "failed", f"Its run failed. {run['error']}")
    elif task["nudged"]:
        await change.note(task, "stalled", wording.account(run["error"], events))
        await _reassign(change, task, limits)
    else:
        await change.note(task, "nudged", run["error"])
        await change.update(task, nudged=True)
        await go_back(change, task, wording.NUDGE, wording.framed("failure", run["error"]))


async def _reassign(change: Change, task: Record, limits: Tasks) -> None:
    if task["reassignments"] >= limits.reassignments:
        reason = "Its agent stalled, and it has changed agents as often as it may (tasks.reassignments)."
        await moves.finish(change, task, "failed", reason, succeeded=False)
    else:
        await change.update(task, reassignments=task["reassignments"] + 1)
        await moves.requeue(change, task, succeeded=False)
