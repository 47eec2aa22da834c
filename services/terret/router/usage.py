"""The RPCs that report spend."""

from dataclasses import dataclass
from datetime import date

from terret.foundation import live_settings
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.router import limits
from terret.router.ledger import Ledger
from terret.router.usage_filters import DAY, midnight, named_user, period
from terret.v1 import usage_pb2 as pb

_GROUPS = {
    pb.GROUPING_MODEL: "model",
    pb.GROUPING_PROVIDER: "provider",
    pb.GROUPING_DAY: "to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD')",
    pb.GROUPING_RUN: "run_id",
    pb.GROUPING_USER: "owner",
}


@dataclass(frozen=True)
class Reports:
    pool: Pool
    ledger: Ledger

    async def own(self, request: pb.GetUsageRequest, caller: Caller) -> pb.UsageReport:
        """Of other users it shows only the totals of the budgets that all share."""
        return await self._report(request, caller.owner)

    async def everyones(self, request: pb.GetServerUsageRequest, _caller: Caller) -> pb.UsageReport:
        return await self._report(request, named_user(request))

    async def _report(
        self, request: pb.GetUsageRequest | pb.GetServerUsageRequest, owner: str | None
    ) -> pb.UsageReport:
        by, limit = request.by or pb.GROUPING_MODEL, page_size(request.limit)
        if by not in _GROUPS:
            raise TerretError(Kind.INVALID, "by must be one of: model, provider, day, run, user.")
        today = limits.now().date()
        first_day, last_day = period(request, default_days=1)
        await self.ledger.flush()
        total, *rows = await self.pool.fetch(
            f"""SELECT name, sum(coalesce(merged, 1))::bigint AS calls, sum(input_tokens)::bigint AS input_tokens,
                       sum(output_tokens)::bigint AS output_tokens, sum(cached_tokens)::bigint AS cached_tokens,
                       sum(cost_usd::numeric)::float8 AS cost_usd, bool_or(estimated) AS estimated,
                       bool_or(cost_usd IS NULL) AS unpriced, count(*) OVER () - 1 AS groups
                FROM (SELECT {_GROUPS[by]} AS name, * FROM calls
                      WHERE started_at >= $1 AND started_at < $3 {"" if owner is None else "AND owner = $4"}) AS chosen
                GROUP BY ROLLUP (name)
                ORDER BY grouping(name) DESC,
                         {"name DESC" if by == pb.GROUPING_DAY else "cost_usd DESC NULLS LAST, calls DESC, name"}
                LIMIT $2""",
            midnight(first_day),
            limit + 1,
            midnight(last_day + DAY),
            *([] if owner is None else [owner]),
        )
        overall, *spends = (
            pb.UsageRow(**{key: row[key] for key in pb.UsageRow.DESCRIPTOR.fields_by_name}) for row in (total, *rows)
        )
        return pb.UsageReport(
            budgets=await self._budgets(today, owner),
            run_usd=live_settings.current().budget.run_usd,
            first_day=str(first_day),
            last_day=str(last_day),
            by=by,
            rows=spends,
            more_rows=total["groups"] - len(rows),
            total=overall,
            settings_problem=live_settings.problem(),
        )

    async def _budgets(self, day: date, owner: str | None) -> list[pb.BudgetState]:
        settings = live_settings.current().budget
        users = await self._spenders(day) if owner is None else [owner]
        budgets = [
            limits.daily(pb.BUDGET_KIND_DAY, day, "", settings.daily_usd),
            *(limits.daily(pb.BUDGET_KIND_USER, day, user, settings.user_daily_usd) for user in users),
            *(limits.daily(pb.BUDGET_KIND_PROVIDER, day, *each) for each in settings.provider_daily_usd.items()),
            limits.exploration(day),
        ]
        return [
            pb.BudgetState(
                kind=each.budget.kind,
                name=each.budget.name,
                limit_usd=each.limit,
                spent_usd=each.spent,
                reserved_usd=each.reserved,
            )
            for each in await limits.read_standings(self.pool, [each for each in budgets if each.usd is not None])
        ]

    async def _spenders(self, day: date) -> list[str]:
        prefix = limits.daily(pb.BUDGET_KIND_USER, day, "", None).account
        query = "SELECT account FROM accounts WHERE account >= $1 AND account < $2 ORDER BY spent DESC"
        return [row[0].removeprefix(prefix) for row in await self.pool.fetch(query, prefix, f"{prefix}\U0010ffff")]
