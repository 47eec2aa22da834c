"""The settings after a restore: the backup's, except for the tables that the new home's config.toml has."""

from collections.abc import Callable
from typing import Any

import tomlkit

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.private import write_private
from terret.foundation.settings import check_settings, read_settings_file, read_tables, settings_path
from terret.launcher.progress import say


class RestoredSettings:
    def __init__(self, saved: bytes, moved: Callable[[str], str]) -> None:
        self._own, self._saved = read_tables(read_settings_file()), saved.decode("utf-8-sig", errors="replace")
        try:
            self._document = tomlkit.parse(self._saved)
        except ValueError:
            # Services run on through a wrong edit, so a backup can hold one.
            if not self._own:
                raise TerretError(
                    Kind.INVALID,
                    f"The backup's settings are not valid TOML. `tar -xzOf FILE config.toml` prints them: "
                    f"save them, corrected, as {settings_path()}, and restore again.",
                ) from None
            self._document = tomlkit.document()
        _follow(self._document, moved)
        theirs = self._document.unwrap()
        self._overruled = [name for name, table in self._own.items() if theirs.get(name, table) != table]
        self._document.update({name: table for name, table in self._own.items() if theirs.get(name) != table})

    @property
    def postgres_url(self) -> str:
        servers = self._document.unwrap().get("servers", {})
        return check_settings({"servers": servers}, "Wrong settings:").servers.postgres_url or ""

    def save(self) -> None:
        path, beside = settings_path().resolve(), paths.home() / "config.from-backup.toml"
        problem = self._overruled and f"{path} keeps its own [{'], ['.join(self._overruled)}]"
        if self._document.unwrap() != self._own:
            try:
                write_private(path, self._document.as_string())
            except OSError as error:
                # As where it is mounted from a ConfigMap.
                problem = f"{path} cannot be replaced ({error.strerror})"
        if problem:
            write_private(beside, self._saved)
            say(f"{problem}. The backup's settings are in {beside}.")


def _follow(node: Any, moved: Callable[[str], str]) -> None:
    """A local-only folder under the old home is still local-only under the new."""
    for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
        if isinstance(value, dict | list):
            _follow(value, moved)
        elif isinstance(value, str) and moved(value) != value:
            node[key] = moved(value)
