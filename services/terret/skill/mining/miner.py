"""Grows candidates from finished runs."""

from dataclasses import dataclass

from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.rpc import Handlers, Peers
from terret.skill.library.library import Library
from terret.skill.mining.handlers import Candidates
from terret.skill.promotion.promoter import Promoter
from terret.skill.retrieval.finder import Finder
from terret.skill.trials.trials import Trials


@dataclass(frozen=True)
class Miner:
    pool: Pool
    bus: Bus
    peers: Peers
    library: Library
    finder: Finder
    trials: Trials
    promoter: Promoter

    def table(self) -> Handlers:
        return Candidates(self.pool).table()

    async def keep_up(self) -> None:
        """Runs for the life of the service."""
