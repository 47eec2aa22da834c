"""What becomes of memories and corrections when a run finishes, or its session is labelled or deleted."""

from collections.abc import Callable, Iterator

from terret.foundation import live_settings
from terret.foundation.db import Connection
from terret.foundation.ids import new_id
from terret.research.memory.corrections import corrections_in
from terret.research.memory.shelves import label, revise
from terret.v1.facts_pb2 import RUN_FACT_KIND_DELETED, RUN_FACT_KIND_FINISHED, RunFact

_OF_SESSION = "id IN (SELECT proposal_id FROM corrections WHERE session_id = $1)"


async def note_fact(wake: Callable[[], None], connection: Connection, fact: RunFact) -> None:
    """`wake` is called where a proposal may follow or change."""
    changed = False
    if fact.kind == RUN_FACT_KIND_FINISHED and live_settings.current().memory.propose_after:
        for text in dict.fromkeys(_corrections(fact)):
            changed = True
            await connection.execute(
                "INSERT INTO corrections VALUES ($1, $2, $3, $4, $5, $6, $7)",
                *(new_id("cor"), fact.owner, fact.local_only, fact.workspace_id, fact.session_id, fact.run_id, text),
            )
    if fact.local_only:
        changed |= await _after_labelling(connection, fact.session_id)
    if fact.kind == RUN_FACT_KIND_DELETED:
        changed |= await _after_deletion(connection, fact.session_id)
    if changed:
        wake()


def _corrections(fact: RunFact) -> Iterator[str]:
    yield from corrections_in(fact.prompt, answering=fact.said.follows_reply)
    for text in fact.said.steers:
        yield from corrections_in(text, answering=True)
    for text in fact.said.denials:
        yield from corrections_in(text, answering=True, denial=True)


async def _after_labelling(connection: Connection, session_id: str) -> bool:
    await label(connection, [session_id])
    query = "UPDATE corrections SET local_only = true WHERE session_id = $1 AND NOT local_only RETURNING true"
    if not await connection.fetchval(query, session_id):
        return False
    await connection.execute(
        f"UPDATE preference_proposals SET local_only = true, revision = revision + 1 WHERE {_OF_SESSION}", session_id
    )
    return True


async def _after_deletion(connection: Connection, session_id: str) -> bool:
    """A memory is meant to outlive its session, so it loses only the link. What was merely overheard goes."""
    unlink = "UPDATE memories SET session_id = '', run_id = '' WHERE session_id <> '' AND session_id = $1"
    await revise(connection, (row[0] for row in await connection.fetch(f"{unlink} RETURNING owner", session_id)))
    await connection.execute(
        f"""
        WITH closed AS (
            UPDATE preference_proposals SET status = 'closed', text = '', revision = revision + 1
            WHERE status = 'waiting' AND {_OF_SESSION} RETURNING id
        )
        UPDATE corrections SET proposal_id = NULL, examined = false WHERE proposal_id IN (SELECT id FROM closed)
        """,
        session_id,
    )
    return bool(await connection.fetchval("DELETE FROM corrections WHERE session_id = $1 RETURNING true", session_id))
