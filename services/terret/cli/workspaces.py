"""Makes, lists, updates, pushes and removes workspaces."""

import asyncio
import os
import shutil
import subprocess
import sys

from terret.cli.confirming import confirmed
from terret.cli.connection import connect, start_and_connect, team_url
from terret.cli.conversation import find_workspace
from terret.cli.listing import print_json, print_list, remark
from terret.cli.text import count, one_line, plain
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.v1 import managed_workspaces_pb2 as pb
from terret.v1.sessions_pb2 import RegisterWorkspaceRequest, Workspace
from terret.v1.workspaces_pb2 import (
    WORKSPACE_TASK_STATUS_FAILED,
    WORKSPACE_TASK_STATUS_WORKING,
    GetWorkspaceRequest,
    SummarizeWorkspacesRequest,
    WorkspaceSummaries,
    WorkspaceSummary,
    WorkspaceTaskKind,
)

_UNDER_WAY = {"clone": "cloning", "update": "updating", "push": "pushing", "remove": "removing"}


async def add(source: str, branch: str, name: str, user: str, wait: bool, as_json: bool) -> None:
    is_path = source.startswith(("/", ".", "~")) or (not team_url() and os.path.isdir(source))
    if (branch or name) if is_path else user:
        raise TerretError(Kind.INVALID, "--user goes with a path, and --branch and --name with a URL.")
    async with await start_and_connect() as client:
        if is_path:
            path = source if team_url() else os.path.abspath(os.path.expanduser(source))
            found = await client.call(RegisterWorkspaceRequest(path=path, user=user), Workspace)
            print_json(found) if as_json else print(one_line(f"{found.path} is a workspace of {user or 'yours'}."))
            return
        request = pb.CreateWorkspaceRequest(url=source, branch=branch, name=name)
        made = await client.call(request, WorkspaceSummary)
        try:
            await _report(client, made, wait, as_json)
        except TerretError as error:
            again = f"Try again with `terret workspaces update {made.name}`, or remove it."
            raise TerretError(error.kind, f"{error.message}\n{again}") from None
    if wait and not as_json:
        remark(f"Work in it with `terret chat --workspace {made.name}`.")


async def show_all(limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        page = await client.call(SummarizeWorkspacesRequest(limit=limit, cursor=cursor), WorkspaceSummaries)
    rows = [
        [each.workspace_id, each.name, each.branch, each.url if each.managed else each.path, _state(each)]
        for each in page.workspaces
    ]
    none = "You have no workspace. Make one with `terret workspaces add URL`."
    print_list(page.workspaces, ["ID", "NAME", "BRANCH", "FROM", "STATE"], rows, none, page.next_cursor, as_json)


def _state(workspace: WorkspaceSummary) -> str:
    task = workspace.task
    if task.status == WORKSPACE_TASK_STATUS_WORKING:
        return f"{_UNDER_WAY[enum_name(WorkspaceTaskKind, task.kind)]}: {task.note}".removesuffix(": ")
    if task.status == WORKSPACE_TASK_STATUS_FAILED:
        return f"{enum_name(WorkspaceTaskKind, task.kind)} failed: {task.note}"
    return "folder gone" if workspace.gone else "ready"


async def update(name: str, wait: bool, as_json: bool) -> None:
    async with connect() as client:
        request = pb.UpdateWorkspaceRequest(workspace_id=(await find_workspace(client, name)).workspace_id)
        await _report(client, await client.call(request, WorkspaceSummary), wait, as_json)


async def push(name: str, branch: str, message: str, existing: bool, wait: bool, as_json: bool) -> None:
    request = pb.PushWorkspaceRequest(branch=branch, message=message, existing=existing)
    request.author_name, request.author_email = _git_setting("user.name"), _git_setting("user.email")
    async with connect() as client:
        request.workspace_id = (await find_workspace(client, name)).workspace_id
        await _report(client, await client.call(request, WorkspaceSummary), wait, as_json)


def _git_setting(key: str) -> str:
    if not (git := shutil.which("git")):
        return ""
    return subprocess.run([git, "config", key], capture_output=True, text=True, errors="replace").stdout.strip()


async def patch(name: str) -> None:
    async with connect() as client:
        request = pb.GetWorkspacePatchRequest(workspace_id=(await find_workspace(client, name)).workspace_id)
        found = await client.call(request, pb.WorkspacePatch)
    # A file's control characters must reach `git apply` as they are, but not a terminal.
    sys.stdout.buffer.write(
        plain(found.patch.decode(errors="replace")).encode() if sys.stdout.isatty() else found.patch
    )
    if not found.patch:
        remark("Nothing differs.")
    if found.left_out:
        remark(one_line(f"Changes to these masked files are never in a patch: {', '.join(found.left_out)}."))


async def remove(name: str, yes: bool) -> int:
    async with connect() as client:
        workspace_id = (await find_workspace(client, name)).workspace_id
        found = await client.call(GetWorkspaceRequest(workspace_id=workspace_id), WorkspaceSummary)
        files = "and its files, pushed or not" if found.managed else "but not its folder"
        question = f"Delete {one_line(found.name)} with its {count(found.sessions, 'session')}, {files}?"
        if not (yes or await confirmed(question, "Removing a workspace")):
            return 1
        await client.call(pb.RemoveWorkspaceRequest(workspace_id=workspace_id), pb.RemoveWorkspaceResponse)
        found.task.status = WORKSPACE_TASK_STATUS_WORKING
        try:
            raise TerretError(Kind.CONFLICT, (await _finished(client, found)).task.note)
        except TerretError as error:
            if error.kind is not Kind.NOT_FOUND:
                raise
    remark(one_line(f"Removed {found.name}."))
    return 0


async def _report(client: Client, workspace: WorkspaceSummary, wait: bool, as_json: bool) -> None:
    if wait:
        workspace = await _finished(client, workspace)
    if as_json:
        print_json(workspace)
    if workspace.task.status == WORKSPACE_TASK_STATUS_FAILED:
        raise TerretError(Kind.CONFLICT, workspace.task.note)
    if not as_json:
        print(plain(workspace.task.note) if wait else "It has begun. `terret workspaces list` shows how it goes.")


async def _finished(client: Client, workspace: WorkspaceSummary) -> WorkspaceSummary:
    request, pause, live = GetWorkspaceRequest(workspace_id=workspace.workspace_id), 0.1, sys.stderr.isatty()
    try:
        while workspace.task.status == WORKSPACE_TASK_STATUS_WORKING:
            await asyncio.sleep(pause := min(pause * 1.5, 1))
            workspace = await client.call(request, WorkspaceSummary)
            if live and workspace.task.status == WORKSPACE_TASK_STATUS_WORKING:
                print(f"\r\x1b[K{one_line(workspace.task.note)}", end="", file=sys.stderr, flush=True)
    finally:
        if live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    return workspace
