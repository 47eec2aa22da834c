"""The managed Postgres: its data folder, and how to run it when Terret runs as root."""

import os
import secrets
import shutil
import signal
from pathlib import Path

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.private import write_private
from terret.launcher import programs
from terret.launcher.commands import run_command
from terret.launcher.processes import plain_environment
from terret.launcher.progress import progress

# SIGTERM would wait for its clients to leave.
STOP_SIGNAL = signal.SIGINT
_NOBODY = 65534
# Postgres refuses to run as root, and another user cannot enter root's home. Each of these gives it another identity
# that can still reach its files, and comes with the user who must then own the data.
_DISGUISES = (
    (["unshare", "--user", "--map-user=1000", "--map-group=1000"], 0),
    # Containers usually forbid user namespaces.
    (
        [
            *("setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups", "--pdeathsig=keep"),
            *("--securebits=+no_setuid_fixup", "--inh-caps=-all,+dac_override", "--ambient-caps=+dac_override"),
        ],
        _NOBODY,
    ),
)


def _folder() -> Path:
    return paths.home() / "postgres"


def url(address: str) -> str:
    return f"postgresql://terret:{(_folder() / 'password').read_text().strip()}@{address}/postgres?sslmode=disable"


async def prepare() -> list[str]:
    """Creates the data folder if there is none, and gives the words that go before a Postgres command."""
    prefix, owner = await _identity()
    if not _folder().exists():
        with progress("Creating the database"):
            await _create(prefix, owner)
    data = _folder() / "data"
    if (major := (data / "PG_VERSION").read_text().strip()) != str(programs.POSTGRES_MAJOR):
        raise TerretError(
            Kind.CONFLICT,
            f"{data} belongs to Postgres {major}, and this Terret runs {programs.POSTGRES_MAJOR}. "
            "Convert it with pg_upgrade, or serve it yourself and set servers.postgres_url.",
        )
    _give(data, owner)
    return prefix


async def _identity() -> tuple[list[str], int]:
    if os.geteuid() != 0:
        return [], os.geteuid()
    problems = ""
    for prefix, owner in _DISGUISES:
        try:
            await run_command(*prefix, programs.require(programs.POSTGRES), "--version")
            return prefix, owner
        except TerretError as error:
            problems += f"\n  {error.message}"
    raise TerretError(
        Kind.INVALID,
        "Postgres does not run as root, and cannot be given another identity here. "
        f"Run Terret as an ordinary user, or set servers.postgres_url.{problems}",
    )


async def _create(prefix: list[str], owner: int) -> None:
    draft = _folder().with_suffix(".partial")
    shutil.rmtree(draft, ignore_errors=True)
    write_private(draft / "password", secrets.token_hex(24) + "\n")
    (draft / "data").mkdir(0o700)
    _give(draft / "data", owner)
    await run_command(
        *prefix,
        programs.require(programs.POSTGRES).with_name("initdb"),
        *("--pgdata=data", "--username=terret", "--pwfile=password", "--auth=scram-sha-256"),
        *("--encoding=UTF8", "--locale=C"),
        cwd=draft,
        env=plain_environment() | {"TZ": "UTC"},
    )
    draft.rename(_folder())


def _give(data: Path, owner: int) -> None:
    if data.stat().st_uid != owner:
        # The folder itself goes last, so that an interrupted change is taken up again.
        for path in *data.rglob("*"), data:
            os.lchown(path, owner, -1)


def command(prefix: list[str], host: str, port: int) -> list[str]:
    return [
        *prefix,
        str(programs.require(programs.POSTGRES)),
        *("-D", str(_folder() / "data"), "-h", host, "-p", str(port)),
        *("-c", "unix_socket_directories="),
        # Each process of each service opens up to ten, and there can be 64 workers.
        *("-c", "max_connections=800"),
        # A failed statement's text and values may hold a conversation.
        *("-c", "log_min_error_statement=panic", "-c", "log_error_verbosity=terse"),
    ]


def forget_last_run() -> None:
    """After a crash or a reboot, Postgres would take any process that has its old pid for a running server."""
    (_folder() / "data" / "postmaster.pid").unlink(missing_ok=True)


def is_ready() -> bool:
    """Its port opens before recovery ends, so this reads the status line that pg_ctl reads."""
    try:
        return (_folder() / "data" / "postmaster.pid").read_bytes().rstrip().endswith(b"\nready")
    except FileNotFoundError:
        return False
