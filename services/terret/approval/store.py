"""Stored requests for approval, and the decisions on them."""

import json
from dataclasses import dataclass, replace

from asyncpg import Record

from terret.approval import audit, quorum, rule_store
from terret.approval.attention import needs
from terret.approval.attention.reading import headline
from terret.approval.policy import Judgement
from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.errors import Kind, TerretError
from terret.foundation.filters import equal_if_given
from terret.foundation.ids import new_id
from terret.foundation.rpc import Caller
from terret.v1 import approvals_pb2 as pb
from terret.v1.approvals_pb2 import Approval, ApprovalStatus, CheckCallRequest, Decision, Intent
from terret.v1.rules_pb2 import Rule

_DECISIONS_A_PAGE = 500
_EXPIRIES_AT_ONCE = 50
_AUDITED_CHARACTERS = 2000
# With $1, the request's id, $2, a user, and $3, whether they are an approver.
_VISIBLE = "id = $1 AND (owner = $2 OR ($3 AND approvers > 0))"


@dataclass(frozen=True)
class Choice:
    status: str
    reason: str = ""
    # A call's arguments or a proposal's text, where the person edited them. Empty is the request as it was made.
    arguments: str | None = None
    remember: int = pb.REMEMBER_UNSPECIFIED
    # What the person saw, where they say.
    digest: str = ""


@dataclass(frozen=True)
class Settled:
    """A change that has just been stored, and that others must hear of."""

    approval: Approval
    owner: str
    local_only: bool


async def open_request(
    pool: Pool, owner: str, call: CheckCallRequest, judgement: Judgement, seconds: float
) -> tuple[Approval, needs.News | None]:
    """Asking again about the same call, as a worker does after a crash, gives the first request."""
    async with pool.acquire() as connection, connection.transaction():
        await needs.lock(connection, owner)
        row = await connection.fetchrow(
            """
            INSERT INTO approvals (
                id, owner, local_only, run_id, session_id, workspace_id, call_id, digest, intent, arguments,
                assessment, offered, reason, expires_at, approvers, team_rule, workspace_name, gathered, headline
            )
            VALUES (
                $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13,
                CASE WHEN NOT $18 THEN now() + make_interval(secs => $14) END, $15, $16, $17, $18, $19
            )
            ON CONFLICT (run_id, call_id) DO UPDATE SET call_id = excluded.call_id
            RETURNING *
            """,
            *(new_id("apr"), owner, call.local_only, call.run_id, call.session_id, call.workspace_id, call.call_id),
            *(call.digest, call.intent.SerializeToString(), call.arguments.encode()),
            judgement.explanation.assessment.SerializeToString(),
            [rule.SerializeToString() for rule in judgement.offered],
            as_text(judgement.explanation.reason),
            seconds,
            *(judgement.explanation.assessment.approvers, judgement.team_rule, as_text(call.workspace_name)),
            *(call.asker.in_background, headline(call.intent)),
        )
        assert row
        approval = from_row(row)
        if row["status"] != "pending":
            return approval, None
        return approval, await needs.admit_request(connection, approval, call.asker, call.local_only, seconds)


async def get(pool: Pool, caller: Caller, approval_id: str) -> Approval:
    row = await pool.fetchrow(
        f"SELECT * FROM approvals WHERE {_VISIBLE}", as_text(approval_id), caller.owner, quorum.is_approver(caller)
    )
    if row is None:
        raise _missing(approval_id)
    return from_row(row)


async def page(
    pool: Pool, caller: Caller, *, pending: bool, run_id: str, kind: str, before: str, limit: int
) -> list[Approval]:
    whose = ["owner = $1"] + ["approvers > 0 AND owner <> $1"] * (quorum.is_approver(caller) and not run_id)
    # Each has an index of its own.
    lists = (
        f"""(
            SELECT * FROM approvals
            WHERE {condition} AND id < $2 AND {equal_if_given("run_id", "$3", run_id)}
              AND {equal_if_given("kind", "$5", kind)} {"AND status = 'pending'" * pending}
            ORDER BY id DESC LIMIT $4
        )"""
        for condition in whose
    )
    rows = await pool.fetch(
        f"SELECT * FROM ({' UNION ALL '.join(lists)}) AS found ORDER BY id DESC LIMIT $4",
        caller.owner,
        as_text(before) or "~",
        as_text(run_id),
        limit,
        as_text(kind),
    )
    return [from_row(row) for row in rows]


async def decide(pool: Pool, caller: Caller, approval_id: str, choice: Choice) -> tuple[Approval, Settled | None, bool]:
    """Gives the approval, the change if one was stored just now, and whether `choice` stands."""
    actor = caller.owner
    async with pool.acquire() as connection, connection.transaction():
        await lock_decisions(connection)
        before = row = await connection.fetchrow(
            f"SELECT *, expires_at <= clock_timestamp() AS late FROM approvals WHERE {_VISIBLE} FOR UPDATE",
            *(as_text(approval_id), actor, quorum.is_approver(caller)),
        )
        if row is None:
            raise _missing(approval_id)
        approves = choice.status == "approved"
        if choice.digest and not approves:
            quorum.edit_meant(from_row(row), None, choice.digest)
        edit = quorum.edit_meant(from_row(row), choice.arguments, choice.digest) if approves else ""
        choice = replace(choice, arguments=edit, digest="")
        if row["status"] == "pending":
            if row["late"]:
                row = await _settle(connection, row, Choice("expired"), "")
            elif approves and row["approvers"]:
                row = await _count(connection, row, choice, actor)
            else:
                row = await _settle(connection, row, choice, actor)
        stored = Choice(row["status"], row["decision_reason"], row["edited_arguments"], row["remember"])
        if not (stands := row["status"] == "pending" or choice == stored):
            await _audit(connection, row, choice, actor, lost=True)
    return from_row(row), None if row is before else changed(row), stands


async def _count(connection: Connection, pending: Record, choice: Choice, actor: str) -> Record:
    """Adds one approver's yes, under the row's lock. It counts only with those for the very same call or text."""
    earlier = pending["approved_by"] if choice.arguments == pending["edited_arguments"] else []
    if actor in earlier:
        return pending
    row = await connection.fetchrow(
        "UPDATE approvals SET approved_by = $2, edited_arguments = $3 WHERE id = $1 RETURNING *",
        *(pending["id"], [*earlier, actor], choice.arguments),
    )
    assert row
    if len(row["approved_by"]) >= row["approvers"]:
        return await _settle(connection, row, choice, actor)
    await _audit(connection, row, replace(choice, status="endorsed"), actor)
    return row


async def expire(pool: Pool) -> list[Settled]:
    """Settles some of the requests whose time is up."""
    async with pool.acquire() as connection, connection.transaction():
        await lock_decisions(connection)
        due = await connection.fetch(
            "SELECT * FROM approvals WHERE status = 'pending' AND expires_at <= now() LIMIT $1 FOR UPDATE SKIP LOCKED",
            _EXPIRIES_AT_ONCE,
        )
        rows = [await _settle(connection, row, Choice("expired"), "") for row in due]
    return [changed(row) for row in rows]


async def seconds_to_expiry(pool: Pool) -> float | None:
    seconds: float | None = await pool.fetchval(
        "SELECT extract(epoch FROM min(expires_at) - now())::float8 FROM approvals WHERE status = 'pending'"
    )
    return seconds


async def lock_decisions(connection: Connection) -> None:
    """Positions must commit in order, or a consumer's cursor could pass one that is not yet visible."""
    await take_lock(connection, "approval decisions")


async def _settle(connection: Connection, pending: Record, choice: Choice, actor: str) -> Record:
    if choice.remember and not pending["offered"]:
        review = from_row(pending).assessment.tier == pb.TIER_REVIEW
        cause = "it needs review each time" if review else "no narrow rule would let it through"
        raise TerretError(Kind.INVALID, f"This request cannot be remembered: {cause}. Approve it once instead.")
    row = await connection.fetchrow(
        """
        UPDATE approvals
        SET status = $2, decided_by = $3, decision_reason = $4, edited_arguments = $5, remember = $6,
            decided_at = now(), position = nextval('decision_positions'),
            approved_by = CASE WHEN $2 = 'approved' THEN approved_by ELSE '{}' END
        WHERE id = $1
        RETURNING *
        """,
        *(pending["id"], choice.status, actor, choice.reason, choice.arguments or "", choice.remember),
    )
    assert row
    await needs.close_requests(connection, [row["id"]])
    await _audit(connection, row, choice, actor)
    for rule in map(Rule.FromString, row["offered"] if choice.remember else ()):
        if choice.remember == pb.REMEMBER_SESSION:
            rule.session_id = row["session_id"]
        else:
            rule.workspace_id = row["workspace_id"]
        await rule_store.add(connection, row["owner"], rule, local_only=row["local_only"])
    return row


async def _audit(connection: Connection, row: Record, choice: Choice, actor: str, *, lost: bool = False) -> None:
    detail = Intent.FromString(row["intent"]).summary
    if choice.reason:
        detail += f"; reason: {choice.reason}"
    if choice.arguments:
        # An edit can hold a whole file, which is no more for the log than the one that the model wrote.
        edit = {} if row["kind"] else json.loads(choice.arguments)
        instead = edit.get("command") or edit.get("path")
        detail += f"; edited: {instead}" if instead else "; with edits"
    if len(detail) > _AUDITED_CHARACTERS:
        detail = f"{detail[:_AUDITED_CHARACTERS]}… (cut, of {len(detail):,} characters)"
    await audit.record(
        connection,
        row["owner"],
        choice.status,
        actor=actor,
        subject_id=row["id"],
        session_id=row["session_id"],
        detail=detail,
        lost=lost,
    )


async def withdraw(pool: Pool, owner: str, run_id: str) -> list[Settled]:
    async with pool.acquire() as connection, connection.transaction():
        return list(map(changed, await withdraw_where(connection, "run_id = $1 AND owner = $2", run_id, owner)))


async def withdraw_where(connection: Connection, condition: str, *values: str) -> list[Record]:
    rows = await connection.fetch(
        f"""
        UPDATE approvals SET status = 'withdrawn', decided_at = now() WHERE {condition} AND status = 'pending'
        RETURNING *
        """,
        *values,
    )
    await needs.close_requests(connection, [row["id"] for row in rows])
    for row in rows:
        await _audit(connection, row, Choice("withdrawn"), "")
    return rows


async def void_approvals_by(connection: Connection, user: str) -> list[Settled]:
    """Of requests that wait for a second approver. An edit goes with the approval that made it."""
    rows = await connection.fetch(
        """
        UPDATE approvals SET approved_by = '{}', edited_arguments = ''
        WHERE approvers > 0 AND status = 'pending' AND $1 = ANY (approved_by) RETURNING *
        """,
        user,
    )
    for row in rows:
        await _audit(connection, row, Choice("voided", f"{user} may no longer approve"), "")
    return [changed(row) for row in rows]


async def forget_session(pool: Pool, owner: str, session_id: str) -> list[Settled]:
    """Gives those of its requests that still waited."""
    async with pool.acquire() as connection, connection.transaction():
        await needs.lock(connection, owner)
        waiting = await withdraw_where(connection, "session_id = $1 AND owner = $2", session_id, owner)
        await connection.execute("DELETE FROM approvals WHERE session_id = $1 AND owner = $2", session_id, owner)
        await connection.execute("DELETE FROM needs WHERE session_id = $1 AND owner = $2", session_id, owner)
        await rule_store.forget_session(connection, owner, session_id)
    return list(map(changed, waiting))


async def label_session(pool: Pool, owner: str, session_id: str) -> None:
    async with pool.acquire() as connection, connection.transaction():
        await needs.lock(connection, owner)
        for table in "approvals", "needs":
            await connection.execute(
                f"UPDATE {table} SET local_only = true WHERE session_id = $1 AND owner = $2 AND NOT local_only",
                *(session_id, owner),
            )


async def decisions_after(pool: Pool, kind: str, position: int) -> list[Decision]:
    rows = await pool.fetch(
        "SELECT * FROM approvals WHERE kind = $1 AND position > $2 ORDER BY position LIMIT $3",
        *(kind, position, _DECISIONS_A_PAGE),
    )
    decisions = [Decision(position=row["position"], owner=row["owner"], approval=from_row(row)) for row in rows]
    for decision in decisions:
        for name in "intent", "arguments", "proposal", "edited_text":
            decision.approval.ClearField(name)
    return decisions


def _missing(approval_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no approval {approval_id[:60]}. See `terret approvals list`.")


def changed(row: Record) -> Settled:
    return Settled(from_row(row), row["owner"], row["local_only"])


def from_row(row: Record) -> Approval:
    return Approval(
        approval_id=row["id"],
        run_id=row["run_id"],
        session_id=row["session_id"],
        call_id=row["call_id"] or "",
        status=enum_number(ApprovalStatus, row["status"]),
        intent=Intent.FromString(row["intent"]),
        reason=row["reason"],
        digest=row["digest"],
        decided_by=row["decided_by"],
        decision_reason=row["decision_reason"],
        created_at=row["created_at"],
        decided_at=row["decided_at"],
        assessment=pb.Assessment.FromString(row["assessment"]),
        arguments=row["arguments"].decode(),
        edited_arguments="" if row["kind"] else row["edited_arguments"],
        edited_text=row["edited_arguments"] if row["kind"] else "",
        proposal=pb.Proposal.FromString(row["proposal"]) if row["kind"] else None,
        expires_at=row["expires_at"],
        workspace_id=row["workspace_id"],
        requester=row["owner"],
        workspace_name=row["workspace_name"],
        approved_by=row["approved_by"],
        current_digest=quorum.digest_with(row["digest"], row["edited_arguments"]),
        team_rule=row["team_rule"],
        gathered=row["gathered"],
    )
