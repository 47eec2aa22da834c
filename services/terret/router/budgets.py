"""What calls may cost."""

from dataclasses import dataclass

from terret.foundation import live_settings
from terret.foundation.db import Pool
from terret.foundation.rpc import Handlers
from terret.router.entries import Entry
from terret.router.ledger import Ledger
from terret.v1.models_pb2 import Spender


@dataclass(frozen=True)
class Headroom:
    """What was left of each budget when a choice began."""

    # Without it, `refusal` never refuses.
    limited: bool

    def refusal(self, entry: Entry, input_tokens: int) -> str:
        """Why a call to this model would be refused now, or nothing. It is asked for every model, so it is cheap."""
        return ""


@dataclass(frozen=True)
class Budgets:
    pool: Pool
    ledger: Ledger

    def table(self) -> Handlers:
        return {}

    async def headroom(self, owner: str, spender: Spender) -> Headroom:
        return Headroom(False)

    async def exploration_left(self) -> float:
        """The USD that exploring calls may still cost today."""
        return live_settings.current().routing.exploration_daily_usd

    async def keep_up(self) -> None:
        """Runs for the life of the router."""
