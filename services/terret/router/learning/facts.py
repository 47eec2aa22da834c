"""Keeps the outcomes of runs up with agent-runtime's facts."""

from collections.abc import Mapping, Sequence
from datetime import UTC

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.embeddings import Embedder
from terret.foundation.peers import Peers
from terret.foundation.run_facts import Page, follow_run_facts
from terret.router.learning import signals, versions
from terret.router.learning.features import describe
from terret.v1.facts_pb2 import (
    RUN_FACT_KIND_DELETED,
    RUN_FACT_KIND_MADE_LOCAL_ONLY,
    RUN_FACT_KIND_REDONE,
    RUN_FACT_KIND_UNDONE,
    RunFact,
)

# Whether a row is part of an estimate. A run that only completed joins them at the end of its day.
_COUNTS = f"features IS NOT NULL OR {versions.day_of('at')} < {versions.day_of('now()')}"


async def follow_facts(pool: Pool, embedder: Embedder, bus: Bus, peers: Peers) -> None:
    await follow_run_facts(pool, bus, peers, "router", "fact_cursor", lambda page: _take(pool, embedder, page))


async def _take(pool: Pool, embedder: Embedder, page: Page) -> None:
    facts = page.facts
    read = await _read(pool, facts)
    # Embedding is too slow for a transaction.
    described = {}
    for fact in facts:
        if fact.position in read and read[fact.position][0].is_news:
            name, features = await describe(fact.prompt, embedder)
            described[fact.position] = name, features.pack()
    async with pool.acquire() as connection, connection.transaction():
        if not await page.claim(connection):
            return
        changed = {fact.owner for fact in facts if await _apply(connection, fact, read, described)}
        for owner in sorted(changed):
            await versions.advance(connection, owner, "runs")


async def _read(pool: Pool, facts: Sequence[RunFact]) -> dict[int, tuple[signals.Signal, bool]]:
    """By position, for the facts that judge a model: the signal, and whether the run is undone by then."""
    rows = await pool.fetch("SELECT run_id FROM outcomes WHERE run_id = ANY($1) AND undone", [f.run_id for f in facts])
    undone = {row["run_id"] for row in rows}
    read = {}
    for fact in facts:
        if fact.kind == RUN_FACT_KIND_UNDONE:
            undone.add(fact.run_id)
        elif fact.kind == RUN_FACT_KIND_REDONE:
            undone.discard(fact.run_id)
        if fact.model and fact.kind not in (RUN_FACT_KIND_DELETED, RUN_FACT_KIND_MADE_LOCAL_ONLY):
            read[fact.position] = signals.read(fact, fact.run_id in undone), fact.run_id in undone
    return read


async def _apply(
    connection: Connection,
    fact: RunFact,
    read: Mapping[int, tuple[signals.Signal, bool]],
    described: Mapping[int, tuple[str, bytes]],
) -> bool:
    """Says whether an estimate may have changed."""
    if fact.kind == RUN_FACT_KIND_MADE_LOCAL_ONLY:
        await connection.execute("UPDATE outcomes SET local_only = true WHERE run_id = $1", fact.run_id)
        return False
    counted = await connection.fetchval(f"DELETE FROM outcomes WHERE run_id = $1 RETURNING {_COUNTS}", fact.run_id)
    if fact.position not in read:
        return bool(counted)
    signal, undone = read[fact.position]
    counts = await connection.fetchval(
        f"""INSERT INTO outcomes (run_id, owner, local_only, model, category, at, succeeded, cost_usd, undone, signal,
                                  weight, embedder, features)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) RETURNING {_COUNTS}""",
        fact.run_id,
        fact.owner,
        fact.local_only,
        as_text(fact.model),
        fact.category,
        fact.time.ToDatetime(UTC),
        signal.succeeded,
        fact.cost_usd,
        undone,
        signal.name,
        signal.weight,
        *described.get(fact.position, ("", None)),
    )
    return bool(counted or counts)
