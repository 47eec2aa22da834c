"""Takes a candidate through its draft and its trial. Each stage is stored before it is paid for, and again after."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from terret.foundation import live_settings
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.peers import Peers
from terret.foundation.redaction import without_secrets
from terret.foundation.rpc import Caller
from terret.skill.library import document
from terret.skill.library.document import Document
from terret.skill.library.library import Entry, Library, Viewer
from terret.skill.mining import duplicates, spending, store
from terret.skill.mining.drafting import SOURCE_RUNS, Brief
from terret.skill.mining.logs import read_log
from terret.skill.mining.store import AT_REST, Candidate, Stage
from terret.skill.retrieval.finder import Finder
from terret.skill.trials import store as trial_store
from terret.skill.trials.store import Order
from terret.skill.trials.trials import Trials
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH
from terret.v1.events_pb2 import RUN_STATUS_WAITING
from terret.v1.facts_pb2 import CheckPlacesRequest, CheckPlacesResponse
from terret.v1.models_pb2 import CompleteRequest, GenerateRequest, Generation, Reply, Spender
from terret.v1.runs_pb2 import ListRunsRequest, ListRunsResponse
from terret.v1.trials_pb2 import TRIAL_VERDICT_COULD_NOT_BE_TRIED, TRIAL_VERDICT_HARMS, Trial

MAX_ATTEMPTS = 3
_TRIAL_RUNS = 12
_BAD_DRAFT = "The model's draft could not be used: "
_WAITS = "It waits for tomorrow, since today's share of drafts and trials is used up (skills.mining_daily_usd)."


class Superseded(Exception):
    """Another replica has the owner's lease, or the candidate has gone or moved on."""


def _soon(**delay: float) -> datetime:
    return datetime.now(UTC) + timedelta(**delay)


@dataclass(frozen=True)
class Developer:
    """Works on one candidate, under a lease that names it as its owner's `worker`."""

    pool: Pool
    peers: Peers
    library: Library
    finder: Finder
    trials: Trials
    worker: str
    candidate: Candidate

    async def advance(self) -> None:
        """By one stage."""
        candidate = self.candidate
        if candidate.on_trial:
            await self._conclude()
        elif candidate.decided or candidate.stage not in (Stage.FOUND, Stage.DRAFTED):
            await self._set(**AT_REST)
        elif candidate.attempts >= MAX_ATTEMPTS:
            note = candidate.note or "The work was cut off each time."
            await self._set(**AT_REST, note=f"{note} It was given up after {MAX_ATTEMPTS} attempts.")
        elif not candidate.asked_at and await self._owner_is_busy():
            await self._set(due_at=_soon(seconds=max(live_settings.current().skills.quiet_seconds, 1)))
        else:
            drafting = candidate.stage is Stage.FOUND
            allowance = await spending.allowance(self.pool, candidate, "draft" if drafting else "trial")
            if allowance is None:
                await self._set(due_at=spending.tomorrow(), note=_WAITS)
            else:
                await (self._draft if drafting else self._try)(allowance)

    async def _owner_is_busy(self) -> bool:
        page = await self.peers.call(ListRunsRequest(unfinished=True), ListRunsResponse, Caller(self.candidate.owner))
        return any(run.status != RUN_STATUS_WAITING for run in page.runs)

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[tuple[Connection, Candidate]]:
        """Gives the candidate as it is now, since its owner may have asked for it or labelled it meanwhile."""
        was = self.candidate
        async with store.changing(self.pool, was.owner) as connection:
            worker = await connection.fetchval("SELECT worker FROM mining_owners WHERE owner = $1", was.owner)
            found = await store.select(
                connection,
                "id = $1 AND (stage, draft, trial_id) = ($2, $3, $4)",
                *(was.id, was.stage, was.draft, was.trial_id),
            )
            if worker != self.worker or not found:
                raise Superseded
            yield connection, found[0]

    async def _set(self, **columns: Any) -> None:
        async with self._changing() as (connection, now):
            # A request that came meanwhile is served next, and must not be put off or forgotten.
            if now.asked_at == self.candidate.asked_at:
                await store.update(connection, now.id, **columns)

    async def _draft(self, allowance: float) -> None:
        candidate = self.candidate
        runs = (await store.supporting_runs(self.pool, candidate.id))[:SOURCE_RUNS]
        logs = {run["run_id"]: await read_log(self.peers, candidate.owner, run["run_id"]) for run in runs}
        if len(logs := {run_id: log for run_id, log in logs.items() if log.calls}) < 2:
            await self._set(**AT_REST, note="Too few of its runs are left to write from.")
            return
        entry = await self.library.vetted(candidate.owner, candidate.skill_id)
        base = await self._read(entry) if entry else None
        brief = await asyncio.to_thread(Brief, candidate.steps, list(logs.values()), base)
        call = await asyncio.to_thread(brief.request, candidate.note if candidate.note.startswith(_BAD_DRAFT) else "")
        places = [run["workspace_id"] for run in runs] + ([entry.workspace_id] if entry else [])
        place = await self.peers.call(
            CheckPlacesRequest(workspace_ids=places), CheckPlacesResponse, Caller(candidate.owner)
        )
        spend_id = new_id("draft")
        async with self._changing() as (connection, now):
            if now.decided:
                return
            call.local_only = any(each and each.local_only for each in (now, entry, place, *logs.values()))
            await store.update(connection, now.id, attempts=now.attempts + 1, local_only=call.local_only)
            await spending.begin(connection, replace(candidate, local_only=call.local_only), "draft", spend_id, 0)
        call.model = candidate.asked_model
        call.spender.CopyFrom(Spender(run_id=spend_id, run_usd=allowance))
        try:
            reply = await self._complete(call)
        except TerretError as error:
            await self._set(**self._after_failure(error, allowance))
            return
        try:
            if reply.stop_reason in (STOP_REASON_LENGTH, STOP_REASON_FILTERED):
                raise TerretError(Kind.INVALID, "It was cut off before its end.")
            draft = await asyncio.to_thread(brief.read, reply.message.text)
        except TerretError as error:
            await self._set(note=_BAD_DRAFT + as_text(without_secrets(error.message))[:300])
            return
        viewer = Viewer(candidate.owner, runs[0]["workspace_id"], call.local_only)
        # Whoever asks again for one that is covered wants it all the same.
        wanted = candidate.skill_id or candidate.same_as
        cover = {} if wanted else await duplicates.cover(self.pool, self.library, self.finder, viewer, candidate, draft)
        await self._keep_draft(draft, list(logs), cover or {"skill_id": candidate.skill_id if base else ""})

    async def _read(self, entry: Entry) -> Document:
        return document.parse((await self.library.files(entry.skill_id, entry.digest))[0].data, entry.name)

    async def _complete(self, call: GenerateRequest) -> Reply:
        spend_id, spent, reply = call.spender.run_id, 0.0, None
        stream = self.peers.stream(CompleteRequest(call=call), Generation, Caller(self.candidate.owner))
        try:
            async with aclosing(stream) as parts:
                async for part in parts:
                    spent += part.retry.usage.cost_usd + part.wasted.cost_usd + part.reply.usage.cost_usd
                    if part.HasField("route"):
                        # If this process dies, the call counts as the most that it could have cost.
                        model = part.route.model
                        most = (
                            call.ByteSize() * model.input_price + call.options.max_output * model.output_price
                        ) / 1e6
                        await spending.revise(self.pool, spend_id, min(spent + most, call.spender.run_usd), False)
                    elif part.HasField("reply"):
                        reply = part.reply
        except TerretError as error:
            if error.kind is not Kind.UNAVAILABLE:
                await spending.revise(self.pool, spend_id, spent, True)
            raise
        await spending.revise(self.pool, spend_id, spent, True)
        assert reply
        if reply.cut_by_budget:
            raise TerretError(Kind.OVER_BUDGET, "A budget cut the reply off.")
        return reply

    def _after_failure(self, error: TerretError, allowance: float) -> dict[str, Any]:
        cause = as_text(error.message)
        if error.kind is Kind.OVER_BUDGET and "this run's budget" in cause:
            source = "The budget that it was asked with" if self.candidate.asked_at else "skills.mining_daily_usd"
            cause = f"{source} leaves ${allowance:.4f}, which is too little for it."
        note = f"No draft could be written. {cause}"
        if self.candidate.asked_at:
            return AT_REST | {"note": note}
        if error.kind is Kind.OVER_BUDGET:
            return {"note": note, "due_at": spending.tomorrow(), "attempts": self.candidate.attempts}
        return {"note": note, "due_at": _soon(minutes=10 * 6**self.candidate.attempts)}

    async def _keep_draft(self, draft: Document, run_ids: list[str], links: dict[str, Any]) -> None:
        columns: dict[str, Any] = {"name": draft.name, "description": draft.description, "draft": document.write(draft)}
        stage = AT_REST | {"stage": Stage.COVERED} if "note" in links else {"stage": Stage.DRAFTED, "attempts": 0}
        async with self._changing() as (connection, now):
            labels = await connection.fetch("SELECT local_only FROM mined_runs WHERE run_id = ANY ($1)", run_ids)
            if len(labels) < len(run_ids):
                # One of their sessions was deleted while the model wrote.
                return
            columns |= {"drafted_from": run_ids, "note": "", "same_as": None} | stage | links
            await store.update(connection, now.id, **columns)
            await store.offer(connection, now.id)
            if links.get("same_as"):
                await connection.execute("UPDATE mining_owners SET changes = changes + 1 WHERE owner = $1", now.owner)

    async def _try(self, allowance: float) -> None:
        read = document.parse(self.candidate.draft.encode())
        entry = await self.library.vetted(self.candidate.owner, self.candidate.skill_id)
        rival = await self.library.content(entry.skill_id, entry.digest) if entry else None
        # A promotion would keep the old version's name and files.
        draft = read.content(rival.skill, rival.files) if rival else read.content()
        async with self._changing() as (connection, now):
            if now.decided:
                return
            run_ids = [run["run_id"] for run in await store.supporting_runs(connection, now.id)]
            run_ids = sorted(run_ids, key=lambda run_id: run_id not in now.drafted_from)[:_TRIAL_RUNS]
            if not run_ids:
                await store.update(connection, now.id, **AT_REST, note="None of its runs is left to try it on.")
                return
            local_only = now.local_only or bool(entry and entry.local_only)
            trial_id = await trial_store.add(
                connection, Order(now.owner, local_only, draft, run_ids, allowance, now.id, rival)
            )
            await spending.begin(connection, self.candidate, "trial", trial_id, allowance)
            await store.update(
                connection, now.id, trial_id=trial_id, tried_on=run_ids, attempts=now.attempts + 1, note=""
            )

    async def _conclude(self) -> None:
        trial = await self.trials.finished(self.candidate.owner, self.candidate.trial_id)
        await spending.revise(self.pool, trial.trial_id, trial.cost_usd, True)
        async with self._changing() as (connection, now):
            await store.update(connection, now.id, note=as_text(trial.summary), **_after_trial(now, trial))
            await store.offer(connection, now.id)


def _after_trial(candidate: Candidate, trial: Trial) -> dict[str, Any]:
    if trial.verdict == TRIAL_VERDICT_HARMS:
        return AT_REST | {"stage": Stage.HARMFUL}
    # One that cannot be tried goes to a person only at that person's request, with the reason.
    if trial.verdict != TRIAL_VERDICT_COULD_NOT_BE_TRIED or (candidate.asked_at and not trial.out_of_budget):
        return AT_REST | {"stage": Stage.TRIED}
    if trial.out_of_budget and not candidate.asked_at:
        return {"trial_id": "", "due_at": spending.tomorrow()}
    return AT_REST | {"trial_id": ""}
