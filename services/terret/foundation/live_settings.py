"""The settings as the file has them now, for those that apply without a restart."""

import os
from dataclasses import dataclass
from functools import lru_cache

from terret.foundation.errors import TerretError
from terret.foundation.settings import Settings, load_settings, settings_path
from terret.foundation.telemetry import log


@dataclass
class _Loaded:
    stamp: object = None
    settings: Settings | None = None
    problem: str = ""


_loaded = _Loaded()


@lru_cache(maxsize=1)
def _path(_home: str | None) -> str:
    return str(settings_path())


def current() -> Settings:
    """Costs one stat, and gives the same object until the file changes. A wrong edit keeps the last good settings."""
    path = _path(os.environ.get("TERRET_HOME"))
    try:
        status = os.stat(path)
        stamp: object = (path, status.st_ino, status.st_mtime_ns, status.st_size)
        # An editor removes or empties a file as it saves it, which must not lift a budget or a privacy rule.
        saving = not status.st_size
    except OSError:
        stamp, saving = path, True
    if _loaded.settings is None or (stamp != _loaded.stamp and not saving):
        try:
            _loaded.settings, _loaded.problem = load_settings(), ""
        except TerretError as error:
            if _loaded.settings is None:
                raise
            _loaded.problem = f"{error.message}\nThe earlier settings still apply."
            log.warning("settings not applied", error=error.message)
        _loaded.stamp = stamp
    return _loaded.settings


def problem() -> str:
    """Why the file's latest change was not applied, for the user."""
    current()
    return _loaded.problem
