"""Backups as a container makes and restores them, and what a restore refuses."""

import gzip
import io
import os
import secrets
import tarfile
import tomllib
from urllib.parse import urlsplit

import asyncpg
import pytest

from terret.foundation import backups, wiring
from terret.foundation.db import migration_scripts, open_database
from terret.foundation.errors import TerretError
from terret.launcher.backup import archive, folders, places, tables
from terret.launcher.backup.making import back_up
from terret.launcher.backup.restoring import restore
from tests.support.tables import rows_of, sql


@pytest.fixture
def move_to(monkeypatch, tmp_path):
    """Makes this process a container with a home of that name."""

    def move(name, url):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.setenv("TERRET_HOME", str(tmp_path / name))
        monkeypatch.setenv(wiring.POSTGRES_URL, url)
        for variable in places.secret_files():
            monkeypatch.setenv(variable, f"the {variable}")
        return tmp_path / name

    return move


def manifest(**fields):
    usual = {"id": "bak_1", "terret": "9.9", "created_at": "2026-01-01T00:00:00Z", "places": {}, "schemas": {}}
    return archive.Manifest(**usual | fields)


def crafted(*members, **fields):
    """Each member is a name, a type and a link's target. The checksums are right."""
    with archive.writing(file := io.BytesIO(), manifest(**fields)) as writer:
        for name, kind, target in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            writer.add(info, io.BytesIO())
    return file.getvalue()


def folder(name):
    return name, tarfile.DIRTYPE, ""


def file(name):
    return name, tarfile.REGTYPE, ""


def link(name):
    return name, tarfile.SYMTYPE, "../../../outside"


SOUND = crafted(folder("home"), file("home/token"))
REFUSED = {
    "empty": (b"", "damaged"),
    "text": (b"my notes\n", "some other file"),
    "cut": (SOUND[:-40], "cut short"),
    "last byte": (SOUND[:-1], "cut short"),
    "altered": (gzip.compress(gzip.decompress(SOUND).replace(b'"9.9"', b'"9.8"')), "checksums"),
    "no checksums": (gzip.compress(gzip.decompress(SOUND).partition(b"checksums.json")[0]), "cut short"),
    "parent": (crafted(folder("home"), folder("home/.."), file("home/../x")), "outside"),
    "absolute": (crafted(file("/config.toml")), "outside"),
    "through a link": (crafted(folder("workspaces"), link("workspaces/a"), file("workspaces/a/x")), "outside"),
    "over a link": (crafted(folder("workspaces"), link("workspaces/a"), file("workspaces/a")), "outside"),
    "link for a root": (crafted(link("workspaces")), "nothing that a backup holds"),
    "root in home": (crafted(folder("home"), folder("home/workspaces"), link("home/workspaces/a")), "would land"),
    "hard link": (crafted(folder("home"), ("home/a", tarfile.LNKTYPE, "../x")), "nothing that a backup holds"),
    "lock": (crafted(folder("home"), folder("home/locks")), "nothing that a backup holds"),
    "format": (crafted(format=2), "newer Terret"),
    "service": (crafted(schemas={"next": {"migrations": [1], "tables": {}, "sequences": {}}}), "newer Terret"),
    "version": (crafted(schemas={"router": {"migrations": [999], "tables": {}, "sequences": {}}}), "newer Terret"),
}


@pytest.mark.parametrize("case", REFUSED)
async def test_an_unsound_backup_is_refused_before_anything_changes(case, move_to, tmp_path):
    home = move_to("home", "postgresql:///never?host=" + str(tmp_path))
    content, cause = REFUSED[case]
    (tmp_path / "backup").write_bytes(content)

    with pytest.raises(TerretError, match=cause):
        await restore(str(tmp_path / "backup"))

    assert sorted(tmp_path.rglob("*")) == [tmp_path / "backup", home]


def test_every_service_with_a_schema_is_found():
    assert set(tables.known_schemas()) == {service.replace("-", "_") for service in wiring.SERVICES}


async def test_an_older_backup_moves_to_another_home_though_its_restore_is_interrupted(
    empty_database, move_to, tmp_path, monkeypatch
):
    source, name = empty_database, f"test_{secrets.token_hex(4)}"
    await sql(source, f"CREATE DATABASE {name}")
    target = urlsplit(source)._replace(path=f"/{name}").geturl()
    old = move_to("old", source)
    # An older Terret, with fewer services and migrations.
    with monkeypatch.context() as older:
        older.setattr("terret.foundation.db.migration_scripts", lambda schema: {1: migration_scripts(schema)[1]})
        async with open_database(source, "agent_runtime") as pool:
            for number, path in enumerate([f"{old}/workspaces/w", f"{old}er/w"]):
                await pool.execute("INSERT INTO workspaces VALUES ($1, $2, $3)", str(number), "a\tb\n\\N" * 99, path)
    (work := old / "workspaces/w/.git").mkdir(parents=True)
    (work / "index.lock").touch()
    (work := work.parent / "read-only").mkdir()
    (work / os.fsdecode(b"caf\xe9")).write_bytes(b"\0" * 100)
    (work / os.fsdecode(b"caf\xe9")).chmod(0o755)
    (work / "inside").symlink_to(old / "workspaces/w")
    (work / "outside").symlink_to(tmp_path)
    os.mkfifo(work / "pipe")
    work.chmod(0o555)
    (old / "keys").mkdir()
    (old / "keys/LAB_KEY").write_text("key")
    (old / "login.json").touch()
    (old / "config.toml").write_text(f'# Mine.\n[privacy]\nworkspaces = ["{old}/workspaces/w"]\n[agent]\nworkers = 5\n')
    monkeypatch.setattr(tables, "_PIECE_BYTES", 100)
    await back_up(backup := str(tmp_path / "backup"))
    for refused, cause in (backup, "there already"), (f"{old}/backup", "part of what is backed up"):
        with pytest.raises(TerretError, match=cause):
            await back_up(refused)

    new = move_to("new", source)
    with pytest.raises(TerretError, match=r"already has data, in agent_runtime\.workspaces"):
        await restore(backup)
    monkeypatch.setenv(wiring.PROVIDER_SECRET, "another")
    with pytest.raises(TerretError, match=f"only with the backup's {wiring.PROVIDER_SECRET}"):
        await restore(backup)
    assert not backups.restore_note().exists()

    move_to("new", target)
    # As after a chart's migration job.
    for schema in tables.known_schemas():
        async with open_database(target, schema):
            pass
    migrated = await rows_of(target)
    (new / "config.toml").write_text("[agent]\nworkers = 1\n")
    with monkeypatch.context() as failing, pytest.raises(ZeroDivisionError):
        failing.setattr(tables.Loader, "finish", lambda *_: 1 / 0)
        await restore(backup)
    assert await rows_of(target) == migrated
    with pytest.raises(TerretError, match="has not finished"):
        backups.refuse_half_restored()
    note = backups.restore_note().read_bytes()
    await restore(backup)
    # As if it had been killed just after its commit.
    backups.restore_note().write_bytes(note)
    await restore(backup)
    backups.refuse_half_restored()

    rows = await sql(target, "SELECT path, owner, copy_of FROM agent_runtime.workspaces WHERE id <> $1 ORDER BY id", "")
    assert [tuple(row) for row in rows] == [(p, "a\tb\n\\N" * 99, None) for p in (f"{new}/workspaces/w", f"{old}er/w")]
    with pytest.raises(asyncpg.ForeignKeyViolationError):
        await sql(target, "UPDATE agent_runtime.workspaces SET copy_of = 'none'")
    work = new / "workspaces/w/read-only"
    assert sorted(os.listdir(bytes(work))) == [b"caf\xe9", b"inside", b"outside"]
    assert [each.stat().st_mode & 0o777 for each in (work, work / os.fsdecode(b"caf\xe9"))] == [0o555, 0o755]
    assert [(work / name).readlink() for name in ("inside", "outside")] == [new / "workspaces/w", tmp_path]
    assert not os.listdir(new / "workspaces/w/.git") and not (new / "login.json").exists()
    assert (new / "keys/LAB_KEY").read_text() == "key" and not (new / "provider-secret").exists()
    settings = (new / "config.toml").read_text()
    assert tomllib.loads(settings) == {"privacy": {"workspaces": [f"{new}/workspaces/w"]}, "agent": {"workers": 1}}
    assert "# Mine." in settings and "workers = 5" in (new / "config.from-backup.toml").read_text()

    # A backup that fails leaves no file, and while one is made, snapshots are not freed.
    async def fail(*_):
        assert await sql(target, f"{backups.IS_UNDER_WAY} WHERE $1", True) == [(True,)]
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(folders.Copier, "copy", fail)
    with pytest.raises(OSError, match="No space"):
        await back_up(str(tmp_path / "second"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "new", "old"]
