"""Keeps the library up with the skill folders in the user's home."""

import asyncio
import os
import socket
from contextlib import AbstractContextManager, nullcontext, suppress

from terret.cli.connection import connect, team_url
from terret.cli.conversation import find_workspace
from terret.cli.listing import remark
from terret.cli.text import count, one_line
from terret.client import Client
from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_folders import Found, Search, batches
from terret.launcher.progress import Advance, progress
from terret.launcher.state import read_state
from terret.v1 import skills_pb2 as pb

_MAX_ENTRIES = 200_000
# How long a run waits for a skill service that does not answer.
PATIENCE_SECONDS = 3
# Fewer are sent before a bar could be read.
_WORTH_A_BAR = 200
_NAMED = 5


async def sync_home(client: Client, *, quiet: bool = False) -> list[str]:
    """Gives what went wrong, and prints it unless `quiet`. Work can go on with the skills as they were."""
    if team_url() and "TERRET_SKILL_FOLDERS" not in os.environ:
        # What is in someone's home goes to a team's server only if they name it.
        return []
    folders = paths.skill_folders()
    try:
        problems = await _sync(client, await asyncio.to_thread(_find, folders), quiet)
    except (TerretError, TimeoutError) as error:
        failure = error if isinstance(error, TerretError) else TerretError(Kind.UNAVAILABLE, "Terret does not answer.")
        # A viewer has no skills of their own, and a wrong token is reported by what comes next.
        if not folders or failure.kind in (Kind.FORBIDDEN, Kind.UNAUTHENTICATED):
            return []
        problems = [f"The skills in {' and '.join(folders)} were not synced. {failure.message}"]
    for problem in [] if quiet else problems:
        remark(one_line(problem))
    return problems


def _find(folders: list[str]) -> dict[str, Found]:
    # People link skills into these folders from wherever they keep them.
    search = Search("/", _MAX_ENTRIES)
    for folder in folders:
        search.tree(folder, folder)
    return {skill.source: skill for skill in search.found}


async def _sync(client: Client, found: dict[str, Found], quiet: bool) -> list[str]:
    machine = socket.gethostname() if team_url() else ""
    listing = pb.SkillListing(stamps={source: skill.stamp() for source, skill in found.items()})
    async with asyncio.timeout(PATIENCE_SECONDS + len(found) / 1000):
        answer = await client.call(pb.SyncSkillsRequest(machine=machine, listing=listing), pb.SyncSkillsResponse)
    wanted = [found[source] for source in answer.wanted if source in found]
    skipped: list[pb.Skill] = []
    sent = 0
    with sending(0 if quiet else len(wanted)) as advance:
        for batch in batches(wanted):
            stored = await client.call(pb.SyncSkillsRequest(machine=machine, folders=batch), pb.SyncSkillsResponse)
            skipped += stored.skipped
            advance(sent := sent + len(batch), len(wanted))
    problems = [f"The skill in {skill.source} was skipped. {skill.reason}" for skill in skipped[:_NAMED]]
    if skipped[_NAMED:]:
        problems.append(f"{len(skipped) - _NAMED:,} more were skipped. See `terret skills list --status skipped`.")
    return problems


def sending(number: int) -> AbstractContextManager[Advance]:
    if number < _WORTH_A_BAR:
        return nullcontext(lambda _done, _total: None)
    return progress(f"Reading {count(number, 'skill')}", "{:,} of {:,}".format)


async def sync_all(client: Client, workspace: str | None, *, always: bool = False) -> str:
    """For a `terret skills` command. Gives the id of the workspace, or "" where none is named and none has skills."""
    await sync_home(client)
    if always or workspace is not None:
        return await _read_workspace(client, workspace)
    if any(map(os.path.isdir, paths.SKILL_FOLDERS)):
        # The current folder need not be one that can be a workspace.
        with suppress(TerretError):
            return await _read_workspace(client, None)
    return ""


async def _read_workspace(client: Client, workspace: str | None) -> str:
    workspace_id = (await find_workspace(client, workspace)).workspace_id
    await client.call(pb.ReadWorkspaceSkillsRequest(workspace_id=workspace_id), pb.WorkspaceSkills)
    return workspace_id


async def sync_local_stack() -> None:
    """Waits until it is ready, for as long as the command that starts it lives."""
    parent = os.getppid()
    while not read_state():
        if os.getppid() != parent:
            return
        await asyncio.sleep(0.2)
    async with connect() as client:
        await sync_home(client)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(sync_local_stack())
