"""The RPCs that say how workspaces stand. Nothing runs for them, so a page can ask often."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime.checks.runner import Runner
from terret.agent_runtime.store import workspaces
from terret.agent_runtime.store.no_folder import HAS_FOLDER
from terret.agent_runtime.workspace.workspace import Workspace, check_present
from terret.foundation.codec import enum_number
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.errors import TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.secrets import peek
from terret.v1 import workspaces_pb2 as pb
from terret.v1.checks_pb2 import CheckStatus

_OWN = f"FROM workspaces w WHERE owner = $1 AND copy_of IS NULL AND {HAS_FOLDER}"
_CHECK = "(SELECT status FROM checks WHERE workspace_id = w.id ORDER BY id DESC LIMIT 1)"
# In its index's order, so that the index is used even where one workspace has most of the sessions.
_SESSIONS = "SELECT last_run_id FROM sessions WHERE workspace_id = w.id ORDER BY last_run_id DESC"
_SELECT = f"""
SELECT id, path, url, branch, ready,
       (SELECT ARRAY[kind, status, note] FROM workspace_tasks WHERE workspace_id = w.id) AS task,
       {_CHECK} AS check_status, (SELECT count(*) FROM ({_SESSIONS}) ordered) AS sessions,
       (SELECT created_at FROM runs WHERE id = ({_SESSIONS} LIMIT 1)) AS last_run_at
{_OWN}
"""
_TOTALS = f"""
SELECT (SELECT count(*) {_OWN}) AS total, (SELECT count(*) {_OWN} AND {_CHECK} IN ('failed', 'timed_out')) AS failing,
       count(*) AS recent_steps, count(*) FILTER (WHERE undone) AS recent_undone
FROM operations WHERE owner = $1 AND files > 0 AND kind = 'step' AND created_at > now() - interval '7 days'
AND workspace_id IN (SELECT id {_OWN})
"""


@dataclass(frozen=True)
class SummaryHandlers:
    pool: Pool
    checks: Runner
    # Called on seeing a task at work, whose worker may have died.
    watch_tasks: Callable[[], None]

    def table(self) -> Handlers:
        return {pb.SummarizeWorkspacesRequest: self.summarize, pb.GetWorkspaceRequest: self.get}

    async def summarize(self, request: pb.SummarizeWorkspacesRequest, caller: Caller) -> pb.WorkspaceSummaries:
        size, query = page_size(request.limit), f"{_SELECT} AND id < $2 ORDER BY id DESC LIMIT $3"
        rows = await self.pool.fetch(query, caller.owner, as_text(request.cursor) or "~", size + 1)
        return pb.WorkspaceSummaries(
            workspaces=await self._summaries(rows[:size]),
            next_cursor=cursor_after(rows, size, lambda last: last["id"]),
            **dict(await self.pool.fetchrow(_TOTALS, caller.owner) or {}),
        )

    async def get(self, request: pb.GetWorkspaceRequest, caller: Caller) -> pb.WorkspaceSummary:
        if not (rows := await self.pool.fetch(f"{_SELECT} AND id = $2", caller.owner, as_text(request.workspace_id))):
            raise workspaces.no_workspace(request.workspace_id)
        return (await self._summaries(rows))[0]

    async def _summaries(self, rows: list[Record]) -> list[pb.WorkspaceSummary]:
        if any(row["check_status"] in ("waiting", "running") for row in rows):
            self.checks.watch()
        if any(row["task"] and row["task"][1] == "working" for row in rows):
            self.watch_tasks()
        return await asyncio.to_thread(lambda: list(map(_summary, rows)))


def _summary(row: Record) -> pb.WorkspaceSummary:
    root = Path(row["path"])
    same = {name: row[name] for name in ("path", "sessions", "last_run_at")}
    summary = pb.WorkspaceSummary(workspace_id=row["id"], name=root.name, unready=not row["ready"], **same)
    if row["url"] is not None:
        summary.managed, summary.url, summary.follows = True, row["url"], row["branch"]
    if row["task"]:
        kind, status, summary.task.note = row["task"]
        summary.task.kind = enum_number(pb.WorkspaceTaskKind, kind)
        summary.task.status = enum_number(pb.WorkspaceTaskStatus, status)
    if row["check_status"]:
        summary.check_status = enum_number(CheckStatus, row["check_status"])
    try:
        check_present(root)
    except TerretError:
        summary.gone = not summary.unready
        return summary
    found = Workspace(root, {}, local_only=True).find_repository()
    # A repository that keeps its references in a table names no real branch here.
    if found and (head := re.match(rb"ref: refs/heads/(?!\.invalid)(.+)", peek(f"{found.git_dir}/HEAD", 256))):
        summary.branch = head[1].decode(errors="replace").strip()
    return summary
