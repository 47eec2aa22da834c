"""Sees each attempt through: its copy, its run, the judgement, and the removal of the copy. Any worker can.

Each result is stored, so a trial goes on after a crash and repeats no finished run. A task is not counted where the
provider failed, a budget ran out, the user cancelled, the run failed after a restart, or an earlier turn of its session
used a skill with the draft's name.
"""

import asyncio
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime.hosting import as_used_by
from terret.agent_runtime.run_state import MAX_CUT_REPLIES
from terret.agent_runtime.store import inbox, sessions
from terret.agent_runtime.store.leases import TRIAL_COLUMNS, TRIAL_JOIN, trial_lease
from terret.agent_runtime.trials import copies, judging, starting
from terret.agent_runtime.trials.source import Story, Unusable, read_source, read_story
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.workspace.background import stop_session
from terret.agent_runtime.workspace.disk import remove_tree
from terret.agent_runtime.workspace.guard import lock_of
from terret.agent_runtime.workspace.sandbox import sandbox_problem
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.bus import Bus
from terret.foundation.db import Pool, as_text
from terret.foundation.following import attend_each, looks
from terret.foundation.ids import new_id
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers, as_terret_error
from terret.foundation.telemetry import log
from terret.v1.runs_pb2 import StartRunRequest
from terret.v1.trial_runs_pb2 import TryTaskRequest, TryTaskResponse
from terret.v1.trials_pb2 import TrialAttempt

_SWEEP_SECONDS = 5
_ANSWER_SECONDS = 3
_STOPPED = "The trial was cancelled."
_DELETED = "The source run's session has been deleted."

_ADD = """
INSERT INTO attempts (id, owner, key, local_only, request, skill_name, stopped, source_session_id)
SELECT $1, $2, $3, $4 OR coalesce(runs.local_only, false), $5, $6, $7, session_id
FROM (SELECT) one LEFT JOIN runs ON runs.id = $8 AND runs.owner = $2
ON CONFLICT (owner, key) DO UPDATE SET stopped = attempts.stopped OR $7 RETURNING id
"""
_OPEN = "SELECT id FROM attempts WHERE NOT removed OR source_session_id IS NULL AND run_id IS NOT NULL"
_RUN = f"""
SELECT runs.*, path, {TRIAL_COLUMNS}, stopped, notes, deadline < now() AS late
FROM runs JOIN workspaces ON workspaces.id = runs.workspace_id {TRIAL_JOIN} WHERE runs.id = $1
"""


@dataclass(frozen=True)
class Attempts:
    pool: Pool
    bus: Bus
    peers: Peers
    _wake: asyncio.Event = field(default_factory=asyncio.Event)

    def table(self) -> Handlers:
        return {TryTaskRequest: self.try_task}

    async def try_task(self, request: TryTaskRequest, caller: Caller) -> TryTaskResponse:
        # Its id is no "wsp", so that the tidying of workspaces' snapshots passes its own by.
        row = new_id("cpy"), caller.owner, request.key, request.local_only, request.SerializeToString()
        attempt_id = await self.pool.fetchval(
            _ADD, *row, as_text(request.skill_name), request.stop, as_text(request.source_run_id)
        )
        self._wake.set()
        async for _ in looks(_ANSWER_SECONDS):
            attempt = await self._get(attempt_id)
            if attempt["settled"]:
                response = TryTaskResponse.FromString(attempt["result"])
                response.local_only = attempt["local_only"]
                return response
        return TryTaskResponse()

    async def keep_up(self) -> None:
        await attend_each(self.pool, _OPEN, self._attend, self._wake, _SWEEP_SECONDS)

    async def _get(self, attempt_id: str) -> Record:
        attempt = await self.pool.fetchrow("SELECT * FROM attempts WHERE id = $1", attempt_id)
        assert attempt
        return attempt

    async def _attend(self, attempt_id: str) -> None:
        try:
            with _alone(attempt_id) as held:
                if held:
                    await self._see_through(await self._get(attempt_id))
        except Exception as error:
            log.warning("an attempt must be taken up again", attempt_id=attempt_id, error=repr(error))

    async def _see_through(self, attempt: Record) -> None:
        if attempt["result"] is None:
            result = TryTaskResponse(done=True)
            try:
                await self._try(attempt, result)
            except Unusable as why:
                result.unusable = str(why)
            except Exception as cause:
                if (error := as_terret_error(cause)).kind.retryable:
                    raise
                result.unusable = f"The trial failed. {error.message}"
            query = "UPDATE attempts SET result = $2, request = '', local_only = local_only OR $3 WHERE id = $1"
            await self.pool.execute(query, attempt["id"], result.SerializeToString(), result.local_only)
        try:
            await self._remove(await self._get(attempt["id"]))
        finally:
            await self.pool.execute("UPDATE attempts SET settled = true WHERE id = $1", attempt["id"])

    async def _try(self, attempt: Record, result: TryTaskResponse) -> None:
        """Fills `result` in as it goes, so that an attempt that cannot be judged still has its cost."""
        order, owner = TryTaskRequest.FromString(attempt["request"]), attempt["owner"]
        if not attempt["started"]:
            await self._start(attempt, order, result)
        run = await self._finished((await self._get(attempt["id"]))["run_id"])
        await stop_session(run["session_id"])
        story = await read_story(self.pool, owner, run["id"])
        result.notes.extend(run["notes"])
        result.local_only = run["local_only"]
        result.out_of_budget = bool(story.pause and story.pause.over_budget)
        done = TrialAttempt(run_id=run["id"], steps=story.steps, cost_usd=run["cost_usd"], unpriced=run["unpriced"])
        result.attempt.CopyFrom(done)
        cut_short = _why_cut_short(run, story)

        source = await read_source(self.pool, owner, order.source_run_id)
        start, root = await copies.find_start(self.pool, source), Path(run["path"])
        done.faults.extend(filter(None, [cut_short]))
        done.MergeFrom(await judging.judge_files(root, source, start))
        done.reached_out = story.reaches_out and not source.story.reaches_out
        if not done.faults and (trial := trial_lease(run)):
            environment = dict(StartRunRequest.FromString(run["request"]).environment)
            workspace = Workspace(root, environment, run["local_only"], original=trial.original)
            workspace = await as_used_by(self.pool, owner, workspace)
            faults, notes = await judging.judge_checks(workspace, source, start, trial, self.peers)
            done.faults.extend(faults)
            result.notes.extend(notes)
        if not source.checks:
            result.notes.append("No command verified the source run, so only which files changed is checked.")
        done.succeeded = not done.faults
        result.attempt.CopyFrom(done)
        if done.faults and run["fence"] > 1 and not done.destroyed:
            raise Unusable("Terret was restarted during the run, which may be why it failed.")

    async def _start(self, attempt: Record, order: TryTaskRequest, result: TryTaskResponse) -> None:
        if attempt["stopped"]:
            raise Unusable(_STOPPED)
        if problem := await sandbox_problem():
            raise Unusable(f"A trial needs the sandbox. {problem}")
        source = await read_source(self.pool, attempt["owner"], order.source_run_id)
        if source.run["cost_usd"] > order.budget_usd:
            result.out_of_budget = True
            raise Unusable("What is left of the budget is less than the task would cost.")
        starting.check_policy(source)
        await starting.check_history(self.pool, source, order.skill_name)
        start = await copies.find_start(self.pool, source)
        copy = await copies.make(copies.folder_of(attempt["id"]) / "copy", source, start, start.files)
        await (await starting.start_run(self.pool, attempt["id"], order, source, copy)).announce(self.bus)

    async def _finished(self, run_id: str | None) -> Record:
        """Waits for the run, and cancels it if its time is up or it is no longer wanted."""
        cancelled = False
        async for _ in looks():
            if not (run := await self.pool.fetchrow(_RUN, run_id)):
                break
            if run["finished_at"]:
                return run
            if not cancelled and (run["late"] or run["stopped"] or not run["source_session_id"]):
                cancelled = True
                await inbox.cancel(self.pool, self.bus, run["owner"], run["id"])
        raise Unusable("Its run has been deleted.")

    async def _remove(self, attempt: Record) -> None:
        """The run's log stays for a person to read, for as long as the session that it was copied from."""
        folder = copies.folder_of(attempt["id"])
        session_id = await self.pool.fetchval("SELECT session_id FROM runs WHERE id = $1", attempt["run_id"])
        if session_id:
            await stop_session(session_id)
        for root in folder.glob("*/*"):
            lock_of(root).unlink(missing_ok=True)
        await self.pool.execute("DELETE FROM operations WHERE workspace_id = $1", attempt["id"])
        await remove_tree(Path(Store(attempt["id"]).path))
        Store(attempt["id"]).lock.unlink(missing_ok=True)
        await remove_tree(folder)
        if attempt["started"] and not attempt["source_session_id"]:
            used = TryTaskResponse.FromString(attempt["result"]).attempt
            cost = TrialAttempt(steps=used.steps, cost_usd=used.cost_usd, unpriced=used.unpriced)
            result = TryTaskResponse(done=True, unusable=_DELETED, attempt=cost).SerializeToString()
            query = "UPDATE attempts SET result = $2, notes = '{}', borrowed = '{}' WHERE id = $1"
            await self.pool.execute(query, attempt["id"], result)
            if session_id:
                await sessions.delete(self.pool, attempt["owner"], session_id)
            await self.pool.execute("DELETE FROM workspaces WHERE id = $1", attempt["id"])
        await self.pool.execute("UPDATE attempts SET removed = true WHERE id = $1", attempt["id"])


def _why_cut_short(run: Record, story: Story) -> str:
    """Where that is the run's own doing. Any other cause says nothing about the draft."""
    if run["status"] == "completed":
        return ""
    if story.pause and story.pause.over_budget:
        raise Unusable("A budget ran out during the run.")
    if story.pause and story.steps >= run["max_steps"]:
        return f"It had not finished after {story.steps} steps."
    if story.pause:
        return story.pause.text
    if story.asked:
        return "It asked a question, and nobody was there to answer."
    if story.cut_replies >= MAX_CUT_REPLIES:
        return str(run["error"])
    if run["status"] == "failed":
        raise Unusable(f"The run could not go on. {run['error']}")
    if run["stopped"] or not run["late"]:
        raise Unusable(_STOPPED if run["stopped"] else "The run was cancelled.")
    return "It ran out of time."


@contextmanager
def _alone(attempt_id: str) -> Iterator[bool]:
    """Says whether this worker holds the attempt. The lock is its folder, and ends with the process that has it."""
    folder = copies.folder_of(attempt_id)
    folder.parent.mkdir(0o700, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    # A lock on a folder would hold on one machine only.
    lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        held = False
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        yield held
    finally:
        os.close(lock)
