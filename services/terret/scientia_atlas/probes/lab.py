"""One probe's way to its model, through the router, and to the sandbox.

Calls have no fallback and no cache. They use the model's declared context and tool mode, whatever its traits have
changed. They count in usage and budgets, but not as traffic or on the scoreboard.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1.common_pb2 import Usage
from terret.v1.models_pb2 import GenerateRequest, Generation, Reply, Spender
from terret.v1.probes_pb2 import ProbeRun, RunProbeCodeRequest, RunProbeCodeResponse

# How long a part of Terret may be down before a task is left without a score.
_PATIENCE_SECONDS = 60
_WIDEST, _WIDEST_WHEN_SLOW = 16, 8
_QUICK_SECONDS, _SLOW_SECONDS = 1, 10


@dataclass(frozen=True)
class Gauge:
    """How the endpoint counts tokens."""

    characters_a_token: float = 4
    # What it adds to any prompt.
    overhead: float = 0
    # Its counts can be believed.
    counts: bool = False

    def characters(self, tokens: int) -> int:
        return round((tokens - self.overhead) * self.characters_a_token)


class Lab:
    def __init__(self, peers: Peers, caller: Caller, run: ProbeRun) -> None:
        self._peers, self._caller, self.run = peers, caller, run
        budget = run.options.budget_usd if run.options.HasField("budget_usd") else None
        # As a run's budget, the cap is held by the router's ledger, whatever becomes of this process.
        self._spender = Spender(run_id=run.probe_id, run_usd=budget)
        # The tasks to have under way. A slow local server would only queue them, until they time out.
        self.width = 2
        self.spent_usd = 0.0
        # The model has used up a reply on reasoning, so its replies get more room.
        self.reasons = False
        self.gauge: Gauge | None = None
        self.gauging = asyncio.Lock()
        self.sandbox_works = False
        self._coding = asyncio.Semaphore(2)

    async def generate(self, request: GenerateRequest, charge: Callable[[float], None]) -> Reply:
        """Generate calls the model that is named and no other, and neither a cache nor the overlay is in its way."""
        request.model, request.probe_id = self.run.subject.model, self.run.probe_id
        request.spender.CopyFrom(self._spender)
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while True:
            began = time.monotonic()
            try:
                return await self._stream(request, charge)
            except TerretError as error:
                if not error.kind.retryable or time.monotonic() > give_up:
                    raise
            finally:
                self._pace(time.monotonic() - began)
            await asyncio.sleep(0.5)

    async def run_code(self, request: RunProbeCodeRequest) -> RunProbeCodeResponse:
        async with self._coding:
            return await self._peers.call_once(request, RunProbeCodeResponse, self._caller, 45, wait_for_ready=True)

    async def _stream(self, request: GenerateRequest, charge: Callable[[float], None]) -> Reply:
        async with aclosing(self._peers.stream(request, Generation, self._caller)) as parts:
            async for part in parts:
                usages: list[Usage] = [part.reply.usage, part.retry.usage, part.wasted]
                charge(usd := sum(usage.cost_usd for usage in usages))
                self.spent_usd += usd
                if part.HasField("reply"):
                    return part.reply
        raise TerretError(Kind.UNAVAILABLE, "The router ended a call without a reply.")

    def _pace(self, seconds: float) -> None:
        if seconds < _QUICK_SECONDS:
            self.width = min(self.width + 1, _WIDEST)
        elif seconds > _SLOW_SECONDS and self.run.estimate.local:
            self.width = max(self.width // 2, 1)
        elif self.width < _WIDEST_WHEN_SLOW:
            self.width += 1
