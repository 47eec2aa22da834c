"""What becomes of memories and corrections when a run finishes, or its session is labelled or deleted."""

from collections.abc import Iterator, Sequence

from terret.foundation import live_settings
from terret.foundation.db import Connection
from terret.foundation.ids import new_id
from terret.research.memory.corrections import corrections_in
from terret.research.memory.shelves import label, revise
from terret.v1.facts_pb2 import RUN_FACT_KIND_DELETED, RUN_FACT_KIND_FINISHED, RunFact

_OF_SESSIONS = "id IN (SELECT proposal_id FROM corrections WHERE session_id = ANY ($1))"


async def take_facts(connection: Connection, facts: Sequence[RunFact]) -> set[str]:
    """In the transaction that moves the cursor. Gives the owners for whom something may have changed."""
    rows = [
        (new_id("cor"), fact.owner, fact.local_only, fact.workspace_id, fact.session_id, fact.run_id, text)
        for fact in facts
        if fact.kind == RUN_FACT_KIND_FINISHED and live_settings.current().memory.propose_after
        for text in dict.fromkeys(_corrections(fact))
    ]
    if rows:
        await connection.executemany("INSERT INTO corrections VALUES ($1, $2, $3, $4, $5, $6, $7)", rows)
    if closed := list({fact.session_id for fact in facts if fact.local_only}):
        await label(connection, closed)
        await connection.execute("UPDATE corrections SET local_only = true WHERE session_id = ANY ($1)", closed)
        await connection.execute(
            f"""
            UPDATE preference_proposals SET local_only = true, revision = revision + 1
            WHERE NOT local_only AND {_OF_SESSIONS}
            """,
            closed,
        )
    if deleted := list({fact.session_id for fact in facts if fact.kind == RUN_FACT_KIND_DELETED}):
        await _after_deletion(connection, deleted)
    return {row[1] for row in rows} | {fact.owner for fact in facts if fact.session_id in (*closed, *deleted)}


def _corrections(fact: RunFact) -> Iterator[str]:
    yield from corrections_in(fact.prompt, answering=fact.said.follows_reply)
    for text in fact.said.steers:
        yield from corrections_in(text, answering=True)
    for text in fact.said.denials:
        yield from corrections_in(text, answering=True, denial=True)


async def _after_deletion(connection: Connection, sessions: list[str]) -> None:
    """A memory is meant to outlive its session, so it loses only the link. What was merely overheard goes."""
    unlinked = await connection.fetch(
        "UPDATE memories SET session_id = '', run_id = '' WHERE session_id <> '' AND session_id = ANY ($1) RETURNING owner",
        sessions,
    )
    await revise(connection, (row["owner"] for row in unlinked))
    await connection.execute(
        f"""
        WITH closed AS (
            UPDATE preference_proposals SET status = 'closed', text = '', revision = revision + 1
            WHERE status = 'waiting' AND {_OF_SESSIONS} RETURNING id
        )
        UPDATE corrections SET proposal_id = NULL, examined = false WHERE proposal_id IN (SELECT id FROM closed)
        """,
        sessions,
    )
    await connection.execute("DELETE FROM corrections WHERE session_id = ANY ($1)", sessions)
