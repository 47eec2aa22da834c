"""A person's decision on a candidate."""

from dataclasses import dataclass

from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.rpc import Handlers, Peers
from terret.skill.library.library import Library


@dataclass(frozen=True)
class Promoter:
    pool: Pool
    bus: Bus
    peers: Peers
    library: Library

    def table(self) -> Handlers:
        return {}

    async def keep_up(self) -> None:
        """Runs for the life of the service."""
