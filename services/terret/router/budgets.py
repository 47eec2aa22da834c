"""What is left of the budgets, for those who choose a model and those who call one."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from terret.foundation import live_settings
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Handlers
from terret.router import ledger, limits
from terret.router.entries import Entry
from terret.router.ledger import Ledger
from terret.router.limits import Payer, Standing
from terret.router.reservation import Lines, Reserver, fewest_tokens
from terret.router.usage import Reports
from terret.router.usage_export import Exports
from terret.v1.models_pb2 import GenerateRequest, Spender
from terret.v1.usage_pb2 import BUDGET_KIND_PROVIDER, GetServerUsageRequest, GetUsageRequest

# A reservation covers a token for each byte of the request, and a token is about this many.
_BYTES_PER_TOKEN = 4


def least_cost(entry: Entry, input_tokens: int, exploring: bool = False) -> float:
    """What must be left of a budget for it to let through a call of about this size."""
    if not entry.prices:
        return 0 if entry.model.local else float("inf")
    return entry.prices.most(input_tokens * _BYTES_PER_TOKEN, fewest_tokens(entry, exploring))


class Headroom:
    """What was unspent of each budget when a choice began. Reservations do not count, since a call waits for them."""

    def __init__(self, pool: Pool, payer: Payer, standings: list[Standing]) -> None:
        self._pool, self._payer = pool, payer
        # Without it, `refusal` never refuses.
        self.limited = bool(standings)
        providers = [each.budget.name for each in standings if each.budget.kind == BUDGET_KIND_PROVIDER]
        # What is left of each budget that covers a provider, and the refusal. "" is every other provider.
        self._covering = {
            provider: [
                (each.left, f"Too little is left of {each.title}: {limits.dollars(each.spent)} is spent.", each)
                for each in standings
                if each.budget.kind != BUDGET_KIND_PROVIDER or each.budget.name == provider
            ]
            for provider in ("", *providers)
        }

    def refusal(self, entry: Entry, input_tokens: int) -> str:
        """Why a call to this model would be refused now, or nothing. It is asked for every model, so it is cheap."""
        if covering := self._covering.get(entry.model.provider) or self._covering[""]:
            if not entry.prices:
                return "" if entry.model.local else "A budget applies, and its price is not known."
            if needed := least_cost(entry, input_tokens):
                for left, refusal, _ in covering:
                    if needed > left:
                        return refusal
        return ""

    async def stop(self, entry: Entry, input_tokens: int) -> TerretError:
        """The error to raise where `refusal` has left no model but this one, which it refused."""
        if not entry.prices:
            return TerretError(Kind.FORBIDDEN, limits.needs_price(entry.model.name))
        needed = least_cost(entry, input_tokens)
        covering = self._covering.get(entry.model.provider) or self._covering[""]
        tightest = min((standing for _, _, standing in covering), key=lambda standing: standing.left)
        reached = next((standing for left, _, standing in covering if needed > left), tightest)
        return await self._payer.stop(self._pool, reached, entry.model.name, needed)


@dataclass(frozen=True)
class Budgets:
    pool: Pool
    ledger: Ledger
    _lines: Lines = field(default_factory=Lines)

    def table(self) -> Handlers:
        reports = Reports(self.pool, self.ledger)
        exports = Exports(self.pool, self.ledger).table()
        return {GetUsageRequest: reports.own, GetServerUsageRequest: reports.everyones, **exports}

    async def headroom(self, owner: str, spender: Spender) -> Headroom:
        payer, standings = Payer(owner, spender), []
        settings = live_settings.current().budget
        if settings.model_fields_set or spender.HasField("run_usd"):
            providers = list(settings.provider_daily_usd)
            budgets = [budget for budget in payer.budgets(limits.now().date(), providers) if budget.usd is not None]
            await self.ledger.flush_charges()
            standings = await limits.read_standings(self.pool, budgets, spender.resumes)
        return Headroom(self.pool, payer, standings)

    async def exploration_left(self) -> float:
        """The USD that exploring calls may still reserve today. It is not worth a wait, so reservations count."""
        await self.ledger.flush_charges()
        [standing] = await limits.read_standings(self.pool, [limits.exploration(limits.now().date())])
        return max(standing.left - standing.reserved, 0)

    def reserver(self, owner: str, request: GenerateRequest, entry: Entry) -> Reserver:
        return Reserver(self.pool, self.ledger, self._lines, owner, request, entry)

    async def keep_up(self) -> NoReturn:
        while True:
            await asyncio.sleep(ledger.RESERVATION_LIFE.total_seconds() / 4)
            with suppress(*ledger.UNWRITABLE):
                await self.ledger.tend_reservations()
