"""The named agents that a user has: their own, which are stored, and a workspace's, which are read from it."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence

from terret.agent_runtime import trust
from terret.agent_runtime.agents import records
from terret.agent_runtime.agents.definition import parse, slug
from terret.agent_runtime.browsing.access import Access
from terret.agent_runtime.workspace import disk
from terret.agent_runtime.workspace.text import printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.v1.agent_parts_pb2 import NamedAgent

FOLDERS = (".terret/agents", ".claude/agents")
# Of a user's own, and of one workspace's.
MAX_AGENTS = 500
_MAX_FOLDERS = 100
TRUST_KIND = "agents"

# Gives the text of a file in the workspace, or raises why it may not be used.
Reader = Callable[[str], Awaitable[str]]


def has_folders(workspace: Workspace) -> bool:
    # Those in a home are the user's own, which `terret import claude` takes.
    return (
        any(os.path.isdir(workspace.root / folder) for folder in FOLDERS) and str(workspace.root) not in workspace.homes
    )


async def own(pool: Pool, owner: str) -> list[NamedAgent]:
    """By name, with their records."""
    rows = await pool.fetch('SELECT definition FROM agents WHERE owner = $1 ORDER BY name COLLATE "C"', owner)
    agents = [NamedAgent.FromString(row["definition"]) for row in rows]
    await records.add_to(pool, owner, agents)
    return agents


async def for_request(pool: Pool, access: Access, problems: list[str]) -> list[NamedAgent]:
    """As `available`, outside any run."""
    workspace = access.workspace

    async def read(path: str) -> str:
        async with access.reading(workspace.named_paths(path, access.locate(path))):
            return (await workspace.read_text(path)).text

    return await available(pool, access.caller.owner, access.workspace_id, workspace, problems, read)


async def available(
    pool: Pool, owner: str, workspace_id: str, workspace: Workspace, problems: list[str], read: Reader
) -> list[NamedAgent]:
    """By name, with their records. A workspace's cannot take the place of the user's own."""
    found = {agent.name: agent for agent in await own(pool, owner)}
    if has_folders(workspace):
        for path in await asyncio.to_thread(_files, workspace, problems):
            source = printable(path)
            try:
                agent = await asyncio.to_thread(parse, await read(path), source)
            except TerretError as error:
                problems.append(printable(f"The agent in {path} was skipped. {error.message}"))
                continue
            agent.source, agent.workspace_id = source, workspace_id
            if (first := found.setdefault(agent.name, agent)) is not agent:
                problems.append(f"The agent in {source} was skipped. {first.source or 'One of your own'} has its name.")
    agents = [found[name] for name in sorted(found)]
    await records.add_to(pool, owner, [agent for agent in agents if agent.source])
    digest = models_digest(agents)
    if digest and (await trust.trust_in(pool, workspace_id, TRUST_KIND, digest)).state != "trusted":
        for agent in filter(_names_model, agents):
            agent.untrusted_model, agent.model = agent.model, ""
    return agents


def _names_model(agent: NamedAgent) -> bool:
    return bool(agent.source) and (agent.model or agent.untrusted_model) not in ("", "inherit")


def models_digest(agents: Sequence[NamedAgent]) -> str:
    """A model decides where the work is sent and what it costs. All else in a workspace's agent only narrows."""
    models = {agent.name: agent.model or agent.untrusted_model for agent in agents if _names_model(agent)}
    return trust.digest_of("", models) if models else ""


def named(agents: Sequence[NamedAgent], name: str) -> NamedAgent:
    for agent in agents:
        if agent.name == slug(name):
            return agent
    raise TerretError(Kind.NOT_FOUND, f"There is no agent {name[:64]}. See `terret agents list`.")


def _files(workspace: Workspace, problems: list[str]) -> list[str]:
    files: list[str] = []
    folders = [folder for folder in FOLDERS if os.path.isdir(workspace.root / folder)]
    for place, folder in enumerate(folders):
        if place >= _MAX_FOLDERS or len(files) > MAX_AGENTS:
            break
        try:
            entries = sorted(disk.list_folder(workspace.locate(folder)))
        except TerretError as error:
            problems.append(printable(f"The agents in {folder} were skipped. {error.message}"))
            continue
        for name, is_folder in entries:
            if is_folder:
                folders.append(f"{folder}/{name}")
            elif name.lower().endswith(".md") and name.lower() != "readme.md" and not name.startswith("."):
                files.append(f"{folder}/{name}")
    if len(files) > MAX_AGENTS or len(folders) > _MAX_FOLDERS:
        problems.append(f"Only the first {MAX_AGENTS} agents and {_MAX_FOLDERS} folders of a workspace are read.")
    return files[:MAX_AGENTS]
