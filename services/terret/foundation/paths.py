"""Where Terret keeps things."""

import os
from functools import lru_cache
from pathlib import Path


def home() -> Path:
    """Settings and data."""
    return _absolute(os.environ.get("TERRET_HOME") or "~/.terret", os.environ.get("HOME"))


@lru_cache(maxsize=1)
def _absolute(path: str, _users_home: str | None) -> Path:
    return Path(path).expanduser().absolute()


def cache() -> Path:
    """Downloaded programs and models, shared between homes."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "terret")
    return Path(os.environ.get("TERRET_CACHE") or default).expanduser().absolute()
