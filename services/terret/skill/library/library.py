"""The skills that are stored, and who may use which."""

from dataclasses import dataclass

from terret.foundation.db import Pool
from terret.foundation.rpc import Handlers
from terret.v1.skill_parts_pb2 import SkillContent


@dataclass(frozen=True)
class Viewer:
    owner: str
    # Empty leaves out every workspace's skills.
    workspace_id: str = ""
    # Only a local-only viewer sees what came from local-only sessions.
    local_only: bool = False


@dataclass(frozen=True)
class Offered:
    skill_id: str
    digest: str
    name: str
    description: str
    scope: str
    pinned: bool


@dataclass(frozen=True)
class Shelf:
    """What one viewer may use: nothing disabled, shadowed, untrusted or removed. No two have one name."""

    # Sorted by name.
    by_name: dict[str, Offered]
    by_id: dict[str, Offered]


@dataclass(frozen=True)
class Library:
    pool: Pool

    def table(self) -> Handlers:
        return {}

    async def keep_up(self) -> None:
        """Runs for the life of the service."""

    async def shelf(self, viewer: Viewer) -> Shelf:
        """Checked against Postgres with one small query, and the same object until something changes."""
        return Shelf({}, {})

    async def content(self, skill_id: str, digest: str) -> SkillContent:
        return SkillContent()
