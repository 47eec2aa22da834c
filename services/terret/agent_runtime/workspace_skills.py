"""Reads the skills in a workspace and hands them to the library, which offers them once they are trusted."""

import asyncio
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from terret.agent_runtime.advisers import PATIENCE_SECONDS
from terret.agent_runtime.store import workspaces
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.workspace import disk
from terret.agent_runtime.workspace.limits import workspace_rules
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paths import SKILL_FOLDERS
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.skill_folders import Found, Search, batches
from terret.v1 import skills_pb2 as pb
from terret.v1.approvals_pb2 import ACCESS_READ, VERDICT_DENY, CheckCallRequest, Intent
from terret.v1.rules_pb2 import Explanation, JudgeCallRequest
from terret.v1.skill_parts_pb2 import SkillFolder

# A workspace may be anyone's, and each run waits for this search.
_MAX_ENTRIES = 20_000
_MAX_SKILLS = 2000
_MAX_BYTES = 200 << 20
_NAMED = 5


async def refresh(workspace: Workspace, workspace_id: str, peers: Peers, caller: Caller) -> list[str]:
    """Gives notices for the user of what is left out."""
    state = await _sync(workspace, workspace_id, peers, caller)
    notices = [f"The skill in {skill.source} was skipped. {skill.reason}" for skill in state.skipped[:_NAMED]]
    if state.skipped[_NAMED:]:
        notices.append(f"{len(state.skipped) - _NAMED:,} more skills were skipped. See `terret skills list`.")
    if waiting := state.workspace.untrusted:
        names = listed(waiting, _NAMED)
        notices.append(
            f"This workspace's skills are left out until you trust them: {names}. Run `terret skills trust`."
        )
    return notices


async def _sync(workspace: Workspace, workspace_id: str, peers: Peers, caller: Caller) -> pb.SyncSkillsResponse:
    # The folders in a home are the user's own skills.
    folders = [name for name in SKILL_FOLDERS if os.path.isdir(workspace.root / name)]
    found = await asyncio.to_thread(_find, workspace, folders) if folders and not _is_home(workspace) else {}
    listing = pb.SkillListing(stamps={source: skill.stamp() for source, skill in found.items()})
    request = pb.SyncWorkspaceSkillsRequest(workspace_id=workspace_id, listing=listing)
    state = await peers.call_once(request, pb.SyncSkillsResponse, caller, PATIENCE_SECONDS, wait_for_ready=False)
    unread: Iterator[list[SkillFolder]] = batches([found[source] for source in state.wanted], partial(_read, workspace))
    while state.wanted and (batch := await asyncio.to_thread(next, unread, None)):
        call = CheckCallRequest(workspace_id=workspace_id, workspace_rules=await workspace_rules(workspace))
        for folder in batch:
            call.intent.CopyFrom(_reading(workspace, found[folder.source]))
            judged = await peers.call(JudgeCallRequest(call=call), Explanation, caller) if folder.files else None
            if judged and judged.verdict == VERDICT_DENY:
                # With no stamp it is judged again next time, when the rule may have gone.
                folder.CopyFrom(SkillFolder(source=folder.source, problem=judged.reason))
        request = pb.SyncWorkspaceSkillsRequest(workspace_id=workspace_id, folders=batch)
        stored = await peers.call(request, pb.SyncSkillsResponse, caller)
        state.skipped.extend(stored.skipped)
        state.workspace.CopyFrom(stored.workspace)
    return state


def _reading(workspace: Workspace, skill: Found) -> Intent:
    """What a rule keeps from the model must not reach it as part of a skill."""
    paths = {path for file in skill.files for path in (f"{skill.source}/{file.path}", workspace.relative(file.real))}
    return Intent(tool="read_file", access=ACCESS_READ, paths=sorted(paths))


def _is_home(workspace: Workspace) -> bool:
    return str(workspace.root) in workspace.homes


def _find(workspace: Workspace, folders: list[str]) -> dict[str, Found]:
    search = Search(str(workspace.root), _MAX_ENTRIES)
    for name in folders:
        try:
            search.tree(str(workspace.root / name), name)
            size = sum(file.status.st_size for skill in search.found for file in skill.files)
            if len(search.found) > _MAX_SKILLS or size > _MAX_BYTES:
                limits = f"{_MAX_SKILLS:,} skills, of {_MAX_BYTES >> 20} MiB together"
                raise TerretError(Kind.TOO_LARGE, f"A workspace has at most {limits}.")
        except TerretError as error:
            return {name: Found(name, problem=f"{error.message} Add them with `terret skills add`.")}
    return {skill.source: skill for skill in search.found}


def _read(workspace: Workspace, real: str) -> bytes:
    location = workspace.locate(real)
    if location.secret:
        raise TerretError(Kind.FORBIDDEN, "it usually holds secrets.")
    return disk.read(location)


@dataclass(frozen=True)
class WorkspaceSkillHandlers:
    pool: Pool
    peers: Peers

    def table(self) -> Handlers:
        return {pb.ReadWorkspaceSkillsRequest: self.read_workspace_skills}

    async def read_workspace_skills(self, request: pb.ReadWorkspaceSkillsRequest, caller: Caller) -> pb.WorkspaceSkills:
        root = await workspaces.root_of(self.pool, caller.owner, request.workspace_id)
        return (await _sync(Workspace(root, {}, False), request.workspace_id, self.peers, caller)).workspace
