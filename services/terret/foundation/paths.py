"""Where Terret keeps things."""

import os
from functools import lru_cache
from pathlib import Path

# In a user's home, or in a workspace.
SKILL_FOLDERS = (".agents/skills", ".claude/skills")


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


def workspace_root() -> Path:
    """Holds the workspaces that Terret makes. Its links are resolved, as those of every workspace's path are."""
    return Path(os.path.realpath(os.path.expanduser(os.environ.get("TERRET_WORKSPACE_ROOT") or home() / "workspaces")))


def skill_folders() -> list[str]:
    """Those of the user's own that are there."""
    given = os.environ.get("TERRET_SKILL_FOLDERS")
    named = [f"~/{name}" for name in SKILL_FOLDERS] if given is None else filter(None, given.split(os.pathsep))
    return [folder for name in named if os.path.isdir(folder := os.path.abspath(os.path.expanduser(name)))]
