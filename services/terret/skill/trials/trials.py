"""Tries a draft on the tasks that it came from."""

from dataclasses import dataclass

from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.rpc import Handlers, Peers


@dataclass(frozen=True)
class Trials:
    pool: Pool
    bus: Bus
    peers: Peers

    def table(self) -> Handlers:
        return {}

    async def keep_up(self) -> None:
        """Runs for the life of the service."""
