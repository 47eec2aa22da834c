"""Makes a backup: the database as of one moment, and then the files."""

import os
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import IO

from terret.foundation import backups, paths, wiring
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.settings import load_settings, read_settings_file
from terret.launcher import state
from terret.launcher.backup import archive, places, tables
from terret.launcher.backup.folders import Copier
from terret.launcher.progress import say


@dataclass(frozen=True)
class Made:
    rows: int
    files: int


async def back_up(target: str) -> Made:
    """`target` is a new file, or "-" for standard output."""
    backups.refuse_half_restored()
    secrets = _secrets()
    with _output(target) as file:
        async with _database() as url, places.connected(url) as connection:
            await connection.execute(f"SELECT pg_advisory_lock({backups.LOCK})")
            await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            manifest = archive.Manifest(
                id=new_id("bak"),
                terret=version("terret"),
                created_at=datetime.now(UTC),
                places={name: _spellings(folder) for name, folder in places.folders().items()},
                schemas=await tables.describe(connection),
            )
            with archive.writing(file, manifest) as writer:
                writer.add_bytes(archive.SETTINGS, read_settings_file())
                writer.add_bytes(archive.SECRETS, "".join(f"{k}={v}\n" for k, v in secrets.items()).encode())
                rows = await tables.dump(connection, manifest.schemas, writer)
                await connection.execute("COMMIT")
                apart = [folder.stat() for folder in (*places.folders().values(), paths.cache()) if folder.exists()]
                copier = Copier(writer, places.leaves_out, _is_users_link, say, apart)
                for name, folder in places.folders().items():
                    await copier.copy(folder, name)
                # The lock lasted only if the connection did.
                await connection.execute(f"SELECT pg_advisory_unlock({backups.LOCK})")
    return Made(rows, copier.files)


def _is_users_link(member: str) -> bool:
    """People link AGENTS.md, a key or the snapshots' folder from elsewhere."""
    return member.startswith(f"{archive.HOME}/") and member.count("/") <= 2


def _spellings(folder: Path) -> list[str]:
    found = [str(folder.resolve()), str(folder)]
    with suppress(ValueError, RuntimeError):
        found.append(f"~/{folder.relative_to(Path.home())}")
    return list(dict.fromkeys(found))


def _secrets() -> dict[str, str]:
    files = places.secret_files()
    if not places.container_database():
        return {name: path.read_text("utf-8-sig").strip() for name, path in files.items() if path.exists()}
    if missing := [name for name in files if not os.environ.get(name)]:
        raise TerretError(
            Kind.INVALID,
            f"Set {' and '.join(missing)} here as the services have it. Without it, stored keys could not be read.",
        )
    return {name: os.environ[name] for name in files}


@asynccontextmanager
async def _database() -> AsyncIterator[str]:
    if url := places.container_database():
        yield url
    elif state.read_state():
        yield state.read_secrets()[wiring.POSTGRES_URL]
    elif url := load_settings().servers.postgres_url or "":
        yield url
    elif not (paths.home() / "postgres").exists():
        raise TerretError(Kind.NOT_FOUND, f"Terret has never run in {paths.home()}, so there is nothing to back up.")
    elif lock := state.take_lock():
        with lock:
            async with places.own_postgres() as url:
                yield url
    else:
        raise TerretError(Kind.CONFLICT, "Terret is starting or stopping. Try again in a moment.")


@contextmanager
def _output(target: str) -> Iterator[IO[bytes]]:
    """A file gets its name only once it is whole and on the disk."""
    if target == "-":
        if sys.stdout.isatty():
            raise TerretError(Kind.INVALID, "Standard output is a terminal. Redirect it to a file, or name one.")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = Path(target).absolute()
    if os.path.lexists(path):
        raise TerretError(Kind.CONFLICT, f"{path} is there already. Name a new file.")
    if not path.parent.is_dir():
        raise TerretError(Kind.NOT_FOUND, f"There is no folder {path.parent}.")
    for folder in places.folders().values():
        if path.resolve().is_relative_to(folder.resolve()):
            raise TerretError(Kind.INVALID, f"{folder} is part of what is backed up. Name a file outside it.")
    descriptor, draft = tempfile.mkstemp(".partial", f".{path.name[:100]}.", path.parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.rename(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
