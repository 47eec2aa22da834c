"""Spend as a file: a row for each day, user and model."""

from dataclasses import dataclass
from typing import Any

from terret.foundation import exports
from terret.foundation.db import Pool, as_text
from terret.foundation.rpc import Caller, Handlers
from terret.router.ledger import Ledger
from terret.router.usage_filters import DAY, day_of, midnight, named_user, period
from terret.v1.exports_pb2 import ExportPiece
from terret.v1.usage_pb2 import ExportServerUsageRequest, ExportUsageRequest

_COLUMNS = (
    *("day", "user", "provider", "model", "calls", "input_tokens", "cached_tokens", "output_tokens"),
    *("cost_usd", "estimated", "unpriced"),
)
_ROWS_A_PIECE = 5000
# So that a piece takes about as long however many years are asked for.
_DAYS_A_PIECE = 7


@dataclass(frozen=True)
class Exports:
    pool: Pool
    ledger: Ledger

    def table(self) -> Handlers:
        return {ExportUsageRequest: self.own, ExportServerUsageRequest: self.everyones}

    async def own(self, request: ExportUsageRequest, caller: Caller) -> ExportPiece:
        return await self._piece(request, caller.owner)

    async def everyones(self, request: ExportServerUsageRequest, _caller: Caller) -> ExportPiece:
        return await self._piece(request, named_user(request))

    async def _piece(self, request: ExportUsageRequest | ExportServerUsageRequest, owner: str | None) -> ExportPiece:
        """A cursor is the day to go on with, and the user and model of that day's last row so far."""
        first, last = period(request, default_days=None)
        day, user, model, *_ = *as_text(request.cursor).split(" ", 2), "", ""
        first = max(first, day_of(day, "The start of a cursor")) if day else first
        await self.ledger.flush()
        within = f"started_at >= $1 AND started_at < $2 AND {'$3::text IS NULL' if owner is None else 'owner = $3'}"
        end = midnight(last + DAY)
        earliest = await self.pool.fetchval(
            f"SELECT min(started_at) FROM calls WHERE {within}", midnight(first), end, owner
        )
        rows: list[Any] = []
        cursor = ""
        if earliest:
            stop = min(end, midnight(earliest.date() + DAY * _DAYS_A_PIECE))
            rows = await self.pool.fetch(
                f"""
                SELECT day::text, owner AS "user", min(provider) AS provider, model,
                       sum(coalesce(merged, 1))::bigint AS calls,
                       sum(input_tokens)::bigint AS input_tokens, sum(cached_tokens)::bigint AS cached_tokens,
                       sum(output_tokens)::bigint AS output_tokens,
                       coalesce(sum(cost_usd::numeric), 0)::float8 AS cost_usd,
                       bool_or(estimated) AS estimated, bool_or(cost_usd IS NULL) AS unpriced
                FROM (SELECT (started_at AT TIME ZONE 'UTC')::date AS day, * FROM calls WHERE {within}) AS chosen
                WHERE (day, owner, model) > ($4, $5, $6)
                GROUP BY chosen.day, owner, model ORDER BY chosen.day, owner, model LIMIT $7
                """,
                *(earliest, stop, owner, first, user, model, _ROWS_A_PIECE),
            )
            if len(rows) == _ROWS_A_PIECE:
                cursor = "{day} {user} {model}".format_map(rows[-1])
            elif stop < end:
                cursor = str(stop.date())
        text = exports.lines(request.format, _COLUMNS, rows, first=not request.cursor)
        return ExportPiece(text=text, next_cursor=cursor)
