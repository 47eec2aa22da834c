"""What changes when several people use one server.

The first user runs Terret, and the machine is theirs. Everyone else is a guest on it, whatever their role.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlsplit

import orjson

from terret.agent_runtime.workspace.sandbox import SYSTEM_PATH, sandbox_problem
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import live_settings, wiring
from terret.foundation.db import Pool, through_outages
from terret.foundation.environment import ALLOWED, NETWORK_SETTINGS, PERSONAL
from terret.foundation.presets import is_loopback

_GUESTS_HOME = "/home/guest"


async def is_shared(pool: Pool) -> bool:
    """Worked out, so that it cannot be left unsaid: others can reach the server, or keep something on it."""
    gateway = live_settings.current().gateway
    hosts = urlsplit(gateway.public_url or "").hostname or "localhost", gateway.listen
    if wiring.deployment() == "kubernetes" or not all(map(is_loopback, hosts)):
        return True
    query = """
    SELECT EXISTS (SELECT FROM workspaces WHERE owner <> $1) OR EXISTS (SELECT FROM git_credentials WHERE owner <> $1)
        OR EXISTS (SELECT FROM mcp_servers WHERE owner <> $1)
    """
    return bool(await through_outages(lambda: pool.fetchval(query, wiring.FIRST_USER)))


async def as_used_by(pool: Pool, user: str, workspace: Workspace) -> Workspace:
    """Every workspace in which a program may run passes through here."""
    if user != wiring.FIRST_USER:
        return replace(workspace, environment=_for_guest(user, workspace.environment), guest=user, shared=True)
    return replace(workspace, shared=True) if await sandbox_problem() and await is_shared(pool) else workspace


def _for_guest(user: str, given: Mapping[str, str]) -> dict[str, str]:
    """A variable that names a folder gets it mounted, so those are the server's to choose."""
    servers: dict[str, str] = orjson.loads(os.environ.get(wiring.SHELL_VARIABLES, "{}"))
    path = ":".join([*live_settings.current().sandbox.programs, SYSTEM_PATH])
    return (
        {"LANG": "C.UTF-8"}
        | {name: value for name, value in given.items() if name in PERSONAL or name not in ALLOWED}
        | {name: value for name, value in servers.items() if name in NETWORK_SETTINGS}
        | {"PATH": path, "HOME": _GUESTS_HOME, "USER": user, "LOGNAME": user}
    )
