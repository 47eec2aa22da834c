"""The RPCs about trials."""

import hashlib
import math
from dataclasses import dataclass

from terret.foundation import live_settings
from terret.foundation.db import as_text, page_size, take_lock
from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.shares import read_only
from terret.skill.library import document
from terret.skill.trials import store
from terret.skill.trials.store import MAX_SOURCE_RUNS, Order
from terret.skill.trials.trials import Trials
from terret.v1 import trials_pb2 as pb
from terret.v1.runs_pb2 import GetRunRequest, Run

MAX_UNFINISHED = 20
MAX_KEY_CHARACTERS = 255


@dataclass(frozen=True)
class TrialHandlers:
    trials: Trials

    def table(self) -> Handlers:
        return {
            pb.StartTrialRequest: self.start,
            pb.GetTrialRequest: self.get,
            pb.ListTrialsRequest: self.list_trials,
            pb.CancelTrialRequest: self.cancel,
        }

    async def start(self, request: pb.StartTrialRequest, caller: Caller) -> pb.Trial:
        order, key = await self._order(request, caller), as_text(request.idempotency_key) or None
        digest = hashlib.sha256(request.SerializeToString()).digest()
        async with self.trials.pool.acquire() as connection, connection.transaction():
            await take_lock(connection, "trials", caller.owner)
            earlier = await connection.fetchrow("SELECT * FROM trials WHERE owner = $1 AND key = $2", caller.owner, key)
            unfinished = "SELECT count(*) FROM trials WHERE owner = $1 AND finished_at IS NULL"
            if earlier and earlier["digest"] != digest:
                raise TerretError(Kind.CONFLICT, f"This idempotency key was used for another trial ({earlier['id']}).")
            if not earlier and await connection.fetchval(unfinished, caller.owner) >= MAX_UNFINISHED:
                message = f"You have {MAX_UNFINISHED} unfinished trials. Wait, or cancel one."
                raise TerretError(Kind.RATE_LIMITED, message, BUSY_SECONDS)
            trial_id = earlier["id"] if earlier else await store.add(connection, order, key, digest)
        self.trials.wake.set()
        return await store.get(self.trials.pool, caller.owner, trial_id)

    async def _order(self, request: pb.StartTrialRequest, caller: Caller) -> Order:
        if not 1 <= len(request.run_ids) <= MAX_SOURCE_RUNS:
            raise TerretError(Kind.INVALID, f"A trial takes 1 to {MAX_SOURCE_RUNS} runs. See `terret runs list`.")
        if not 0 <= request.budget_usd < math.inf:
            raise TerretError(Kind.INVALID, "budget_usd must be an amount of 0 or more.")
        if len(request.idempotency_key) > MAX_KEY_CHARACTERS:
            raise TerretError(Kind.INVALID, f"An idempotency key is at most {MAX_KEY_CHARACTERS} characters.")
        try:
            skill = document.parse(request.text.encode(), folder="draft")
        except TerretError as error:
            raise TerretError(error.kind, f"This SKILL.md cannot be tried. {error.message}") from None
        if not skill.body.strip():
            raise TerretError(Kind.INVALID, "This SKILL.md cannot be tried. It has no instructions.")
        runs = [await self.trials.peers.call(GetRunRequest(run_id=run_id), Run, caller) for run_id in request.run_ids]
        if owner := next((run.shared_by for run in runs if run.shared_by), ""):
            raise read_only(owner, "run")
        given = request.HasField("budget_usd")
        budget_usd = request.budget_usd if given else live_settings.current().skills.mining_daily_usd
        return Order(caller.owner, any(run.local_only for run in runs), skill.content(), request.run_ids, budget_usd)

    async def get(self, request: pb.GetTrialRequest, caller: Caller) -> pb.Trial:
        return await store.get(self.trials.pool, caller.owner, request.trial_id, caller.agent)

    async def list_trials(self, request: pb.ListTrialsRequest, caller: Caller) -> pb.ListTrialsResponse:
        size = page_size(request.limit)
        found = await store.page(self.trials.pool, caller.owner, request, size + 1, caller.agent)
        cursor = cursor_after(found, size, lambda last: last.trial_id)
        return pb.ListTrialsResponse(trials=found[:size], next_cursor=cursor)

    async def cancel(self, request: pb.CancelTrialRequest, caller: Caller) -> pb.Trial:
        query = "UPDATE trials SET stopped = true WHERE id = $1 AND owner = $2 AND finished_at IS NULL"
        await self.trials.pool.execute(query, as_text(request.trial_id), caller.owner)
        self.trials.wake.set()
        return await store.get(self.trials.pool, caller.owner, request.trial_id)
