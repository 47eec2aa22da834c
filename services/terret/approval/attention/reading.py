"""Reads the log of routes, and the interruptions with what each gathered."""

from collections import Counter
from collections.abc import Sequence

from asyncpg import Record

from terret.approval import quorum
from terret.foundation.db import Pool, as_text
from terret.foundation.rpc import Caller
from terret.v1 import attention_pb2 as pb
from terret.v1.approvals_pb2 import Intent

_LINE_CHARACTERS = 200
_NOUNS = {
    pb.NEED_KIND_APPROVAL: "approval",
    pb.NEED_KIND_QUESTION: "question",
    pb.NEED_KIND_PAUSE: "paused run",
    pb.NEED_KIND_CONFLICT: "stuck task",
    pb.NEED_KIND_PROPOSAL: "proposal",
}
# A request's text and label are read from the request, so that they are erased and marked with it.
_NEEDS = """
SELECT needs.*, interruptions.created_at AS told_at, interruptions.reason AS told_because, approvals.headline,
       needs.local_only OR approvals.local_only IS TRUE AS private
FROM needs
LEFT JOIN interruptions ON interruptions.id = interruption_id
LEFT JOIN approvals ON approvals.id = approval_id
"""
STILL_WAITS = "interruptions.id IN (SELECT interruption_id FROM needs WHERE closed_at IS NULL)"


def headline(intent: Intent) -> str:
    line = " ".join((f"$ {intent.command}" if intent.command else intent.summary).split())
    return as_text(line if len(line) <= _LINE_CHARACTERS else f"{line[: _LINE_CHARACTERS - 1]}…")


def summary(needs: Sequence[pb.Need]) -> str:
    counts = Counter(need.kind for need in needs)
    *most, last = [f"{counts[kind]} {noun}{'s' * (counts[kind] > 1)}" for kind, noun in _NOUNS.items() if counts[kind]]
    return f"{', '.join(most)} and {last}" if most else last


async def log_page(pool: Pool, owner: str, waiting: bool, before: str, limit: int) -> list[pb.Need]:
    rows = await pool.fetch(
        f"""
        {_NEEDS} WHERE needs.owner = $1 AND needs.id < $2 {"AND closed_at IS NULL" * waiting}
        ORDER BY needs.id DESC LIMIT $3
        """,
        *(owner, as_text(before) or "~", limit),
    )
    return list(map(_need, rows))


async def interruptions(pool: Pool, caller: Caller, waiting: bool, before: str, limit: int) -> list[Record]:
    """One whose sessions have all been deleted is left out."""
    whose = ["owner = $1"] + ["for_approvers AND owner <> $1"] * quorum.is_approver(caller)
    which = STILL_WAITS if waiting else "EXISTS (SELECT FROM needs WHERE interruption_id = interruptions.id)"
    # Each has an index of its own.
    lists = (
        f"(SELECT * FROM interruptions WHERE {condition} AND id < $2 AND {which} ORDER BY id DESC LIMIT $3)"
        for condition in whose
    )
    return await pool.fetch(
        f"SELECT * FROM ({' UNION ALL '.join(lists)}) AS found ORDER BY id DESC LIMIT $3",
        *(caller.owner, as_text(before) or "~", limit),
    )


async def with_needs(pool: Pool, rows: Sequence[Record], reader: str) -> list[pb.Interruption]:
    found = {
        row["id"]: pb.Interruption(
            interruption_id=row["id"],
            created_at=row["created_at"],
            reason=row["reason"] if row["owner"] == reader else "",
            at_chat=row["at_chat"],
            for_approvers=row["for_approvers"],
            requester=row["owner"],
        )
        for row in rows
    }
    query = f"{_NEEDS} WHERE interruption_id = ANY ($1) ORDER BY needs.id"
    for row in await pool.fetch(query, list(found)) if found else ():
        need = _need(row)
        if row["owner"] != reader:
            need.run_id = need.task_id = need.agent = need.reason = need.told_because = ""
            need.ClearField("inputs")
        found[need.interruption_id].needs.append(need)
        found[need.interruption_id].waiting += row["closed_at"] is None
    whole = [interruption for interruption in found.values() if interruption.needs]
    for interruption in whole:
        interruption.summary = summary(interruption.needs)
    return whole


def _need(row: Record) -> pb.Need:
    need = pb.Need.FromString(row["need"])
    need.MergeFrom(
        pb.Need(
            need_id=row["id"],
            text=row["headline"],
            approval_id=row["approval_id"],
            local_only=row["private"],
            **{name: row[name] for name in ("created_at", "due_at", "told_at", "closed_at")},
            **{name: row[name] for name in ("subject_id", "interruption_id", "told_because", "proceeded")},
        )
    )
    return need
