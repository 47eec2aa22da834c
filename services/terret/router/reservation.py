"""Sets money aside for one attempt, before it is sent.

One round trip reserves the most that the attempt can cost, against all its budgets at once. A call that no budget holds
back never waits for Postgres. Input counts as a token for each byte that the provider has not yet counted, at the
dearest rate that can apply.

Output gets a cap: a quarter of what the tightest budget has free, which leaves room for other calls, but on a small
budget half of what is unspent, up to `AMPLE_TOKENS`. A call whose room others have reserved waits for them, in turn.

A call that is cancelled or breaks off is charged for its input and the output that had come. A live router renews its
reservations, so those of one that died lapse and are charged in full. Such a call counts against its run's budget and
in usage, but not in the run's own cost. A router that was only frozen corrects the charge later.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

import orjson

from terret.foundation import advice
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.router import limits
from terret.router.entries import Entry
from terret.router.ledger import RESERVATION_LIFE, UNWRITABLE, Call, Ledger
from terret.router.limits import Budget, Payer, Standing
from terret.v1.models_pb2 import GenerateRequest
from terret.v1.usage_pb2 import BUDGET_KIND_EXPLORATION

# Output tokens. A reply held to fewer than the first is not worth its input, and few replies need more than the second.
FEWEST_TOKENS = 256
AMPLE_TOKENS = 4096
# Where a model's own limit is unknown. Providers refuse a cap above it, and nearly all allow this much.
ASSUMED_MAX_OUTPUT = 8192
# OpenAI takes no lower one.
_LOWEST_CAP = 16
_POLL_SECONDS = 0.05

# The calls that wait on each account. Only the first in a line asks Postgres.
Lines = WeakValueDictionary[str, asyncio.Lock]


def is_free(entry: Entry) -> bool:
    return not entry.prices.most(1, 1) if entry.prices else entry.model.local


def fewest_tokens(entry: Entry, exploring: bool) -> int:
    """To try a model out must not cost the user the end of a reply."""
    return min(AMPLE_TOKENS if exploring else FEWEST_TOKENS, entry.model.max_output or ASSUMED_MAX_OUTPUT)


@dataclass(frozen=True)
class Permit:
    """Leave to send one attempt. Its call must then be settled, whatever happens."""

    call: Call
    # 0 where no budget applies.
    max_output: int = 0
    # The budget that made `max_output` lower than was wanted.
    capped_by: Standing | None = None
    standings: list[Standing] = field(default_factory=list)
    # The least that another call like it would have to reserve.
    least_usd: float = 0

    def warnings(self, cost_usd: float = 0) -> Iterator[str]:
        for standing in self.standings:
            if standing.budget.kind != BUDGET_KIND_EXPLORATION and (text := standing.warning(cost_usd, self.least_usd)):
                yield text


class Reserver:
    """Serves the attempts of one call."""

    def __init__(
        self, pool: Pool, ledger: Ledger, lines: Lines, owner: str, request: GenerateRequest, entry: Entry
    ) -> None:
        self._pool, self._ledger, self._lines = pool, ledger, lines
        self._request, self._entry = request, entry
        self._payer = Payer(owner, request.spender)
        # The account whose remainder other calls have reserved, while this one waits for them.
        self._crowded = ""

    async def reserve(self, input_tokens: int, patience: float | None = None) -> Permit | None:
        """Waits for calls under way that hold what this one needs. Gives None only when `patience` runs out."""
        call, budgets = self._begin()
        if not budgets:
            return Permit(call)
        self._crowded = next((budget.account for budget in budgets if budget.account in self._lines), "")
        try:
            async with asyncio.timeout(patience) as waiting:
                permit = None if self._crowded else await self._try(input_tokens)
                while not permit:
                    permit = await self._wait_in_line(self._crowded, input_tokens)
                return permit
        except UNWRITABLE:
            if waiting.expired() and self._crowded:
                return None
            raise TerretError(
                Kind.UNAVAILABLE,
                f"A budget applies, and its ledger cannot be reached. Try again, or run {advice.status()}.",
            ) from None

    async def _wait_in_line(self, account: str, input_tokens: int) -> Permit | None:
        """Gives None where another account has come to hold the call up."""
        async with self._lines.setdefault(account, asyncio.Lock()):
            while not (permit := await self._try(input_tokens)) and self._crowded == account:  # noqa: ASYNC110
                # Another router may settle what is in the way.
                await asyncio.sleep(_POLL_SECONDS)
            return permit

    def _begin(self) -> tuple[Call, list[Budget]]:
        """Gives the budgets that hold the call back. A call belongs to the day on which it starts."""
        request, model, now = self._request, self._entry.model, limits.now()
        budgets = self._payer.budgets(now.date(), [model.provider], request.exploring)
        call = Call(
            id=new_id("call"),
            owner=self._payer.owner,
            local_only=request.local_only,
            run_id=as_text(request.spender.run_id),
            session_id=as_text(request.session_id),
            model=as_text(model.name),
            provider=model.provider,
            category=as_text(request.category),
            exploring=request.exploring,
            started_at=now,
            accounts=[budget.account for budget in budgets],
        )
        return call, [] if is_free(self._entry) else [budget for budget in budgets if budget.usd is not None]

    async def _try(self, input_tokens: int) -> Permit | None:
        request, model, prices = self._request, self._entry.model, self._entry.prices
        call, budgets = self._begin()
        if not budgets:
            return Permit(call)
        if not prices:
            raise TerretError(Kind.FORBIDDEN, limits.needs_price(model.name))
        asked = max(request.options.max_output, 0)
        assumed = self._entry.endpoint.profile_for(self._entry.id).usual_output or ASSUMED_MAX_OUTPUT
        wanted = max(min(filter(None, (asked, model.max_output)), default=assumed), _LOWEST_CAP)
        fewest = min(wanted, fewest_tokens(self._entry, request.exploring))
        input_usd = prices.most(input_tokens, 0)
        token_usd = (prices.most(input_tokens, wanted) - input_usd) / wanted
        least_usd = input_usd + fewest * token_usd

        await self._ledger.flush_charges()
        orphan = replace(call, outcome="orphaned", input_tokens=input_tokens, estimated=True)
        try:
            rows = await self._pool.fetch(
                "SELECT * FROM reserve($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
                orjson.dumps(orphan).decode(),
                [budget.account for budget in budgets],
                [budget.usd for budget in budgets],
                request.spender.resumes,
                *(input_usd, token_usd, fewest, AMPLE_TOKENS, wanted, RESERVATION_LIFE),
            )
        except BaseException:
            # It may have been made although no answer came.
            self._ledger.keep_reserved(call)
            self._ledger.settle(call)
            raise

        found = [(Standing(budget, *row[:3]), row) for budget, row in zip(budgets, rows, strict=True)]
        tightest, _ = min(found, key=lambda each: each[1]["beside"])
        if cap := rows[0]["cap"]:
            self._ledger.keep_reserved(call)
            return Permit(call, cap, tightest if cap < wanted else None, [each for each, _ in found], least_usd)
        for standing, row in found:
            if row["alone"] < fewest:
                raise await self._payer.stop(self._pool, standing, model.name, least_usd, request.exploring)
        self._crowded = tightest.budget.account
        return None
