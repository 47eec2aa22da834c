"""Changes values in config.toml, and leaves every other byte of it as it was."""

import errno
import fcntl
import hashlib
import os
import re
import secrets
import stat
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Array, Item, Table

from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings import check_settings, read_settings_file, read_tables, settings_path

_BOM = "\ufeff"
# Marks a line of which only the comment is to stay. tomlkit would remove that too.
_REMOVED = secrets.token_hex()
_ELSEWHERE = "Change the settings where that file comes from, such as a mounted volume or a ConfigMap."


def revision_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def why_read_only() -> str:
    path = settings_path().resolve()
    for place in filter(os.path.exists, (path, path.parent)):
        # Root may write anything, but should not undo somebody's chmod.
        if not (os.access(place, os.W_OK) and place.stat().st_mode & 0o222):
            return f"{place} is read-only for Terret. {_ELSEWHERE}"
    return ""


def change(values: Mapping[str, Any], revision: str) -> tuple[list[str], str]:
    """Sets each key, or with None removes it. Gives those that changed, and the new revision. It blocks."""
    if reason := why_read_only():
        raise TerretError(Kind.CONFLICT, reason)
    # A link stays a link.
    path = settings_path().resolve()
    try:
        with _locked(path.parent):
            before = read_settings_file()
            if revision and revision != revision_of(before):
                raise _edited_meanwhile()
            tables = read_tables(before)
            changes = _apply(tables, values)
            check_settings(tables, "Nothing was changed:")
            if not changes:
                return [], revision_of(before)
            after = _rewritten(before, changes, tables)
            _replace(path, before, after)
    except OSError as error:
        advice = _ELSEWHERE if error.errno in (errno.EBUSY, errno.EROFS, errno.EACCES, errno.EPERM) else ""
        message = f"{path} cannot be replaced: {error.strerror}. Nothing was changed. {advice}"
        raise TerretError(Kind.CONFLICT, message.strip()) from None
    return sorted(changes), revision_of(after)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Against other gateways. The file itself cannot hold the lock, since it is replaced."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _apply(tables: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the values that made a difference."""
    changes = {}
    for key, value in values.items():
        section, name = key.split(".")
        # Where it is no table, the check that follows says so.
        if isinstance(table := tables.setdefault(section, {}), dict):
            if table.get(name) != value:
                changes[key] = value
            if value is None:
                table.pop(name, None)
            else:
                table[name] = value
    return changes


def _rewritten(content: bytes, changes: Mapping[str, Any], expected: dict[str, Any]) -> bytes:
    text = content.decode()
    bom, text = (_BOM, text[1:]) if text.startswith(_BOM) else ("", text)
    windows = 0 < text.count("\r\n") == text.count("\n")
    document = tomlkit.parse(text.replace("\r\n", "\n") if windows else text)
    for key, value in changes.items():
        section, name = key.split(".")
        if section not in document:
            document[section] = tomlkit.table()
        _put(document[section], name, value)
    text = re.sub(f'(?m)^.*"{_REMOVED}"[ \t]*', "", tomlkit.dumps(document))
    # An empty file is taken to be one that an editor is still saving.
    text = text or "\n"
    with suppress(tomllib.TOMLDecodeError):
        if _filled(tomllib.loads(text)) == _filled(expected):
            return (bom + (text.replace("\n", "\r\n") if windows else text)).encode()
    raise TerretError(Kind.CONFLICT, f"{settings_path()} is laid out so that Terret cannot change it. Edit it by hand.")


def _put(table: Any, name: str, value: Any) -> None:
    """Changes lists and tables in place, so that the comments in them stay."""
    # A flag comes back as a plain bool from `get`, without its comment.
    old = table.item(name) if isinstance(table, Table) and name in table else table.get(name)
    if value is None and isinstance(old, Item) and not isinstance(old, Table) and old.trivia.comment:
        table[name] = _REMOVED
    elif value is None:
        del table[name]
    elif isinstance(value, dict):
        if not isinstance(old, dict):
            table[name] = tomlkit.inline_table()
        for key in [*(key for key in table[name] if key not in value), *value]:
            if table[name].get(key) != value.get(key):
                _put(table[name], key, value.get(key))
    elif isinstance(value, list) and isinstance(old, Array):
        wanted = set(value)
        for place in reversed([place for place, item in enumerate(old) if item not in wanted]):
            del old[place]
        for place, item in enumerate(value):
            if place == len(old) or old[place] != item:
                old.insert(place, item)
        del old[len(value) :]
    else:
        table[name] = value


def _filled(tables: dict[str, Any]) -> dict[str, Any]:
    return {name: table for name, table in tables.items() if table != {}}


def _replace(path: Path, before: bytes, after: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".config-", delete=False) as file:
        try:
            file.write(after)
            file.flush()
            with suppress(FileNotFoundError):
                status = path.stat()
                os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
                with suppress(PermissionError):
                    os.fchown(file.fileno(), status.st_uid, status.st_gid)
            os.fsync(file.fileno())
            # An editor takes no lock.
            if read_settings_file() != before:
                raise _edited_meanwhile()
            os.replace(file.name, path)
        finally:
            Path(file.name).unlink(missing_ok=True)


def _edited_meanwhile() -> TerretError:
    return TerretError(
        Kind.CONFLICT, "The settings were edited meanwhile, so nothing was changed. Look them over, and save again."
    )
