"""Which servers a user has in a workspace, and what each of them may reach."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from urllib.parse import urlsplit

from terret.agent_runtime import trust
from terret.agent_runtime.mcp import installed, store
from terret.agent_runtime.mcp.config import LIST_FILE, MAX_BYTES, Server, entries, expanded, read_server
from terret.agent_runtime.store.no_folder import NO_FOLDER
from terret.agent_runtime.workspace.limits import configuration_text
from terret.agent_runtime.workspace.sandbox import SYSTEM_PATH, sandbox_problem
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.codec import enum_number
from terret.foundation.db import Pool
from terret.foundation.errors import TerretError
from terret.foundation.mcp_variables import FOLDER_NAMES, VARIABLE, variables_in
from terret.foundation.peers import Peers
from terret.foundation.presets import is_loopback
from terret.foundation.secrets import within, within_any
from terret.v1 import mcp_client_pb2 as pb

TRUST_KIND = "mcp"
# After one of these comes the folder whose code a runner runs.
_PROJECT_OPTIONS = ("--directory", "--project", "--prefix", "--from", "-C", "run", "node")
_CODE_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
_NEEDS_TRUST = (
    "It runs code in the workspace, which the model can change, so it cannot have the network or a secret. "
    f"List it in {LIST_FILE} instead, and give those with `terret mcp trust`."
)


@dataclass(frozen=True)
class Site:
    """Who uses servers, and where."""

    pool: Pool
    peers: Peers
    owner: str
    # Empty for a person's request that names no workspace.
    workspace_id: str
    workspace: Workspace
    planning: bool = False
    # The session whose rules hold, which for a child agent is not its own.
    rule_session_id: str = ""

    @property
    def has_folder(self) -> bool:
        return self.workspace.root != NO_FOLDER


def has_list(workspace: Workspace) -> bool:
    return os.path.lexists(workspace.origin.root / LIST_FILE)


async def servers_at(site: Site) -> tuple[list[Server], pb.McpList | None]:
    """The user's own, and then the workspace's, with the state of its list."""
    servers = []
    for name, stored in (await store.own(site.pool, site.owner)).items():
        lost = Server(name, problem="It cannot be decrypted, since the server's secret has changed. Add it again.")
        servers.append(own_server(site, name, *stored) if stored else lost)
    listed, shown = await _listed(site) if has_list(site.workspace) else ([], None)
    # Rules name a server, so a file must not be able to take the place of one of the user's.
    taken = {server.name for server in servers}
    shadowed = "You have a server of the same name, which is used instead."
    servers += [replace(each, problem=shadowed) if each.name in taken else each for each in listed]
    if any(server.argv for server in servers) and (problem := await sandbox_problem()):
        must = f"It may run only in a sandbox, and there is none. {problem}"
        servers = [
            replace(each, problem=each.problem or must)
            if each.sandboxed or (each.argv and site.workspace.shared)
            else each
            for each in servers
        ]
    return servers, shown


def _known_values(site: Site) -> dict[str, str]:
    workspace = site.workspace
    values = {"HOME": workspace.home, "userHome": workspace.home, "USER": workspace.environment.get("USER", "")}
    folders = dict.fromkeys(FOLDER_NAMES if site.has_folder else (), str(workspace.root))
    return values | folders | {"PATH": outside_path(workspace)}


def outside_path(workspace: Workspace, *, packages: bool = False) -> str:
    """The PATH, without the folders in which the model could put a program.

    `packages` keeps those of the packages at the workspace's top, for a server whose trust covers them.
    """

    def covered(folder: str) -> bool:
        above = os.path.dirname(os.path.normpath(folder))
        return workspace.own_name(os.path.dirname(above)) == str(workspace.root) and installed.holds_packages(above)

    folders = filter(os.path.isabs, workspace.environment.get("PATH", SYSTEM_PATH).split(":"))
    kept = [each for each in folders if not _changeable(workspace, each) or (packages and covered(each))]
    return ":".join(kept) or SYSTEM_PATH


def _changeable(workspace: Workspace, path: str) -> bool:
    places = map(workspace.own_name, (os.path.normpath(path), os.path.realpath(path)))
    return any(within(each, str(workspace.root)) and not workspace.is_secret(each) for each in places)


def own_server(site: Site, name: str, entry: object, variables: Mapping[str, str]) -> Server:
    workspace, written = site.workspace, read_server(name, entry)
    by_folder = any(found[1] in FOLDER_NAMES for found in VARIABLE.finditer(str(entry)))
    advice = "Name a workspace." if by_folder and not site.has_folder else "Add the server again, with that set."
    server = expanded(written, {**variables, **_known_values(site)}, advice)
    if server.argv and not server.problem:
        changeable = _runs_workspace_code(workspace, server)
        sandboxed = server.sandboxed or changeable or bool(workspace.guest)
        privileged = sandboxed and bool((server.network and not server.local) or server.secrets)
        problem = _NEEDS_TRUST if privileged and changeable else ""
        server = replace(server, sandboxed=sandboxed, privileged=privileged, problem=problem)
    if server.sandboxed and not site.has_folder:
        server = replace(server, problem=server.problem or "It runs in a workspace's sandbox, so name a workspace.")
    return _placed(site, server, by_folder or server.sandboxed)


def _runs_workspace_code(workspace: Workspace, server: Server) -> bool:
    """Whatever the model can change must not run outside the sandbox."""
    if os.path.isabs(server.cwd) and _changeable(workspace, server.cwd):
        return True
    words = [word for word in server.argv if "/" in word or " " in word]
    # Outside a sandbox it starts in an empty folder, so only whole paths lead into the workspace.
    try:
        named = trust.programs_named(workspace, [(server.cwd or "/dev/null", words)])
    except TerretError:
        return True
    projects = [word for before, word in pairwise(server.argv) if os.path.basename(before) in _PROJECT_OPTIONS]
    projects += [part for name, value in server.env.items() if name in _CODE_PATHS for part in value.split(":")]
    paths = [*(f"{workspace.root}/{path}" for path in named), *filter(os.path.isabs, [server.argv[0], *projects])]
    return any(_changeable(workspace, path) for path in paths)


def _placed(site: Site, server: Server, tied: bool) -> Server:
    # The sandbox's network is the machine's, private addresses and all.
    network = server.sandboxed and server.network and not (site.workspace.guest or server.local)
    original = site.workspace.original
    cloned = (str(site.workspace.root), original.root) if original else None
    return replace(server, network=network, workspace_id=site.workspace_id if tied else "", cloned=cloned)


def _programs(workspace: Workspace, commands: Sequence[tuple[str, Sequence[str]]]) -> dict[str, str]:
    """A clone has its own files, but runs the workspace's installed ones."""
    if not (workspace.original and (borrowed := workspace.original.borrowed)):
        return trust.programs_named(workspace, commands)
    move = str(workspace.root), workspace.original.root
    moved = [(folder.replace(*move), [word.replace(*move) for word in words]) for folder, words in commands]
    theirs = trust.programs_named(workspace.origin, moved)
    found = trust.programs_named(workspace, [*commands, *(("", [path]) for path in theirs)])
    return dict(sorted((found | {path: each for path, each in theirs.items() if within_any(path, borrowed)}).items()))


async def _listed(site: Site) -> tuple[list[Server], pb.McpList]:
    workspace, known = site.workspace, _known_values(site)
    try:
        text = configuration_text(workspace, LIST_FILE, MAX_BYTES, "None of its servers starts")
        written = [read_server(name, entry) for name, entry in entries(text, LIST_FILE).items()]
        commands = [(plain.cwd, plain.argv) for plain in (expanded(server, known, "") for server in written)]
        programs = await asyncio.to_thread(_programs, workspace, commands)
    except TerretError as error:
        return [], pb.McpList(problem=error.message)
    digest = trust.digest_of(text, programs)
    standing = await trust.trust_in(site.pool, site.workspace_id, TRUST_KIND, digest)
    terms = pb.TrustMcpListRequest.FromString(standing.terms)
    if standing.state == "trusted" and await stamp_of(site, text, programs, terms) != terms.digest:
        standing, terms = trust.Trust("changed"), pb.TrustMcpListRequest()
    servers, privileged = [], _privileged(site, text, terms)
    for server in written:
        filled = expanded(server, {**terms.variables, **known}, "Give it with `terret mcp trust --env NAME`.")
        # What the file says can narrow what a server gets. Only the person's own terms can widen it.
        filled = replace(
            filled,
            sandboxed=bool(server.argv),
            network=server.name in terms.network,
            trust_annotations=server.name in terms.trust_annotations,
            local=server.local and not filled.problem and (bool(server.argv) or _on_this_machine(filled.url)),
            privileged=server.name in privileged,
            list_digest=digest,
            untrusted=standing.state != "trusted",
        )
        servers.append(_placed(site, filled, True))
    state = enum_number(pb.McpTrust, standing.state)
    return servers, pb.McpList(trust=state, digest=digest, text=text, programs=programs, variables=variables_in(text))


def _privileged(site: Site, text: str, terms: pb.TrustMcpListRequest) -> dict[str, Server]:
    """The list's programs to which a person gives the network or a variable."""
    given = (
        expanded(read_server(name, entry), _known_values(site), "")
        for name, entry in entries(text, LIST_FILE).items()
        if name in terms.network or set(terms.variables).intersection(variables_in(str(entry)))
    )
    return {server.name: server for server in given if server.argv}


async def stamp_of(site: Site, text: str, programs: Iterable[str], terms: pb.TrustMcpListRequest) -> str:
    """It is stored as the terms' `digest`."""
    servers = list(_privileged(site, text, terms).values())
    return await asyncio.to_thread(installed.stamp, site.workspace, servers, programs) if servers else ""


def _on_this_machine(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")
