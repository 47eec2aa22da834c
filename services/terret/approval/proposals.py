"""Requests that belong to no run: a service proposes a text, and a person decides."""

import hashlib
from dataclasses import dataclass

from asyncpg import Record

from terret.approval import proposers, store
from terret.approval.attention import needs
from terret.approval.attention.reading import headline
from terret.approval.decisions import publish
from terret.approval.rules import MAX_APPROVERS
from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import approvals_pb2 as pb

_OF_SUBJECT = "owner = $1 AND kind = $2 AND kind <> '' AND subject_id = $3"


@dataclass(frozen=True)
class Proposals:
    pool: Pool
    bus: Bus
    expiry_seconds: float

    def table(self) -> Handlers:
        return {pb.ProposeRequest: self.propose, pb.WithdrawProposalRequest: self.withdraw}

    async def propose(self, request: pb.ProposeRequest, caller: Caller) -> pb.Approval:
        proposers.require_known(request.proposal.kind)
        if not 0 <= request.approvers <= MAX_APPROVERS:
            raise TerretError(Kind.INVALID, f"A proposal needs at most {MAX_APPROVERS} approvers.")
        subject = caller.owner, request.proposal.kind, request.proposal.subject_id
        news = None
        async with self.pool.acquire() as connection, connection.transaction():
            await needs.lock(connection, caller.owner)
            await store.lock_decisions(connection)
            last = await connection.fetchrow(f"SELECT * FROM approvals WHERE {_OF_SUBJECT} ORDER BY id DESC", *subject)
            if last and _stands(last, request):
                changed = [await _revise(connection, last, request)]
            else:
                changed = [*await _close(connection, subject), await _open(connection, caller.owner, request)]
                opened = store.from_row(changed[-1])
                news = await needs.admit_request(
                    connection, opened, pb.Asker(), request.local_only, self.expiry_seconds
                )
        await self._tell(changed)
        if news:
            await news.tell(self.bus)
        return store.from_row(changed[-1])

    async def withdraw(self, request: pb.WithdrawProposalRequest, caller: Caller) -> pb.WithdrawProposalResponse:
        async with self.pool.acquire() as connection, connection.transaction():
            await store.lock_decisions(connection)
            withdrawn = await _close(connection, (caller.owner, request.kind, request.subject_id))
        await self._tell(withdrawn)
        return pb.WithdrawProposalResponse()

    async def _tell(self, rows: list[Record]) -> None:
        for row in rows:
            await publish(self.bus, store.changed(row))


def _digest(proposal: pb.Proposal) -> str:
    return hashlib.sha256(proposal.text.encode()).hexdigest()


def _assessment(request: pb.ProposeRequest) -> bytes:
    return pb.Assessment(
        tier=pb.TIER_REVIEW, concerns=request.concerns, approvers=request.approvers
    ).SerializeToString()


def _stands(last: Record, request: pb.ProposeRequest) -> bool:
    if last["status"] == "pending":
        asked = last["digest"], store.from_row(last).intent, last["approvers"]
        return asked == (_digest(request.proposal), request.intent, request.approvers)
    return bool(last["status"] != "withdrawn" and last["id"] != request.void_approval_id)


async def _open(connection: Connection, owner: str, request: pb.ProposeRequest) -> Record:
    proposal = request.proposal
    row = await connection.fetchrow(
        """
        INSERT INTO approvals (
            id, owner, local_only, kind, subject_id, proposal, digest, intent, assessment, reason,
            approvers, headline, run_id, session_id, workspace_id, arguments, offered
        )
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, '', '', '', '', '{}')
        RETURNING *
        """,
        *(new_id("apr"), owner, request.local_only, proposal.kind, proposal.subject_id, proposal.SerializeToString()),
        *(_digest(proposal), request.intent.SerializeToString(), _assessment(request), as_text(request.reason)),
        *(request.approvers, headline(request.intent)),
    )
    assert row
    return row


async def _revise(connection: Connection, standing: Record, request: pb.ProposeRequest) -> Record:
    """The text stays, since the decision is bound to it."""
    proposal = store.from_row(standing).proposal
    del proposal.notes[:]
    proposal.notes.extend(request.proposal.notes)
    assessment = _assessment(request) if standing["status"] == "pending" else standing["assessment"]
    row = await connection.fetchrow(
        "UPDATE approvals SET proposal = $2, assessment = $3, local_only = local_only OR $4 WHERE id = $1 RETURNING *",
        *(standing["id"], proposal.SerializeToString(), assessment, request.local_only),
    )
    assert row
    return row


async def _close(connection: Connection, subject: tuple[str, str, str]) -> list[Record]:
    """Gives the request that waited, if any. Texts and notes go, since they may be from a session that is deleted."""
    withdrawn = await store.withdraw_where(connection, _OF_SUBJECT, *subject)
    for approval in map(
        store.from_row, await connection.fetch(f"SELECT * FROM approvals WHERE {_OF_SUBJECT}", *subject)
    ):
        approval.intent.diff = approval.proposal.text = ""
        del approval.proposal.notes[:]
        await connection.execute(
            "UPDATE approvals SET intent = $2, proposal = $3, edited_arguments = '' WHERE id = $1",
            *(approval.approval_id, approval.intent.SerializeToString(), approval.proposal.SerializeToString()),
        )
    return withdrawn
