"""How each named agent's work has gone.

The interval is Wilson's, at 95%. A cancelled child counts for nothing, and a workspace's agent has a record for that
workspace only.
"""

from collections.abc import Sequence

from terret.foundation.db import Connection, Pool
from terret.foundation.intervals import wilson
from terret.v1.agent_parts_pb2 import AgentRecord, NamedAgent

_COUNTS = ("successes", "failures", "checks_passed", "checks_failed")


async def note(
    connection: Connection, owner: str, agent: NamedAgent, succeeded: bool | None, check_passed: bool | None = None
) -> None:
    """None leaves that count as it is."""
    await connection.execute(
        f"""
        INSERT INTO agent_records AS had SELECT $1, nullif($2, ''), $3, $4, $5, $6, $7
        WHERE $2 = '' OR EXISTS (SELECT FROM workspaces WHERE id = $2)
        ON CONFLICT (owner, workspace_id, name)
        DO UPDATE SET {", ".join(f"{count} = had.{count} + excluded.{count}" for count in _COUNTS)}
        """,
        *(owner, agent.workspace_id, agent.name),
        *(int(value is wanted) for value in (succeeded, check_passed) for wanted in (True, False)),
    )


async def add_to(database: Pool | Connection, owner: str, agents: Sequence[NamedAgent]) -> None:
    if not agents:
        return
    rows = await database.fetch(
        "SELECT * FROM agent_records WHERE owner = $1 AND name = ANY ($2)", owner, [agent.name for agent in agents]
    )
    counts = {(row["workspace_id"] or "", row["name"]): {count: row[count] for count in _COUNTS} for row in rows}
    for agent in agents:
        record = agent.record
        record.CopyFrom(AgentRecord(**counts.get((agent.workspace_id, agent.name), {})))
        tried = record.successes + record.failures
        record.low, record.high = wilson(record.successes, tried) if tried else (0, 1)


def best(agents: Sequence[NamedAgent]) -> NamedAgent:
    """By the middle of its interval, so an untried agent comes after one that does well and before one that fails."""
    return max(agents, key=lambda agent: agent.record.low + agent.record.high)


def in_words(record: AgentRecord) -> str:
    if not (tried := record.successes + record.failures):
        return "no record yet"
    checks = record.checks_passed + record.checks_failed
    return f"{record.successes} of {tried} succeeded, 95% interval {record.low:.0%} to {record.high:.0%}" + (
        f"; {record.checks_passed} of {checks} checks passed" if checks else ""
    )
