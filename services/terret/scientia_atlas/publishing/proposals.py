"""Puts a publication before two approvers, and follows what they decide."""

from dataclasses import dataclass

from asyncpg import Record

from terret.foundation.db import Pool
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.scientia_atlas.publishing import store
from terret.v1 import approvals_pb2 as pb

KIND = "publication"
APPROVERS = 2


def publication_of(approval: pb.Approval) -> str:
    return approval.proposal.subject_id.rpartition("/")[2]


@dataclass(frozen=True)
class Proposals:
    pool: Pool
    peers: Peers

    async def keep_in_step(self, publication_id: str) -> None:
        """Makes its request, reads the decision, or takes the request back. Each is safe to repeat."""
        row = await self.pool.fetchrow("SELECT * FROM publications WHERE id = $1 AND in_inbox", publication_id)
        if not row:
            return
        caller, subject = Caller(row["owner"]), f"{row['edition_id']}/{row['id']}"
        if row["status"] == "void":
            withdrawal = pb.WithdrawProposalRequest(kind=KIND, subject_id=subject)
            await self.peers.call(withdrawal, pb.WithdrawProposalResponse, caller)
            await self.pool.execute("UPDATE publications SET in_inbox = false WHERE id = $1", row["id"])
        elif row["approval_id"]:
            asking = pb.GetApprovalRequest(approval_id=row["approval_id"])
            await self.take_decision(await self.peers.call(asking, pb.Approval, caller))
        else:
            approval = await self.peers.call(_request(row, subject), pb.Approval, caller)
            # It may have been voided and withdrawn meanwhile, which must then be done again.
            query = "UPDATE publications SET approval_id = $2, in_inbox = status <> 'approved' WHERE id = $1"
            await self.pool.execute(query, row["id"], approval.approval_id)

    async def take_decision(self, approval: pb.Approval) -> None:
        key = publication_of(approval)
        if approval.status == pb.APPROVAL_STATUS_PENDING:
            return
        if approval.status == pb.APPROVAL_STATUS_APPROVED and not approval.edited_text:
            await self.pool.execute(
                """UPDATE publications SET status = 'approved', approved_by = $3
                   WHERE id = $1 AND status = 'waiting' AND proposal = $2
                   AND (SELECT count(DISTINCT name) FROM unnest($3::text[]) name WHERE name <> owner) >= $4""",
                *(key, approval.proposal.text, list(approval.approved_by), APPROVERS),
            )
        denial = f"{approval.decided_by} denied it. {approval.decision_reason}".strip()
        reason = denial if approval.status == pb.APPROVAL_STATUS_DENIED else "Its request was withdrawn."
        await store.void(self.pool, reason, "id = $2 AND status = 'waiting'", key)
        await self.pool.execute("UPDATE publications SET in_inbox = false WHERE id = $1", key)


def _request(row: Record, subject: str) -> pb.ProposeRequest:
    reading = (
        f"`terret atlas verify {row['edition_id']}` checks it, and the Atlas panel shows it with its gate's result."
    )
    return pb.ProposeRequest(
        proposal=pb.Proposal(
            kind=KIND,
            subject_id=subject,
            text=row["proposal"],
            file_name="publication.md",
            notes=[pb.ProposalNote(heading="Read the edition first", text=reading)],
        ),
        intent=pb.Intent(summary=f"Publish the Atlas {row['digest'][:12]}"),
        reason="Once two approvers agree, this is sent as it stands. Any change voids their approvals.",
        concerns=["It becomes public, and cannot be taken back."],
        approvers=APPROVERS,
    )
