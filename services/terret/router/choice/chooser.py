"""The one place where a model is chosen."""

from dataclasses import dataclass

from terret.foundation.db import Pool
from terret.foundation.rpc import Caller, Handlers
from terret.router.budgets import Budgets
from terret.router.catalog import Catalog
from terret.router.learning.learner import Learner
from terret.router.ledger import Ledger
from terret.v1.models_pb2 import ChooseModelRequest, Route


@dataclass(frozen=True)
class Chooser:
    pool: Pool
    catalog: Catalog
    budgets: Budgets
    ledger: Ledger
    learner: Learner

    def table(self) -> Handlers:
        return {ChooseModelRequest: self.choose}

    async def choose(self, request: ChooseModelRequest, caller: Caller) -> Route:
        return await self.catalog.choose(request.model, request.previous.model, request.local_only)

    async def keep_up(self) -> None:
        """Runs for the life of the router."""
