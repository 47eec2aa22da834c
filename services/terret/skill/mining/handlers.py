"""The public RPCs for candidates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from asyncpg import Record

from terret.foundation.codec import enum_number
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.skill.mining import spending, store
from terret.skill.mining.store import Stage
from terret.skill.trials import store as trials
from terret.v1 import candidates_pb2 as pb

_DEFAULT_USD = 1.0
_SELECT = f"""
    SELECT candidates.*, counts.*, spent.* FROM {store.CANDIDATES}, {store.COUNTS}, LATERAL (
        SELECT coalesce(sum(usd) FILTER (WHERE kind = 'draft'), 0) AS draft_usd,
               coalesce(sum(usd) FILTER (WHERE kind = 'trial'), 0) AS trial_usd,
               max(id) FILTER (WHERE kind = 'trial') AS last_trial_id
        FROM mining_spend WHERE candidate_id = candidates.id AND settled
    ) spent
"""
_AS_STORED = (
    *("steps", "description", "local_only", "same_as", "draft_usd", "trial_usd"),
    *("supporting_runs", "sessions", "failed_runs", "created_at", "updated_at"),
)


def _brief(row: Record) -> pb.SkillCandidate:
    candidate = store.from_row(row)
    working = not candidate.decided and (bool(candidate.asked_at) or candidate.on_trial)
    note = row["reason"] or candidate.note
    if candidate.state in (Stage.FOUND, Stage.DRAFTED) and not (note or working):
        note = "It goes on once your runs have been quiet for a while."
        if not spending.is_automatic():
            note = "It goes on only when asked, since skills.mining is off or skills.mining_daily_usd is 0."
    return pb.SkillCandidate(
        candidate_id=candidate.id,
        state=enum_number(pb.CandidateState, candidate.state),
        name=row["shown_name"],
        skill_id=row["linked_skill_id"],
        approval_id=row["approval_id"],
        working=working,
        note=note,
        **{name: row[name] for name in _AS_STORED},
    )


@dataclass(frozen=True)
class Candidates:
    pool: Pool
    wake: Callable[[], None]

    def table(self) -> Handlers:
        return {
            pb.ListCandidatesRequest: self.list_candidates,
            pb.GetCandidateRequest: self.get_candidate,
            pb.DevelopCandidateRequest: self.develop,
        }

    async def list_candidates(self, request: pb.ListCandidatesRequest, caller: Caller) -> pb.ListCandidatesResponse:
        size = page_size(request.limit)
        rows = await self.pool.fetch(
            f"""{_SELECT} WHERE owner = $1 AND ($2 OR {store.UNDECIDED}) AND $3 IN ('', linked_skill_id)
                                AND ($4 = '' OR id < $4)
                ORDER BY id DESC LIMIT $5""",
            *(caller.owner, request.all or bool(request.skill_id), as_text(request.skill_id)),
            *(as_text(request.cursor), size + 1),
        )
        cursor = cursor_after(rows, size, lambda last: last["id"])
        return pb.ListCandidatesResponse(candidates=map(_brief, rows[:size]), next_cursor=cursor)

    async def get_candidate(self, request: pb.GetCandidateRequest, caller: Caller) -> pb.SkillCandidate:
        row = await self._find(caller.owner, request.candidate_id)
        candidate = _brief(row)
        candidate.draft = row["draft"]
        for run in await self.pool.fetch(
            """SELECT run_id, session_id, prompt, succeeded, finished_at FROM evidence JOIN mined_runs USING (run_id)
               WHERE candidate_id = $1 ORDER BY run_id DESC""",
            row["id"],
        ):
            candidate.evidence.add(**run)
        if row["tried_on"]:
            candidate.trial.CopyFrom(await trials.get(self.pool, caller.owner, row["trial_id"] or row["last_trial_id"]))
        return candidate

    async def _find(self, owner: str, id_or_name: str) -> Record:
        """Of several with the name, one that is undecided comes first, and then the newest."""
        row = await self.pool.fetchrow(
            f"""{_SELECT} WHERE owner = $1 AND $2 <> '' AND $2 IN (id, shown_name)
                ORDER BY {store.UNDECIDED} DESC, id DESC LIMIT 1""",
            *(owner, as_text(id_or_name)),
        )
        if not row:
            raise TerretError(
                Kind.NOT_FOUND, f"There is no candidate {id_or_name[:80]}. See `terret skills candidates`."
            )
        return row

    async def develop(self, request: pb.DevelopCandidateRequest, caller: Caller) -> pb.SkillCandidate:
        if not 0 <= request.budget_usd < math.inf:
            raise TerretError(Kind.INVALID, "budget_usd must be 0 or more.")
        if len(request.model) > 500:
            raise TerretError(Kind.INVALID, "model has at most 500 characters. See `terret models list`.")
        candidate_id = (await self._find(caller.owner, request.candidate_id))["id"]
        async with store.changing(self.pool, caller.owner) as connection:
            for candidate in await store.select(connection, "id = $1", candidate_id):
                if refusal := _refusal(candidate, request.redraft):
                    raise TerretError(Kind.CONFLICT, refusal)
                if candidate.asked_at or candidate.on_trial:
                    continue
                now = await connection.fetchval("SELECT now()")
                anew = store.NO_DRAFT | {"stage": Stage.FOUND} if request.redraft else {}
                await store.update(
                    connection,
                    candidate_id,
                    asked_at=now,
                    asked_usd=request.budget_usd if request.HasField("budget_usd") else _DEFAULT_USD,
                    asked_model=as_text(request.model),
                    attempts=0,
                    note="",
                    due_at=now,
                    **anew,
                )
                await store.offer(connection, candidate_id)
        self.wake()
        return await self.get_candidate(pb.GetCandidateRequest(candidate_id=candidate_id), caller)


def _refusal(candidate: store.Candidate, redraft: bool) -> str:
    if candidate.decided:
        return f"{candidate.id} was {candidate.state.replace('_', ' ')}, which is final."
    if redraft and candidate.on_trial:
        return f"{candidate.id} is being tried. Ask again when that is over."
    if not redraft and candidate.stage not in (Stage.FOUND, Stage.DRAFTED):
        why = candidate.note if candidate.stage is Stage.COVERED else "It has been tried."
        what = "that skill's next version" if candidate.stage is Stage.COVERED and candidate.skill_id else "it anew"
        return f"{why} `terret skills develop --redraft {candidate.id}` drafts {what}."
    return ""
