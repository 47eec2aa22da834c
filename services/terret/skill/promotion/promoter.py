"""Puts candidates before their owners through the approval service, and carries out what they decide.

Where the draft, or the skill that it replaces, has changed since the request was made, an approval decides nothing and
there is a new request.
"""

import asyncio
import difflib

from terret.foundation.db import Pool
from terret.foundation.decisions import carry_out_decisions
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import keep_catching_up
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.skill.library.library import Entry, Library
from terret.skill.promotion import offers
from terret.skill.promotion.installing import Installer
from terret.skill.promotion.offers import DECIDED, KIND, UNDECIDED, Standing
from terret.v1 import approvals_pb2 as pb

# How often to look for what another replica left undone, and for decisions whose call was lost.
_SWEEP_SECONDS = 15
_REASON = "A model wrote this from your runs. Once it is promoted, models follow it in your sessions."


class Promoter:
    def __init__(self, pool: Pool, peers: Peers, library: Library) -> None:
        self.pool = pool
        self.peers = peers
        self.installer = Installer(pool, library)
        self._woken = asyncio.Event()

    def wake(self) -> None:
        """Call this once an offer, or its withdrawal, is committed."""
        self._woken.set()

    async def keep_up(self) -> None:
        await keep_catching_up("proposals", self._woken, self._catch_up, _SWEEP_SECONDS)

    async def _catch_up(self) -> None:
        await carry_out_decisions(self.pool, self.peers, KIND, "decision_cursor", self.carry_out)
        while rows := await self.pool.fetch("SELECT * FROM promotions WHERE revision <> told_revision LIMIT 20"):
            for row in rows:
                await self.tell(offers.from_row(row))

    async def carry_out(self, owner: str, approval: pb.Approval) -> None:
        standing = await offers.get(self.pool, owner, approval.proposal.subject_id)
        if standing.status in DECIDED or approval.approval_id <= standing.void_approval_id:
            return
        if approval.status == pb.APPROVAL_STATUS_DENIED:
            await offers.reject(self.pool, standing, approval.decision_reason, approval.approval_id)
        elif approval.status == pb.APPROVAL_STATUS_APPROVED:
            try:
                await self.installer.install(standing, approval)
            except TerretError as error:
                # The library changed between the check and the decision, so the person is asked again.
                await self.pool.execute(
                    f"""
                    UPDATE promotions SET void_approval_id = $2, problem = $3, revision = revision + 1
                    WHERE candidate_id = $1 AND {UNDECIDED} AND void_approval_id < $2
                    """,
                    *(standing.candidate_id, approval.approval_id, error.message),
                )
                self.wake()

    async def tell(self, standing: Standing) -> None:
        """Makes the approval service's request match this row."""
        caller, approval, base = Caller(standing.owner), pb.Approval(), None
        if standing.proposal.text and (
            standing.approval_id if standing.status in DECIDED else standing.status == "waiting"
        ):
            base = await self.installer.base(standing)
            approval = await self.peers.call(await self._request(standing, base), pb.Approval, caller)
        else:
            withdrawal = pb.WithdrawProposalRequest(kind=KIND, subject_id=standing.candidate_id)
            await self.peers.call(withdrawal, pb.WithdrawProposalResponse, caller)
        # A replica that told of an older revision, after another told of the newest, leaves the row to be told again.
        await self.pool.execute(
            f"""
            UPDATE promotions SET told_revision = $2,
                approval_id = CASE WHEN {UNDECIDED} THEN $3 ELSE approval_id END,
                previous_digest = CASE WHEN {UNDECIDED} AND $4 THEN $5 ELSE previous_digest END
            WHERE candidate_id = $1
            """,
            *(standing.candidate_id, standing.revision, approval.approval_id),
            *(approval.status == pb.APPROVAL_STATUS_PENDING, base.digest if base else ""),
        )

    async def _request(self, standing: Standing, base: Entry | None) -> pb.ProposeRequest:
        request = pb.ProposeRequest(
            proposal=standing.proposal,
            intent=pb.Intent(summary=f"{'Update' if base else 'Add'} the skill {standing.name}"),
            reason=_REASON,
            local_only=standing.local_only,
            void_approval_id=standing.void_approval_id,
        )
        if base:
            request.intent.diff = await self._diff(base, standing.proposal.text)
            if base.origin == "synced" or base.scope != "user" or base.local_only != standing.local_only:
                request.concerns.append(
                    f"It is kept apart from the {base.scope} skill of {base.source}, which does not change."
                    + " In that workspace, it is still offered instead." * (base.scope == "workspace")
                )
        if await self.installer.namesake(standing, standing.name):
            request.concerns.append("Another of your skills has this name, so it must be renamed with an edit.")
        if standing.local_only:
            request.concerns.append("It comes from local-only runs, so only local-only sessions will see it.")
        if standing.problem:
            request.concerns.append(f"Your earlier approval had no effect. {standing.problem}")
        return request

    async def _diff(self, base: Entry, text: str) -> str:
        try:
            before = (await self.installer.library.files(base.skill_id, base.digest))[0].data.decode()
        except TerretError as error:
            # It was removed just now. The check before an approval notices that, and asks again.
            if error.kind is not Kind.NOT_FOUND:
                raise
            return ""
        rows = difflib.unified_diff(before.splitlines(), text.splitlines(), "before", "after", lineterm="")
        return await asyncio.to_thread("\n".join, rows)
