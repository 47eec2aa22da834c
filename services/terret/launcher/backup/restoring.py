"""Restores a backup. It reads it twice: to check all of it, and then to write.

Paths under the old home or managed root follow to the new one: in the database, the settings and links. A database that
has only been migrated counts as empty. Terret does not start in a home whose restore was interrupted.
"""

import asyncio
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tarfile import TarInfo
from typing import IO, Any

from terret.foundation import backups, paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.private import write_private
from terret.launcher import state
from terret.launcher.backup import archive, folders, places, tables
from terret.launcher.backup.archive import DATABASE, SECRETS, SETTINGS, Manifest
from terret.launcher.backup.settings import RestoredSettings


@dataclass
class _Checked:
    manifest: Manifest
    settings: bytes = b""
    secrets: dict[str, str] = field(default_factory=dict)
    # What it puts straight into the home and the managed root.
    tops: list[Path] = field(default_factory=list)

    def moved(self, path: str) -> str:
        """Where what was at `path` is now. The managed root is usually in the home, and so is tried first."""
        for name, folder in reversed(places.folders().items()):
            now, spellings = str(folder.resolve()), self.manifest.places.get(name, [])
            for old in spellings:
                if f"{path}/".startswith(f"{old}/"):
                    return path if now == spellings[0] else now + path[len(old) :]
        return path


async def restore(source: str) -> Manifest:
    """`source` is a file, or "-" for standard input."""
    note = backups.restore_note()
    if not (again := note.exists()):
        _refuse_used_home()
    async with AsyncExitStack() as held:
        file = held.enter_context(_input(source))
        backup = await _check(file)
        _check_secrets(backup.secrets)
        settings = RestoredSettings(backup.settings, backup.moved)
        plan = {"backup": backup.manifest.id, "workspaces": str(paths.workspace_root())}
        if not (lock := state.take_lock()):
            raise TerretError(Kind.CONFLICT, f"Terret, or another restore, is running in {paths.home()}.")
        held.enter_context(lock)
        if not (again := note.exists()):
            _refuse_used_home()
        elif json.loads(note.read_bytes()) != plan:
            raise TerretError(
                Kind.CONFLICT,
                f"A restore of another backup into {paths.home()} has not finished. Run that again, or use a new home.",
            )
        if not (url := places.container_database() or settings.postgres_url):
            write_private(note, json.dumps(plan))
            url = await held.enter_async_context(places.own_postgres())
        connection = await held.enter_async_context(places.connected(url))
        await connection.execute(f"SELECT pg_advisory_lock({backups.LOCK})")
        if not (again and await tables.was_restored(connection, backup.manifest)):
            await tables.refuse_used(connection)
            # The commit comes last, so a database that has the rows has its files too.
            async with connection.transaction():
                loader = tables.Loader(connection, backup.manifest)
                await loader.begin()
                write_private(note, json.dumps(plan))
                # They hold only what an earlier try wrote.
                for top in backup.tops if again else ():
                    folders.empty(top.resolve() if top.parent == paths.home() else top)
                await _write(file, backup, loader)
                settings.save()
                os.sync()
            await _analyse(connection, backup.manifest)
        note.unlink()
    return backup.manifest


@contextmanager
def _input(source: str) -> Iterator[IO[bytes]]:
    with sys.stdin.buffer if source == "-" else open(source, "rb") as file:
        if file.isatty():
            raise TerretError(Kind.INVALID, "Standard input is a terminal. Redirect a backup into it, or name one.")
        if file.seekable():
            yield file
            return
        # The home is on a real disk, which a container's /tmp may not be.
        with tempfile.TemporaryFile(dir=paths.home() if paths.home().is_dir() else None) as copy:
            shutil.copyfileobj(file, copy, archive.BLOCK)
            yield copy


async def _check(file: IO[bytes]) -> _Checked:
    with archive.reading(file) as (manifest, members):
        tables.refuse_newer(manifest)
        backup, roots = _Checked(manifest), places.folders()
        # For each, the folders inside it that are not its to fill.
        apart = [*roots.values(), paths.cache()]
        others = {name: [f"{each}/" for each in apart if root in each.parents] for name, root in roots.items()}
        for info, content in members:
            part, _, inner = info.name.partition("/")
            if part == SETTINGS:
                backup.settings = content.note()
            elif part == SECRETS:
                lines = (line.partition("=") for line in content.note().decode(errors="replace").splitlines())
                backup.secrets = {name: value for name, _, value in lines if name in places.secret_files()}
            elif inner and part == DATABASE:
                tables.table_of(info.name, manifest)
            elif inner and part in roots:
                _check_member(info, roots[part] / inner, others[part])
                if "/" not in inner:
                    backup.tops.append(roots[part] / inner)
            # Lets Ctrl-C in.
            await asyncio.sleep(0)
    return backup


def _check_member(info: TarInfo, path: Path, others: list[str]) -> None:
    """A backup holds what a link at the top of the home leads to, and never the link."""
    if places.leaves_out(info.name) or (info.issym() and path.parent == paths.home()):
        raise archive.damaged(f"{info.name[:200]!r} is nothing that a backup holds")
    for other in others:
        if f"{path}/".startswith(other) or (other.startswith(f"{path}/") and not info.isdir()):
            raise TerretError(
                Kind.CONFLICT,
                f"The backup's {info.name[:200]!r} would land on {other}. "
                "Set TERRET_WORKSPACE_ROOT or TERRET_CACHE to another folder.",
            )


def _refuse_used_home() -> None:
    """It may have a config.toml, and what a service that starts makes for itself."""
    own = [paths.home() / "postgres", *places.secret_files().values()]
    for found in *filter(Path.exists, own), *filter(None, map(_first_file, places.folders())):
        raise TerretError(
            Kind.CONFLICT,
            f"Terret already has data here, such as {found}. A backup is restored only into an empty home: "
            "set TERRET_HOME to a new folder, or run `terret down` and move this one away.",
        )


def _first_file(part: str) -> Path | None:
    root = places.folders()[part]
    for top in root.iterdir() if root.is_dir() else ():
        if not places.leaves_out(f"{part}/{top.name}") and top != paths.cache():
            if not top.is_dir():
                return top
            if found := next((path for path in top.rglob("*") if path.is_symlink() or not path.is_dir()), None):
                return found
    return None


def _check_secrets(secrets: dict[str, str]) -> None:
    if places.container_database() and (wrong := [k for k, value in secrets.items() if os.environ.get(k) != value]):
        raise TerretError(
            Kind.CONFLICT,
            f"Stored keys and credentials can be read only with the backup's {' and '.join(wrong)}. "
            f"Give that to the services and to this command. `tar -xzOf FILE {SECRETS}` prints it.",
        )


async def _write(file: IO[bytes], backup: _Checked, loader: tables.Loader) -> None:
    unpacker = folders.Unpacker(places.folders(), backup.moved)
    with archive.reading(file) as (manifest, members):
        if manifest != backup.manifest:
            raise archive.damaged("it changed while it was read")
        for info, content in members:
            part = info.name.partition("/")[0]
            if part == DATABASE and info.isreg():
                await loader.load(info.name, content.read())
            elif part in (archive.HOME, archive.WORKSPACES):
                unpacker.put(info, content)
                await asyncio.sleep(0)
    unpacker.close()
    await loader.finish(backup.moved)
    if not places.container_database():
        for name, value in backup.secrets.items():
            write_private(places.secret_files()[name], f"{value}\n")


async def _analyse(connection: Any, manifest: Manifest) -> None:
    """Otherwise the first queries would be planned for empty tables."""
    names = [f'{schema}."{table}"' for schema, described in manifest.schemas.items() for table in described.tables]
    query = "SELECT string_agg(name, ', ') FROM unnest($1::text[]) name WHERE pg_relation_size(to_regclass(name)) > 1e6"
    if large := await connection.fetchval(query, names):
        await connection.execute(f"ANALYZE {large}")
