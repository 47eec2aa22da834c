"""Proposes a correction that a user keeps making as a preference, and carries out what they decide.

Likeness goes by shared words and the embedding, so a rewording with no word in common is missed. The text of a proposal
that was denied is kept, so that neither it nor a rewording is proposed again.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from asyncpg import Record

from terret.foundation import live_settings
from terret.foundation.db import Connection
from terret.foundation.decisions import carry_out_decisions
from terret.foundation.errors import TerretError
from terret.foundation.following import keep_catching_up
from terret.foundation.ids import new_id, time_of
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.telemetry import log
from terret.research.memory import statements
from terret.research.memory.corrections import Wish
from terret.research.memory.keeper import Change, Keeper, change_for, place
from terret.research.memory.shelf import PREFERENCE, Entry, Shelf
from terret.research.memory.shelves import Shelves
from terret.v1 import approvals_pb2 as approvals
from terret.v1 import memory_pb2 as pb

KIND = "preference"
# How often to look for what another replica left undone, and for decisions whose call was lost.
_SWEEP_SECONDS = 60
_KEPT_CORRECTIONS = 200
_SHOWN = 10
_WORK = """
SELECT ARRAY(SELECT DISTINCT owner FROM corrections WHERE NOT examined) AS owners,
       EXISTS (SELECT FROM preference_proposals WHERE status = 'waiting' OR revision <> told_revision) AS open
"""


class Proposals:
    def __init__(self, shelves: Shelves, keeper: Keeper) -> None:
        self._shelves, self._keeper = shelves, keeper
        self._pool, self._peers = shelves.pool, shelves.peers
        self._woken = asyncio.Event()
        # A fact wakes this before its transaction has committed.
        self._hasty = False

    def table(self) -> Handlers:
        return {pb.CheckPreferenceProposalRequest: self._check, pb.SettlePreferenceProposalRequest: self._settle}

    def wake(self) -> None:
        self._hasty = True
        self._woken.set()

    async def keep_up(self) -> None:
        await keep_catching_up("preferences", self._woken, self._catch_up, _SWEEP_SECONDS)

    async def _catch_up(self) -> None:
        if self._hasty:
            self._hasty = False
            await self._pool.execute("SELECT FROM fact_cursor FOR SHARE")
        owners, any_open = await self._pool.fetchrow(_WORK) or ((), False)
        if any_open:
            await carry_out_decisions(self._pool, self._peers, KIND, "preference_cursor", self._carry_out_or_skip)
        for owner in owners:
            await self._examine(owner)
        if any_open or owners:
            while rows := await self._pool.fetch("SELECT * FROM preference_proposals WHERE revision <> told_revision"):
                for row in rows:
                    await self._tell(row)

    async def _carry_out_or_skip(self, owner: str, approval: approvals.Approval) -> None:
        try:
            await self._carry_out(owner, approval)
        except TerretError as error:
            if error.kind.retryable:
                raise
            log.warning("cannot carry out a decision on a preference", error=error.message)

    async def _wish(self, text: str) -> Wish:
        return Wish.of(text, await self._shelves.embedder.embed(text))

    async def _examine(self, owner: str) -> None:
        rows = await self._pool.fetch("SELECT * FROM corrections WHERE owner = $1 ORDER BY id DESC", owner)
        free = [row for row in rows if not row["proposal_id"]]
        ids = [row["id"] for row in free]
        free = free[:_KEPT_CORRECTIONS]
        # The embedder is not loaded for someone who has hardly corrected anything.
        if _recurs(free):
            wishes = {row["id"]: await self._wish(row["text"]) for row in free}
            new = [wishes[row["id"]] for row in free if not row["examined"]]
            # "Use tabs, not spaces" joins "Use tabs" with "No spaces", whichever came last.
            for hub in (wish for wish in wishes.values() if any(map(wish.agrees_with, new))):
                alike = [row for row in free if wishes[row["id"]].agrees_with(hub)]
                # What is said in open sessions alone makes a preference for all.
                if _recurs(in_the_open := [row for row in alike if not row["local_only"]]):
                    alike = in_the_open
                if _recurs(alike):
                    await self._propose(owner, alike, [wishes[row["id"]] for row in alike])
        await self._pool.execute("DELETE FROM corrections WHERE id = ANY ($1)", ids[_KEPT_CORRECTIONS:])
        await self._pool.execute("UPDATE corrections SET examined = true WHERE id = ANY ($1)", [r["id"] for r in rows])

    async def _propose(self, owner: str, rows: Sequence[Record], wishes: Sequence[Wish]) -> None:
        local_only = any(row["local_only"] for row in rows)
        workspace_id = rows[0]["workspace_id"] if len({row["workspace_id"] for row in rows}) == 1 else ""
        asked = await self._pool.fetch(
            """
            SELECT text FROM preference_proposals WHERE owner = $1 AND status <> 'closed'
            UNION SELECT text FROM corrections WHERE owner = $1 AND proposal_id IS NOT NULL
            """,
            owner,
        )
        held = (await self._shelves.of(owner)).view(workspace_id, local_only).preferences
        for text in (*(row["text"] for row in asked), *(entry.text for entry in held)):
            settled = await self._wish(text)
            if 2 * sum(wish.agrees_with(settled) for wish in wishes) >= len(wishes):
                return

        def clarity(place: int) -> tuple[int, bool]:
            """The most typical, and then one that says both what to do and what not to."""
            wish = wishes[place]
            return sum(map(wish.agrees_with, wishes)), bool(wish.wanted and wish.unwanted)

        text, proposal_id = rows[max(range(len(rows)), key=clarity)]["text"], new_id("prf")
        ids = [row["id"] for row in rows]
        async with self._pool.acquire() as connection, connection.transaction():
            # Another replica may have proposed them, or their session may have been labelled or deleted.
            query = "SELECT local_only FROM corrections WHERE id = ANY ($1) AND proposal_id IS NULL FOR UPDATE"
            if len(labels := await connection.fetch(query, ids)) == len(ids):
                await connection.execute(
                    "INSERT INTO preference_proposals VALUES ($1, $2, $3, $4, $5)",
                    *(proposal_id, owner, any(row[0] for row in labels), workspace_id, text),
                )
                await connection.execute(
                    "UPDATE corrections SET proposal_id = $2 WHERE id = ANY ($1)", ids, proposal_id
                )

    async def _tell(self, row: Record) -> None:
        """Makes the approval service's request match this row. Once it is decided, its texts are erased there."""
        caller = Caller(row["owner"])
        if row["status"] == "waiting":
            await self._peers.call(await self._request(row), approvals.Approval, caller)
        else:
            withdrawal = approvals.WithdrawProposalRequest(kind=KIND, subject_id=row["id"])
            await self._peers.call(withdrawal, approvals.WithdrawProposalResponse, caller)
        told = "UPDATE preference_proposals SET told_revision = $2 WHERE id = $1"
        await self._pool.execute(told, row["id"], row["revision"])
        await self._pool.execute(
            "DELETE FROM preference_proposals WHERE status = 'closed' AND told_revision = revision"
        )

    async def _request(self, row: Record) -> approvals.ProposeRequest:
        said = await self._pool.fetch("SELECT * FROM corrections WHERE proposal_id = $1 ORDER BY id DESC", row["id"])
        lines = [f"{time_of(each['id']):%Y-%m-%d}, {each['run_id']}: {each['text']}" for each in said[:_SHOWN]]
        name = (await self._draft(row)).workspace_name
        where = f"each of your sessions in {name}" if name else "each of your sessions"
        notes = [approvals.ProposalNote(heading=f"You said it {len(said)} times", text="\n".join(lines))]
        return approvals.ProposeRequest(
            proposal=approvals.Proposal(
                kind=KIND, subject_id=row["id"], text=row["text"], file_name="preference.md", notes=notes
            ),
            # A summary is never erased, so it does not quote the text.
            intent=approvals.Intent(summary="Keep a repeated correction as a preference"),
            reason=f"Once you accept it, the model is told this in {where}.",
            concerns=["It comes from local-only runs, so only local-only sessions will see it."] * row["local_only"],
            local_only=row["local_only"],
        )

    async def _draft(self, row: Record) -> Entry:
        draft = Entry(row["text"], PREFERENCE, row["local_only"], row["workspace_id"], origin="corrections")
        with suppress(TerretError):
            origin = await self._shelves.workspace(row["owner"], row["workspace_id"])
            return replace(draft, workspace_name=origin.workspace_name)
        return draft

    async def _check(
        self, request: pb.CheckPreferenceProposalRequest, caller: Caller
    ) -> pb.CheckPreferenceProposalResponse:
        draft = Entry(statements.checked(request.edit or request.approval.proposal.text), PREFERENCE)
        await self._keeper.put(caller.owner, draft, preview=True)
        return pb.CheckPreferenceProposalResponse()

    async def _settle(
        self, request: pb.SettlePreferenceProposalRequest, caller: Caller
    ) -> pb.SettlePreferenceProposalResponse:
        await self._carry_out(caller.owner, request.approval)
        return pb.SettlePreferenceProposalResponse()

    async def _carry_out(self, owner: str, approval: approvals.Approval) -> None:
        waiting, key = "id = $1 AND owner = $2 AND status = 'waiting'", (approval.proposal.subject_id, owner)
        decide = f"UPDATE preference_proposals SET status = $3, revision = revision + 1 WHERE {waiting}"
        if not (row := await self._pool.fetchrow(f"SELECT * FROM preference_proposals WHERE {waiting}", *key)):
            return
        if approval.status == approvals.APPROVAL_STATUS_DENIED:
            await self._pool.execute(decide, *key, "refused")
        elif approval.status == approvals.APPROVAL_STATUS_APPROVED:
            query = "SELECT session_id, run_id FROM corrections WHERE proposal_id = $1 AND text = $2 ORDER BY id"
            session_id, run_id = await self._pool.fetchrow(query, row["id"], row["text"]) or ("", "")
            text = statements.checked(approval.edited_text or row["text"])
            draft = replace(await self._draft(row), text=text, session_id=session_id, run_id=run_id)

            async def close(connection: Connection) -> None:
                await connection.execute(decide, *key, "closed")
                await connection.execute("DELETE FROM corrections WHERE proposal_id = $1", row["id"])

            def work_out(shelf: Shelf) -> tuple[Change, None]:
                return replace(change_for([place(shelf, draft)]), also=close), None

            await self._keeper.change(owner, work_out)
        self.wake()


def _recurs(rows: Sequence[Record]) -> bool:
    needed = live_settings.current().memory.propose_after
    return 0 < needed <= len({row["run_id"] for row in rows}) and len({row["session_id"] for row in rows}) > 1
