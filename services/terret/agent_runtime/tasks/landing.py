"""Takes a finished run's work into the workspace: brings the clone up to date, checks it, and merges just that."""

from contextlib import suppress

from asyncpg import Record

from terret.agent_runtime.agents import records
from terret.agent_runtime.claims import store as claims
from terret.agent_runtime.clones import lifecycle, merging
from terret.agent_runtime.clones.closed import closed_to
from terret.agent_runtime.clones.resetting import reset
from terret.agent_runtime.clones.wording import for_agent
from terret.agent_runtime.store import facts
from terret.agent_runtime.tasks import checking, moves, wording
from terret.agent_runtime.tasks.job import Job
from terret.agent_runtime.tasks.starting import go_back
from terret.agent_runtime.tasks.store import Change, agent_of
from terret.agent_runtime.tools.wording import counted, listed
from terret.agent_runtime.undo.store import Damaged
from terret.foundation import live_settings
from terret.foundation.errors import TerretError
from terret.foundation.rpc import Caller
from terret.v1.approvals_pb2 import WithdrawApprovalsRequest, WithdrawApprovalsResponse
from terret.v1.claims_pb2 import CLONE_STATUS_BEHIND, CLONE_STATUS_CONFLICTED, CloneMerge

# Other tasks wait for this one, so only a person's or a chat's edits can overtake it.
_MAX_OVERTAKEN = 5


async def land(job: Job) -> None:
    pool, clone_id, has_check = job.pool, job.task["clone_id"], bool(job.task["check_command"])
    # After a crash, the merge may have been made already.
    checked = job.task["due"] == "merge"
    for _ in range(_MAX_OVERTAKEN):
        if not (checked or await _passes(job)):
            return
        closed = await closed_to(pool, job.peers, clone_id)
        merged = await merging.merge(pool, clone_id, closed, only_if_current=has_check)
        if merged.status == CLONE_STATUS_CONFLICTED:
            await _conflicted(job, merged)
            return
        if merged.status != CLONE_STATUS_BEHIND:
            await _complete(job, merged)
            return
        checked = False
        async with job.changing() as (change, task):
            await change.update(task, due="check")
    async with job.changing() as (change, task):
        reason = (
            f"The workspace changed during each of {_MAX_OVERTAKEN} checks, so what would be merged was never checked. "
            f"When it is quiet, use `terret clones merge {clone_id}`."
        )
        await moves.leave_to_person(change, task, reason)


async def _passes(job: Job) -> bool:
    """If not, the task has been moved on."""
    verdict = None
    if job.task["check_command"]:
        # A check that was cut off may have left files.
        await reset(job.pool, job.task["clone_id"])
        closed = await closed_to(job.pool, job.peers, job.task["clone_id"])
        updated = await merging.update(job.pool, job.task["clone_id"], closed)
        if updated.status == CLONE_STATUS_CONFLICTED:
            await _conflicted(job, updated)
            return False
        try:
            verdict = await checking.run(job)
        except checking.Asked as asked:
            async with job.changing() as (change, task):
                await change.update(task, approval_id=asked.approval_id)
            return False
        # What it wrote is neither merged nor left for the agent.
        await reset(job.pool, job.task["clone_id"])
        # By itself, since a fact takes a lock for which every ending run waits. To repeat it is harmless.
        async with job.changing() as (change, task):
            await facts.after_check(change.connection, task["run_id"], verdict.passed)
        await facts.announce(job.pool, job.bus)
    async with job.changing() as (change, task):
        if verdict:
            await change.note(task, "check_passed" if verdict.passed else "check_failed", verdict.output)
            if agent := agent_of(task):
                await records.note(change.connection, task["owner"], agent, None, check_passed=verdict.passed)
        if verdict and not verdict.passed:
            await _failed_check(change, task, verdict.output)
            return False
        await change.update(task, due="merge")
    return True


async def _failed_check(change: Change, task: Record, output: str) -> None:
    await change.update(task, check_failures=(failures := task["check_failures"] + 1))
    if failures > live_settings.current().tasks.check_retries:
        await moves.finish(change, task, "failed", f"Its check failed {counted(failures, 'time')}.", succeeded=False)
    else:
        what = "The task's check failed on your work, merged with the workspace as it is now. Fix the cause."
        await go_back(change, task, what, wording.framed("check-output", output))


async def _conflicted(job: Job, result: CloneMerge) -> None:
    async with job.changing() as (change, task):
        conflict = f"Its changes conflict with the workspace's in {listed(result.conflicts)}."
        await change.note(task, "conflict", f"{conflict} The clone has conflict markers there.")
        await change.update(task, conflicts=task["conflicts"] + 1)
        if task["conflicts"] >= live_settings.current().tasks.conflict_retries:
            await moves.leave_to_person(change, task, f"{conflict} See `terret conflicts list`, or retry it.")
        else:
            await go_back(change, task, "Your work conflicts with changes that others have merged.", for_agent(result))


async def _complete(job: Job, merged: CloneMerge) -> None:
    async with job.changing() as (change, task):
        changed = f"It changed {listed(merged.files)}." if merged.files else "It changed no files."
        await change.note(task, "merged", " ".join([changed, *merged.notes]))
        await moves.finish(change, task, "completed", "", succeeded=True)


async def close(job: Job) -> None:
    """The task has finished, and its runs have stopped."""
    task = job.task
    if task["check_command"] and task["run_id"] and task["status"] != "completed":
        withdraw = WithdrawApprovalsRequest(run_id=task["run_id"])
        await job.peers.call(withdraw, WithdrawApprovalsResponse, Caller(task["owner"]))
        # A retry would take what a check that was cut off has written for the agent's work.
        with suppress(TerretError, Damaged):
            await reset(job.pool, task["clone_id"])
    kept = await lifecycle.finish(job.pool, task["clone_id"]) if task["clone_id"] else ""
    async with job.changing() as (change, task):
        change.posted += await claims.release(change.connection, task["id"])
        # It may have been retried meanwhile.
        await change.update(task, due="", reason=f"{task['reason']} {kept}".strip() if task["finished_at"] else "")
