"""Deletes the requests decided more than `retention.approvals_days` ago. The audit log keeps the decisions.

The attention log and interruptions go with them.
"""

from collections.abc import AsyncIterator
from datetime import datetime

from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1.events_pb2 import RUN_STATUS_COMPLETED
from terret.v1.runs_pb2 import GetRunRequest, Run

# Proposals stay: they belong to no run, and a skill's promotion rests on its own.
_NEXT = """
SELECT id, owner, run_id FROM approvals WHERE id > $1 AND kind = '' AND status <> 'pending' AND decided_at < $2
ORDER BY id LIMIT 200
"""
_ATTENTION = (
    "DELETE FROM needs WHERE id IN (SELECT id FROM needs WHERE closed_at < $1 LIMIT 500) RETURNING id",
    """
    DELETE FROM interruptions WHERE id IN (
        SELECT id FROM interruptions
        WHERE created_at < $1 AND NOT EXISTS (SELECT FROM needs WHERE interruption_id = interruptions.id) LIMIT 500
    )
    RETURNING id
    """,
)


async def delete_approvals(pool: Pool, peers: Peers, before: datetime) -> AsyncIterator[int]:
    after = ""
    while rows := await pool.fetch(_NEXT, after, before):
        after = rows[-1]["id"]
        # A run that has not finished may not have heard the decision yet, and shows it again before it acts.
        over = {run for run in {(row["owner"], row["run_id"]) for row in rows} if await _is_over(peers, *run)}
        ids = [row["id"] for row in rows if (row["owner"], row["run_id"]) in over]
        await pool.execute("DELETE FROM approvals WHERE id = ANY ($1)", ids)
        yield len(ids)
    for query in _ATTENTION:
        while rows := await pool.fetch(query, before):
            yield len(rows)


async def _is_over(peers: Peers, owner: str, run_id: str) -> bool:
    try:
        return (await peers.call(GetRunRequest(run_id=run_id), Run, Caller(owner))).status >= RUN_STATUS_COMPLETED
    except TerretError as error:
        if error.kind is not Kind.NOT_FOUND:
            raise
        return True
