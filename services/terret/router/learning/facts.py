"""Keeps the outcomes of runs up with agent-runtime's facts."""

from collections.abc import Mapping, Sequence
from datetime import UTC

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.embeddings import Embedder
from terret.foundation.following import follow
from terret.foundation.rpc import NO_ONE, Peers
from terret.foundation.subjects import RUN_FACT
from terret.router.learning import signals, versions
from terret.router.learning.features import describe
from terret.v1.facts_pb2 import (
    RUN_FACT_KIND_DELETED,
    RUN_FACT_KIND_MADE_LOCAL_ONLY,
    RUN_FACT_KIND_REDONE,
    RUN_FACT_KIND_UNDONE,
    ListRunFactsRequest,
    ListRunFactsResponse,
    RunFact,
)

# How often to look for facts whose wake-up was lost.
_SWEEP_SECONDS = 15
# Whether a row is part of an estimate. A run that only completed joins them at the end of its day.
_COUNTS = f"features IS NOT NULL OR {versions.day_of('at')} < {versions.day_of('now()')}"


async def follow_facts(pool: Pool, embedder: Embedder, bus: Bus, peers: Peers) -> None:
    await follow(
        "facts",
        lambda wake: bus.consume(RUN_FACT, "router", wake),
        lambda: _catch_up(pool, embedder, peers),
        _SWEEP_SECONDS,
    )


async def _catch_up(pool: Pool, embedder: Embedder, peers: Peers) -> None:
    while True:
        position = await pool.fetchval("SELECT position FROM fact_cursor")
        page = await peers.call(ListRunFactsRequest(after_position=position), ListRunFactsResponse, NO_ONE)
        if not page.facts:
            return
        await _take(pool, embedder, position, page.facts)


async def _take(pool: Pool, embedder: Embedder, position: int, facts: Sequence[RunFact]) -> None:
    """The cursor moves in the same transaction as the outcomes, so each fact counts once."""
    read = await _read(pool, facts)
    # Embedding is too slow for a transaction.
    described = {}
    for fact in facts:
        if fact.position in read and read[fact.position][0].is_news:
            name, features = await describe(fact.prompt, embedder)
            described[fact.position] = name, features.pack()
    async with pool.acquire() as connection, connection.transaction():
        if not await connection.fetchval(
            "UPDATE fact_cursor SET position = $2 WHERE position = $1 RETURNING true", position, facts[-1].position
        ):
            # Another router got there first.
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
