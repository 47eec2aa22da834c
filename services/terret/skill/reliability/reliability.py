"""How well each skill has worked."""

from collections.abc import Sequence
from dataclasses import dataclass

from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.rpc import Handlers, Peers
from terret.skill.library.library import Library, Offered, Viewer


@dataclass(frozen=True)
class Reliability:
    pool: Pool
    bus: Bus
    peers: Peers
    library: Library

    def table(self) -> Handlers:
        return {}

    async def keep_up(self) -> None:
        """Runs for the life of the service."""

    async def factors(self, viewer: Viewer, model: str, skills: Sequence[Offered]) -> list[float]:
        """What to multiply each one's relevance by. It is 1 for a skill that has not been used."""
        return [1.0] * len(skills)
