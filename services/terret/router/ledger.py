"""The record of every request sent to a model. It is written behind the call, which never waits for it."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, NoReturn

from terret.foundation.db import OUTAGES, Pool, as_text
from terret.foundation.ids import new_id
from terret.foundation.telemetry import log
from terret.v1.common_pb2 import Usage
from terret.v1.models_pb2 import GenerateRequest

Outcome = Literal["ok", "printed_call", "failed", "cancelled"]

_BATCH_SECONDS = 0.1
_MAX_WAITING = 100_000


@dataclass(frozen=True)
class Tally:
    calls: int
    spent_usd: float
    printed_calls: int


class Ledger:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._waiting: list[tuple[object, ...]] = []
        self._wake = asyncio.Event()
        self._writing = asyncio.Lock()

    def record(
        self,
        owner: str,
        request: GenerateRequest,
        model: str,
        usage: Usage,
        seconds: float,
        outcome: Outcome,
        first: float | None,
    ) -> None:
        if len(self._waiting) >= _MAX_WAITING:
            log.error("call not recorded", model=model, run_id=request.spender.run_id, cost_usd=usage.cost_usd)
            return
        started_at = datetime.now(UTC) - timedelta(seconds=seconds)
        call = (new_id("call"), owner, request.local_only, as_text(request.spender.run_id), as_text(model), started_at)
        tokens = (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.estimated)
        self._waiting.append(
            (
                *call,
                round(seconds * 1000),
                outcome,
                *tokens,
                None if usage.unpriced else usage.cost_usd,
                model.partition("/")[0],
                as_text(request.session_id),
                as_text(request.category),
                request.exploring,
                first and round(first * 1000),
            )
        )
        self._wake.set()

    async def tallies(self, owner: str) -> dict[str, Tally]:
        await self.flush()
        rows = await self._pool.fetch(
            """SELECT model, count(*), coalesce(sum(cost_usd), 0), count(*) FILTER (WHERE outcome = 'printed_call')
               FROM calls WHERE owner = $1 GROUP BY model""",
            owner,
        )
        return {model: Tally(*figures) for model, *figures in rows}

    async def spent_today(self) -> float:
        """By every owner, since midnight UTC."""
        await self.flush()
        spent: float = await self._pool.fetchval(
            "SELECT coalesce(sum(cost_usd), 0) FROM calls WHERE started_at >= date_trunc('day', now(), 'UTC')"
        )
        return spent

    async def flush(self) -> None:
        async with self._writing:
            if batch := self._waiting[:]:
                # A batch whose commit went unconfirmed is sent again.
                await self._pool.executemany(
                    """INSERT INTO calls VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13,
                       $14, $15, $16, $17, $18)
                       ON CONFLICT DO NOTHING""",
                    batch,
                )
                del self._waiting[: len(batch)]

    async def keep_writing(self) -> NoReturn:
        while True:
            await self._wake.wait()
            await asyncio.sleep(_BATCH_SECONDS)
            self._wake.clear()
            try:
                await self.flush()
            except (*OUTAGES, OSError) as error:
                log.warning("calls wait to be recorded", calls=len(self._waiting), error=repr(error))
                self._wake.set()
                await asyncio.sleep(1)
