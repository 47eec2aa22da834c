"""What a running stack tells the rest of the machine, in `$TERRET_HOME/run/`.

Those files count only while the stack's lock is held, so what a crash or a reboot leaves behind misleads no one.
"""

import hashlib
import json
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from terret.foundation import paths, wiring
from terret.foundation.errors import TerretError
from terret.foundation.private import private_home, write_private
from terret.launcher.locks import try_lock


@dataclass(frozen=True)
class Process:
    name: str
    # While it is not ready, this is still the process that last was.
    pid: int
    address: str
    ready: bool
    restarts: int


@dataclass(frozen=True)
class State:
    url: str
    # The gateway by its own address, where `url` is its public name.
    direct_url: str
    grpc: str
    pid: int
    services: list[Process]
    servers: list[Process]
    # The managed Ollama's model that runs prefer, or "".
    local_model: str
    settings_digest: str


def run_path(name: str) -> Path:
    return paths.home() / "run" / name


def read_state() -> State | None:
    """None unless the stack has become ready and is still running."""
    if not lock_is_held():
        return None
    try:
        fields = json.loads(run_path("state.json").read_bytes())
    except FileNotFoundError:
        return None
    return State(**fields | {key: [Process(**each) for each in fields[key]] for key in ("services", "servers")})


def write_state(state: State) -> None:
    write_private(run_path("state.json"), json.dumps(asdict(state)))


def read_secrets() -> dict[str, str]:
    """The wiring that every service of the running stack has: addresses, server URLs and the service token."""
    variables: dict[str, str] = json.loads(run_path("wiring.json").read_bytes())
    return variables


def write_secrets(variables: dict[str, str]) -> None:
    write_private(run_path("wiring.json"), json.dumps(variables))


def owner_token() -> str:
    return wiring.require(wiring.OWNER_TOKEN) if wiring.deployment() else _lasting_secret("token", "terret_")


def provider_secret() -> str:
    """Encrypts the keys of the providers in the database, so that a copy of the database gives none away."""
    return _lasting_secret("provider-secret")


def credential_secret() -> str:
    """Does the same for users' git credentials."""
    return _lasting_secret("credential-secret")


def _lasting_secret(name: str, prefix: str = "") -> str:
    path = paths.home() / name
    if not path.exists():
        draft = private_home() / f"{name}.{os.getpid()}"
        write_private(draft, f"{prefix}{secrets.token_urlsafe(32)}\n")
        # A link, unlike a rename, lets the first of two callers win.
        with suppress(FileExistsError):
            os.link(draft, path)
        draft.unlink()
    return path.read_text("utf-8-sig").strip()


def added_note() -> Path:
    return paths.home() / "has-added-providers"


def has_added_providers() -> bool:
    """Whether `terret models add` left any. The router keeps a note, since the database may not be running."""
    return added_note().exists()


def settings_digest() -> str:
    """Of the settings that apply only at a start. A file that cannot be read counts as changed."""
    # Imported here because it loads pydantic, which most commands do without.
    from terret.foundation.settings import LIVE_TABLES, read_settings_file, read_tables

    try:
        tables = read_tables(read_settings_file())
    except TerretError:
        return ""
    fixed = {name: table for name, table in tables.items() if name not in LIVE_TABLES}
    return hashlib.sha256(json.dumps(fixed, sort_keys=True, default=str).encode()).hexdigest()


def lock_is_held() -> bool:
    """True from the moment that a stack begins to start until its last process has gone."""
    try:
        with run_path("lock").open("rb") as file:
            return not try_lock(file, shared=True)
    except (FileNotFoundError, NotADirectoryError):
        return False


def take_lock() -> IO[bytes] | None:
    """Gives the right to start this home's stack, unless someone has it."""
    (private_home() / "run").mkdir(0o700, exist_ok=True)
    file = run_path("lock").open("ab")
    # Old files go first, under a shared lock, so that no reader ever takes them for the new holder's.
    if try_lock(file, shared=True):
        withdraw()
        if try_lock(file):
            announce_holder()
            return file
    file.close()
    return None


def announce_holder() -> None:
    write_private(run_path("pid"), str(os.getpid()))


def lock_holder() -> int | None:
    try:
        return int(run_path("pid").read_bytes()) if lock_is_held() else None
    except FileNotFoundError:
        return None


def withdraw() -> None:
    for name in "state.json", "pid", "wiring.json":
        run_path(name).unlink(missing_ok=True)
