"""Where Terret keeps things."""

import os
from pathlib import Path


def home() -> Path:
    """Settings and data."""
    return Path(os.environ.get("TERRET_HOME") or "~/.terret").expanduser().absolute()


def cache() -> Path:
    """Downloaded programs and models, shared between homes."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "terret")
    return Path(os.environ.get("TERRET_CACHE") or default).expanduser().absolute()
