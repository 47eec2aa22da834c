"""Each model's expected quality on a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.rpc import Handlers, Peers
from terret.router.catalog import Catalog


@dataclass(frozen=True)
class Estimates:
    """In the order of the models that were asked about."""

    quality: NDArray[np.float64]
    # How many outcomes each rests on, after decay.
    evidence: NDArray[np.float64]
    # For the user, where estimates are poorer than they should be.
    problem: str = ""


@dataclass(frozen=True)
class Learner:
    pool: Pool
    catalog: Catalog

    def table(self) -> Handlers:
        return {}

    async def estimate(
        self, owner: str, prompt: str, category: str, models: Sequence[str], priors: NDArray[np.float64]
    ) -> Estimates:
        return Estimates(priors, np.zeros(len(models)))

    async def keep_up(self, bus: Bus, peers: Peers) -> None:
        """Runs for the life of the router."""
