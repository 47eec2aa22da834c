"""The variables for commands whose client has no shell to take them from, such as the dashboard."""

import os
from collections.abc import Mapping

import orjson

from terret.foundation import wiring
from terret.foundation.db import Pool, as_text
from terret.foundation.environment import allowed_variables
from terret.foundation.errors import Kind, TerretError

MAX_CHARACTERS = 100_000


def checked(given: Mapping[str, str], extra: list[str]) -> dict[str, str]:
    """Those of a client's variables that may reach a command."""
    environment = allowed_variables(given, extra)
    if sum(map(len, environment.values())) > MAX_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"The environment is over {MAX_CHARACTERS:,} characters.")
    if "\0" in "".join([*environment, *environment.values()]):
        raise TerretError(Kind.INVALID, "An environment variable cannot hold a NUL character.")
    return environment


async def remember(pool: Pool, workspace_id: str, environment: dict[str, str]) -> None:
    await pool.execute("UPDATE workspaces SET environment = $2 WHERE id = $1", workspace_id, orjson.dumps(environment))


async def of_workspace(pool: Pool, workspace_id: str, session_id: str = "") -> dict[str, str]:
    """Those of the shell that last opened the workspace, or else of the one that started the stack."""
    stored = await pool.fetchval(
        "SELECT environment FROM workspaces WHERE id = coalesce((SELECT workspace_id FROM sessions WHERE id = $2), $1)",
        as_text(workspace_id),
        as_text(session_id),
    )
    environment: dict[str, str] = orjson.loads(stored or os.environ.get(wiring.SHELL_VARIABLES, "{}"))
    return environment
