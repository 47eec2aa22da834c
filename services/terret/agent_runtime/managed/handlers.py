"""The RPCs that make, update, push and remove workspaces."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from asyncpg import Record

from terret.agent_runtime.browsing.access import open_workspace
from terret.agent_runtime.browsing.summaries import SummaryHandlers
from terret.agent_runtime.managed import names, work_tree
from terret.agent_runtime.managed.mirror import check_reachable
from terret.agent_runtime.managed.runner import TaskRunner
from terret.agent_runtime.store import sessions, workspaces
from terret.agent_runtime.workspace import sandbox
from terret.foundation import live_settings, paths
from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import managed_workspaces_pb2 as pb
from terret.v1.workspaces_pb2 import GetWorkspaceRequest, WorkspaceSummary

MAX_MESSAGE_CHARACTERS = 20_000
_DEFAULT_MESSAGE = "Changes made with Terret"
_UNDER_WAY = {"clone": "cloned", "update": "updated", "push": "pushed", "remove": "removed"}


@dataclass(frozen=True)
class ManagedHandlers:
    pool: Pool
    peers: Peers
    runner: TaskRunner
    summaries: SummaryHandlers

    def table(self) -> Handlers:
        return {
            pb.CreateWorkspaceRequest: self.create,
            pb.UpdateWorkspaceRequest: self.update,
            pb.PushWorkspaceRequest: self.push,
            pb.GetWorkspacePatchRequest: self.patch,
            pb.RemoveWorkspaceRequest: self.remove,
        }

    async def create(self, request: pb.CreateWorkspaceRequest, caller: Caller) -> WorkspaceSummary:
        remote = names.remote_at(request.url) if request.url.strip() else None
        name, branch = names.workspace_name(request.name, remote), names.branch_named(request.branch)
        if remote:
            await _require_sandbox()
            await check_reachable(remote)
        workspace_id, most = new_id("wsp"), live_settings.current().workspaces.per_user
        async with self.pool.acquire() as connection, connection.transaction():
            await take_lock(connection, "workspaces", caller.owner)
            query = "SELECT regexp_replace(path, '.*/', '') FROM workspaces WHERE owner = $1 AND url IS NOT NULL"
            taken = [row[0].lower() for row in await connection.fetch(query, caller.owner)]
            if name.lower() in taken:
                raise TerretError(
                    Kind.CONFLICT,
                    f"You have a workspace named {name}. Give this one another name. "
                    f"If its clone failed, `terret workspaces update {name}` tries again.",
                )
            if len(taken) >= most:
                raise TerretError(Kind.TOO_LARGE, f"You may have {most} workspaces (workspaces.per_user). Remove one.")
            await connection.execute(
                "INSERT INTO workspaces (id, owner, path, url, branch, ready) VALUES ($1, $2, $3, $4, $5, false)",
                *(workspace_id, caller.owner, str(paths.workspace_root() / workspace_id / name)),
                *(str(remote or ""), branch),
            )
            await _begin(connection, workspace_id, "clone")
        return await self._started(workspace_id, caller)

    async def update(self, request: pb.UpdateWorkspaceRequest, caller: Caller) -> WorkspaceSummary:
        async with self._locked(request.workspace_id, caller) as (connection, row):
            _check_idle(row)
            if row["ready"] or row["url"]:
                await _require_remote(row)
            await _begin(connection, row["id"], "update" if row["ready"] else "clone")
        return await self._started(row["id"], caller)

    async def push(self, request: pb.PushWorkspaceRequest, caller: Caller) -> WorkspaceSummary:
        request.branch, request.message = (
            names.branch_named(request.branch),
            request.message.strip() or _DEFAULT_MESSAGE,
        )
        if len(request.message) > MAX_MESSAGE_CHARACTERS or "\0" in request.message:
            raise TerretError(Kind.INVALID, f"A message has no NUL and at most {MAX_MESSAGE_CHARACTERS:,} characters.")
        if not all(re.fullmatch(r"[^\0-\x1f<>]{0,200}", text) for text in (request.author_name, request.author_email)):
            raise TerretError(
                Kind.INVALID, "An author's name or address is one line of 200 characters, with no < or >."
            )
        async with self._locked(request.workspace_id, caller) as (connection, row):
            _check_idle(row)
            await _require_remote(row)
            await workspaces.require_ready(connection, row["id"])
            await _begin(connection, row["id"], "push", request.SerializeToString())
        return await self._started(row["id"], caller)

    async def patch(self, request: pb.GetWorkspacePatchRequest, caller: Caller) -> pb.WorkspacePatch:
        access = await open_workspace(self.pool, self.peers, caller, request.workspace_id)
        await _require_sandbox()
        if not access.workspace.find_repository():
            raise TerretError(Kind.CONFLICT, "This workspace is not a git repository. A run's patch is on its page.")
        row = await self.pool.fetchrow("SELECT url, branch FROM workspaces WHERE id = $1", request.workspace_id)
        since = "HEAD" if not row or row["url"] is None else f"refs/remotes/origin/{row['branch']}"
        async with access.reading():
            return await work_tree.patch(access.workspace, since)

    async def remove(self, request: pb.RemoveWorkspaceRequest, caller: Caller) -> pb.RemoveWorkspaceResponse:
        async with self._locked(request.workspace_id, caller) as (connection, row):
            query = "SELECT id FROM tasks WHERE workspace_id = $1 AND finished_at IS NULL LIMIT 1"
            if task_id := await connection.fetchval(query, request.workspace_id):
                raise TerretError(Kind.CONFLICT, f"The task {task_id} has not finished. Cancel it first.")
            query = "SELECT id FROM runs WHERE workspace_id = $1 AND finished_at IS NULL LIMIT 1"
            if run_id := await connection.fetchval(query, row["id"]):
                raise sessions.still_busy(run_id, "A run in this workspace has not finished.")
            query = "SELECT true FROM checks WHERE workspace_id = $1 AND status IN ('waiting', 'running')"
            if await connection.fetchval(query, row["id"]):
                raise TerretError(
                    Kind.CONFLICT, "This workspace's check is at work. Stop it with `terret check --stop`."
                )
            await connection.execute("UPDATE workspaces SET ready = false WHERE id = $1", row["id"])
            if (row["kind"], row["status"]) != ("remove", "working"):
                await _begin(connection, row["id"], "remove")
        self.runner.wake()
        return pb.RemoveWorkspaceResponse()

    @asynccontextmanager
    async def _locked(self, workspace_id: str, caller: Caller) -> AsyncIterator[tuple[Connection, Record]]:
        """Until the block ends, no other task and no session starts in it."""
        async with self.pool.acquire() as connection, connection.transaction():
            query = "SELECT id FROM workspaces WHERE id = $1 AND owner = $2 AND copy_of IS NULL FOR UPDATE"
            await connection.execute(query, as_text(workspace_id), caller.owner)
            row = await connection.fetchrow(
                """
                SELECT w.id, url, ready, kind, status FROM workspaces w LEFT JOIN workspace_tasks ON workspace_id = w.id
                WHERE w.id = $1 AND owner = $2 AND copy_of IS NULL
                """,
                *(as_text(workspace_id), caller.owner),
            )
            if row is None:
                raise workspaces.no_workspace(workspace_id)
            yield connection, row

    async def _started(self, workspace_id: str, caller: Caller) -> WorkspaceSummary:
        self.runner.wake()
        return await self.summaries.get(GetWorkspaceRequest(workspace_id=workspace_id), caller)


async def _begin(connection: Connection, workspace_id: str, kind: str, request: bytes = b"") -> None:
    await connection.execute(
        """
        INSERT INTO workspace_tasks (workspace_id, id, kind, request) VALUES ($1, $2, $3, $4)
        ON CONFLICT (workspace_id) DO UPDATE
        SET id = $2, kind = $3, request = $4, status = 'working', note = '', attempts = 0
        """,
        *(workspace_id, new_id("task"), kind, request),
    )


def _check_idle(row: Record) -> None:
    if row["status"] == "working" or row["kind"] == "remove":
        raise TerretError(
            Kind.CONFLICT, f"This workspace is being {_UNDER_WAY[row['kind']]}. See `terret workspaces list`."
        )


async def _require_remote(row: Record) -> None:
    if not row["url"]:
        raise TerretError(
            Kind.CONFLICT, "This workspace was not cloned from a URL. `terret workspaces patch` gives its work."
        )
    await _require_sandbox()


async def _require_sandbox() -> None:
    await sandbox.require("Git is not run without a sandbox.")
