"""A workspace, as one run sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workspace:
    root: Path
    # The allow-listed variables of the shell that started the run.
    environment: Mapping[str, str]
    local_only: bool
