"""The drafts that mining offers, as rows of `promotions`."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from asyncpg import Record

from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_limits import MANIFEST
from terret.skill.library import store as library_store
from terret.v1 import promotion_pb2 as pb
from terret.v1.approvals_pb2 import Proposal, ProposalNote

KIND = "skill"
DECIDED = ("promoted", "rejected", "rolled_back")
UNDECIDED = f"promotions.status NOT IN {DECIDED}"


@dataclass(frozen=True)
class Offer:
    candidate_id: str
    owner: str
    local_only: bool
    name: str
    # The whole SKILL.md.
    text: str
    # Each a heading and a text, for the person who decides.
    notes: Sequence[tuple[str, str]]
    # Whether to put it before the person. Otherwise it can only be rejected.
    ask: bool
    # The id of the skill that it would be a new version of.
    replaces: str = ""


@dataclass(frozen=True)
class Standing:
    """A row of `promotions`, whose migration explains the columns."""

    candidate_id: str
    owner: str
    local_only: bool
    name: str
    status: str = "held"
    proposal: Proposal = field(default_factory=Proposal)
    skill_id: str = ""
    previous_digest: str = ""
    digest: str = ""
    approval_id: str = ""
    void_approval_id: str = ""
    problem: str = ""
    edited: bool = False
    reason: str = ""
    decided_at: datetime | None = None
    revision: int = 0
    told_revision: int = 0

    @property
    def draft_digest(self) -> str:
        return hashlib.sha256(self.proposal.text.encode()).hexdigest()

    def describe(self) -> pb.Promotion:
        same = "candidate_id", "name", "approval_id", "skill_id", "digest", "edited", "reason", "local_only"
        promotion = pb.Promotion(
            status=enum_number(pb.PromotionStatus, self.status),
            previous_digest=self.previous_digest if self.digest else "",
            decided_at=self.decided_at,
            **{name: getattr(self, name) for name in same},
        )
        if self.status not in DECIDED and self.proposal.text:
            promotion.draft, promotion.draft_digest = self.proposal.text, self.draft_digest
        return promotion


def from_row(row: Record) -> Standing:
    columns: dict[str, Any] = {**row, "proposal": Proposal.FromString(row["proposal"])}
    return Standing(**columns)


async def put(connection: Connection, offer: Offer) -> None:
    """Of a candidate that is decided, only the notes and the label change."""
    notes = [ProposalNote(heading=heading, text=text) for heading, text in offer.notes]
    proposal = Proposal(kind=KIND, subject_id=offer.candidate_id, text=offer.text, file_name=MANIFEST, notes=notes)
    row = await connection.fetchrow(
        f"""
        INSERT INTO promotions (candidate_id, owner, local_only, status, name, proposal, skill_id)
        VALUES ($1, $2, $3, $4, $5, $6, $7)
        ON CONFLICT (candidate_id) DO UPDATE SET
            local_only = promotions.local_only OR $3, proposal = $6, revision = promotions.revision + 1,
            status = CASE WHEN {UNDECIDED} THEN $4 ELSE promotions.status END,
            name = CASE WHEN {UNDECIDED} THEN $5 ELSE promotions.name END,
            skill_id = CASE WHEN {UNDECIDED} THEN $7 ELSE promotions.skill_id END
        WHERE promotions.proposal <> $6 OR ($3 AND NOT promotions.local_only)
           OR ({UNDECIDED} AND (promotions.status, promotions.skill_id) <> ($4, $7))
        RETURNING status, local_only, skill_id
        """,
        *(offer.candidate_id, offer.owner, offer.local_only, "waiting" if offer.ask else "held", as_text(offer.name)),
        *(proposal.SerializeToString() if offer.text else b"", offer.replaces),
    )
    if row and row["status"] == "promoted" and row["local_only"]:
        await library_store.make_local_only(connection, row["skill_id"])


async def withdraw(connection: Connection, candidate_id: str) -> None:
    await connection.execute(
        f"""
        UPDATE promotions
        SET status = CASE WHEN {UNDECIDED} THEN 'withdrawn' ELSE status END, proposal = '', revision = revision + 1
        WHERE candidate_id = $1 AND proposal <> ''
        """,
        candidate_id,
    )
    # A promoted skill outlives its draft, and must still take its candidate's label.
    if skill_id := await connection.fetchval(
        """
        UPDATE promotions SET local_only = true FROM candidates
        WHERE candidate_id = $1 AND id = $1 AND status = 'promoted' AND candidates.local_only > promotions.local_only
        RETURNING promotions.skill_id
        """,
        candidate_id,
    ):
        await library_store.make_local_only(connection, skill_id)


async def get(pool: Pool, owner: str, candidate_id: str) -> Standing:
    query = "SELECT * FROM promotions WHERE candidate_id = $1 AND owner = $2"
    if row := await pool.fetchrow(query, as_text(candidate_id), owner):
        return from_row(row)
    # One that has not been offered yet can still be looked up, and rejected.
    query = "SELECT id, owner, local_only, name FROM candidates WHERE id = $1 AND owner = $2"
    if row := await pool.fetchrow(query, as_text(candidate_id), owner):
        return Standing(*row)
    raise TerretError(Kind.NOT_FOUND, f"There is no candidate {candidate_id[:80]}. See `terret skills candidates`.")


async def id_for(pool: Pool, owner: str, name: str, promoted: bool) -> str:
    """The undecided candidate with this name, or the one promoted last. Failing that, any with the name."""
    rows = await pool.fetch(
        """
        SELECT candidate_id, status FROM promotions WHERE owner = $1 AND $2 IN (name, skill_id)
        ORDER BY decided_at DESC, candidate_id DESC
        """,
        *(owner, as_text(name)),
    )
    for status in ["promoted"] if promoted else ["waiting", "held"]:
        found: list[str] = [row["candidate_id"] for row in rows if row["status"] == status]
        if len(found) > 1 and not promoted:
            raise TerretError(Kind.INVALID, f"Several candidates have that name. Give one's id: {', '.join(found)}.")
        if found:
            return found[0]
    return rows[0]["candidate_id"] if rows else name


async def reject(pool: Pool, standing: Standing, reason: str, approval_id: str) -> None:
    await pool.execute(
        f"""
        INSERT INTO promotions
            (candidate_id, owner, local_only, name, status, proposal, reason, approval_id, decided_at)
        VALUES ($1, $2, $3, $4, 'rejected', '', $5, $6, now())
        ON CONFLICT (candidate_id) DO UPDATE
        SET status = 'rejected', reason = $5, approval_id = $6, decided_at = now(), revision = promotions.revision + 1
        WHERE {UNDECIDED}
        """,
        *(standing.candidate_id, standing.owner, standing.local_only, standing.name, as_text(reason), approval_id),
    )
