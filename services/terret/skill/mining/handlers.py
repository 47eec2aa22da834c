"""The public RPCs for candidates."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

from asyncpg import Record

from terret.foundation.codec import enum_number
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.skill.mining import store
from terret.skill.mining.store import State
from terret.v1 import candidates_pb2 as pb

_UNDECIDED = [State.FOUND, State.DRAFTED, State.TRIED, State.WAITING]
_WITH_COUNTS = """
    SELECT candidates.*, counts.* FROM candidates, LATERAL (
        SELECT count(*) FILTER (WHERE succeeded) AS supporting_runs,
               count(DISTINCT session_id) FILTER (WHERE succeeded) AS sessions,
               count(*) FILTER (WHERE NOT succeeded) AS failed_runs
        FROM evidence JOIN mined_runs USING (run_id) WHERE candidate_id = candidates.id
    ) counts
"""
_AS_STORED = (
    *("steps", "name", "description", "skill_id", "local_only", "note", "draft_usd", "trial_usd"),
    *("supporting_runs", "sessions", "failed_runs", "created_at", "updated_at"),
)


def _brief(row: Record) -> pb.SkillCandidate:
    return pb.SkillCandidate(
        candidate_id=row["id"],
        state=enum_number(pb.CandidateState, row["state"]),
        working=row["asked"] or bool(row["trial_id"] and row["report"] is None and row["due_at"]),
        **{name: row[name] for name in _AS_STORED},
    )


async def describe(pool: Pool, owner: str, candidate_id: str) -> pb.SkillCandidate:
    """The candidate as its owner is shown it."""
    row = await pool.fetchrow(f"{_WITH_COUNTS} WHERE id = $1 AND owner = $2", as_text(candidate_id), owner)
    if not row:
        raise store.missing(candidate_id)
    candidate = _brief(row)
    candidate.draft = row["draft"]
    for run in await pool.fetch(
        """SELECT run_id, session_id, prompt, succeeded, finished_at FROM evidence JOIN mined_runs USING (run_id)
           WHERE candidate_id = $1 ORDER BY run_id DESC""",
        candidate_id,
    ):
        candidate.evidence.add(**run)
    return candidate


@dataclass(frozen=True)
class Candidates:
    pool: Pool

    def table(self) -> Handlers:
        return {
            pb.ListCandidatesRequest: self.list_candidates,
            pb.GetCandidateRequest: self.get_candidate,
            pb.DevelopCandidateRequest: self.develop,
        }

    async def list_candidates(self, request: pb.ListCandidatesRequest, caller: Caller) -> pb.ListCandidatesResponse:
        size = page_size(request.limit)
        rows = await self.pool.fetch(
            f"""{_WITH_COUNTS} WHERE owner = $1 AND ($2 OR state = ANY ($3)) AND ($4 = '' OR id < $4)
                ORDER BY id DESC LIMIT $5""",
            *(caller.owner, request.all, _UNDECIDED, as_text(request.cursor), size + 1),
        )
        cursor = rows[size - 1]["id"] if len(rows) > size else ""
        return pb.ListCandidatesResponse(candidates=map(_brief, rows[:size]), next_cursor=cursor)

    async def get_candidate(self, request: pb.GetCandidateRequest, caller: Caller) -> pb.SkillCandidate:
        return await describe(self.pool, caller.owner, request.candidate_id)

    async def develop(self, request: pb.DevelopCandidateRequest, caller: Caller) -> pb.SkillCandidate:
        if not 0 <= request.budget_usd < math.inf:
            raise TerretError(Kind.INVALID, "budget_usd must be 0 or more.")
        candidate = await store.read(self.pool, caller.owner, request.candidate_id)
        await store.move(
            self.pool, candidate.id, [State.FOUND, State.DRAFTED], candidate.state, asked=True, due_at=datetime.now(UTC)
        )
        return await describe(self.pool, caller.owner, candidate.id)
