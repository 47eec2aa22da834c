"""Where an installation keeps what a backup holds: under `terret up`, or in a container."""

import asyncio
import os
import re
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import asyncpg

from terret.foundation import backups, paths, wiring
from terret.foundation.db import OUTAGES
from terret.foundation.errors import Kind, TerretError
from terret.launcher import postgres, processes, programs
from terret.launcher.backup.archive import HOME, SETTINGS, WORKSPACES
from terret.launcher.backup.tables import SESSION
from terret.launcher.logs import last_words, log_path, open_log
from terret.launcher.ports import HOST, Ports
from terret.launcher.servers import server_problem

# In the home. These are made again, belong to processes or to the command, or go into a backup in another form.
_NOT_COPIED = {
    *("run", "logs", "locks", "index", "bundles", "trials", "background", "lost+found"),
    *("postgres", "postgres.partial", "login.json", SETTINGS, backups.restore_note().name),
}
# A snapshot store's `latest` spares the next snapshot work, and may name contents that came after their folder's copy.
_PASSING = re.compile(r"home/snapshots/[^/]+/(latest|draft-\w+)|workspaces/(.+/)?\.(git|mirror)/.*\.lock", re.DOTALL)
_START_SECONDS = 600


def folders() -> dict[str, Path]:
    return {HOME: paths.home(), WORKSPACES: paths.workspace_root()}


def secret_files() -> dict[str, Path]:
    """By variable. `terret up` keeps TERRET_SOME_SECRET in the file some-secret."""
    variables = [value for name, value in vars(wiring).items() if name.endswith("_SECRET")]
    return {name: paths.home() / name.removeprefix("TERRET_").lower().replace("_", "-") for name in variables}


def leaves_out(member: str) -> bool:
    part, name, *_ = *member.split("/"), ""
    if part == HOME and (name in _NOT_COPIED or paths.home() / name in secret_files().values()):
        return True
    return member == f"{WORKSPACES}/lost+found" or bool(_PASSING.fullmatch(member))


def container_database() -> str:
    """A container is told of its database, and of its secrets, in variables. Empty anywhere else."""
    return os.environ.get(wiring.POSTGRES_URL, "")


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Any]:
    try:
        connection = await asyncpg.connect(url, server_settings={"application_name": "terret backup"})
    except Exception as error:
        problem = await server_problem("postgres_url", url) or type(error).__name__
        raise TerretError(Kind.UNAVAILABLE, f"Postgres: {problem}.") from None
    try:
        await connection.execute(SESSION)
        yield connection
    except BrokenPipeError:
        raise
    except OUTAGES:
        raise TerretError(Kind.UNAVAILABLE, "The connection to Postgres was lost. Try again.") from None
    except asyncpg.PostgresError as error:
        # Its detail could quote a row.
        raise TerretError(Kind.CONFLICT, f"Postgres refused: {error.args[0]}") from None
    finally:
        connection.terminate()


@asynccontextmanager
async def own_postgres() -> AsyncIterator[str]:
    """Runs the home's Postgres by itself, for one who holds the stack's lock. Gives its URL."""
    processes.kill_recorded()
    await programs.ensure(programs.POSTGRES)
    prefix = await postgres.prepare()
    postgres.forget_last_run()
    with Ports() as ports, open(open_log("postgres"), "ab") as log:  # noqa: ASYNC230
        port = ports.reserve()
        server = subprocess.Popen(  # noqa: ASYNC220
            postgres.command(prefix, HOST, port),
            env=processes.plain_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=processes.die_with_parent(postgres.STOP_SIGNAL),
        )
        try:
            processes.record([server.pid])
            deadline = time.monotonic() + _START_SECONDS
            while not postgres.is_ready():
                if server.poll() is not None or time.monotonic() > deadline:
                    words = last_words(log_path("postgres").read_bytes())
                    raise TerretError(Kind.UNAVAILABLE, f"Postgres did not start: {words}")
                await asyncio.sleep(0.02)
            yield postgres.url(f"{HOST}:{port}")
        finally:
            server.send_signal(postgres.STOP_SIGNAL)
            server.wait()
