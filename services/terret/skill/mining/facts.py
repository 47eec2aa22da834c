"""Keeps the runs that are mined up with agent-runtime's facts."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from terret.foundation import live_settings
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.peers import Peers
from terret.foundation.redaction import without_secrets
from terret.foundation.run_facts import Page
from terret.skill.mining import store
from terret.skill.mining.logs import read_log
from terret.skill.mining.procedures import MIN_LENGTH
from terret.skill.mining.steps import trace
from terret.skill.mining.store import NO_DRAFT, Stage
from terret.skill.trials import store as trials
from terret.v1 import facts_pb2 as pb
from terret.v1.events_pb2 import RUN_STATUS_COMPLETED

_PROMPT_CHARACTERS = 200


async def take(pool: Pool, peers: Peers, changed: Callable[[], None], page: Page) -> None:
    traces = await _traces(peers, page.facts)
    async with pool.acquire() as connection, connection.transaction():
        if not await page.claim(connection):
            return
        for fact in page.facts:
            await _apply(connection, fact, traces.get(fact.position, []))
            await trials.note_fact(connection, fact)
    if traces or any(fact.kind != pb.RUN_FACT_KIND_FINISHED for fact in page.facts):
        changed()


async def _traces(peers: Peers, facts: Sequence[pb.RunFact]) -> dict[int, list[str]]:
    """By position, for the runs that are long enough to hold a procedure. It also hides their prompts' secrets."""
    traces = {}
    for fact in facts:
        if fact.kind == pb.RUN_FACT_KIND_FINISHED and fact.calls and live_settings.current().skills.mining:
            log = await read_log(peers, fact.owner, fact.run_id)
            if len(steps := await asyncio.to_thread(trace, log.calls)) >= MIN_LENGTH:
                traces[fact.position] = steps
                fact.prompt = without_secrets(fact.prompt)
    return traces


async def _apply(connection: Connection, fact: pb.RunFact, steps: list[str]) -> None:
    finished = fact.kind == pb.RUN_FACT_KIND_FINISHED
    news = (
        bool(steps)
        if finished
        else await connection.fetchval("SELECT EXISTS (SELECT FROM mined_runs WHERE run_id = $1)", fact.run_id)
    )
    await connection.execute(
        """INSERT INTO mining_owners AS known (owner, last_run_at, changes) VALUES ($1, $2, $3)
           ON CONFLICT (owner) DO UPDATE
           SET last_run_at = greatest(known.last_run_at, $2), changes = known.changes + $3""",
        *(fact.owner, fact.time.ToDatetime(UTC), int(news)),
    )
    if not news:
        return
    match fact.kind:
        case pb.RUN_FACT_KIND_FINISHED:
            await connection.execute(
                """INSERT INTO mined_runs (run_id, owner, local_only, session_id, workspace_id, finished_at, completed,
                                           prompt, steps, skill_ids)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)""",
                *(fact.run_id, fact.owner, fact.local_only, fact.session_id, fact.workspace_id),
                *(fact.time.ToDatetime(UTC), fact.status == RUN_STATUS_COMPLETED and not fact.check),
                *(as_text(fact.prompt[:_PROMPT_CHARACTERS]), steps),
                [use.skill.skill_id for use in fact.skills if use.chosen],
            )
        case pb.RUN_FACT_KIND_CHECKED:
            passed = fact.check == pb.RUN_CHECK_PASSED
            await connection.execute("UPDATE mined_runs SET completed = $2 WHERE run_id = $1", fact.run_id, passed)
        case pb.RUN_FACT_KIND_RATED:
            bad = fact.rating == pb.RATING_BAD
            await connection.execute("UPDATE mined_runs SET rated_bad = $2 WHERE run_id = $1", fact.run_id, bad)
        case pb.RUN_FACT_KIND_UNDONE | pb.RUN_FACT_KIND_REDONE:
            undone = fact.kind == pb.RUN_FACT_KIND_UNDONE
            await connection.execute("UPDATE mined_runs SET undone = $2 WHERE run_id = $1", fact.run_id, undone)
        case pb.RUN_FACT_KIND_DELETED:
            await _forget(connection, fact)
        case pb.RUN_FACT_KIND_MADE_LOCAL_ONLY:
            await _label(connection, fact)


async def _forget(connection: Connection, fact: pb.RunFact) -> None:
    """A draft may quote the runs that it was written from, so it goes with any of them."""
    for candidate in await store.select(connection, "owner = $1 AND $2 = ANY (drafted_from)", fact.owner, fact.run_id):
        columns = NO_DRAFT
        if candidate.decided:
            # Its skill must still take the label from the other runs.
            columns = {"name": "", "description": "", "draft": ""}
        elif candidate.stage in (Stage.DRAFTED, Stage.TRIED):
            note = "Its draft was dropped, since a session that it was written from was deleted."
            columns = columns | store.AT_REST | {"stage": Stage.FOUND, "note": note, "due_at": datetime.now(UTC)}
        await store.update(connection, candidate.id, **columns)
        await store.offer(connection, candidate.id)
    await connection.execute("DELETE FROM mined_runs WHERE run_id = $1", fact.run_id)


async def _label(connection: Connection, fact: pb.RunFact) -> None:
    """A draft that owes nothing to the run loses it as evidence instead, and stays usable everywhere."""
    for table in "mined_runs", "evidence":
        await connection.execute(f"UPDATE {table} SET local_only = true WHERE run_id = $1", fact.run_id)
    for candidate in await store.select(
        connection,
        """owner = $1 AND NOT local_only
           AND ($2 = ANY (drafted_from || tried_on) OR id IN (SELECT candidate_id FROM evidence WHERE run_id = $2))""",
        *(fact.owner, fact.run_id),
    ):
        if candidate.state == Stage.FOUND or fact.run_id in candidate.drafted_from + candidate.tried_on:
            await store.update(connection, candidate.id, local_only=True)
            await store.offer(connection, candidate.id)
        else:
            await connection.execute(
                "DELETE FROM evidence WHERE candidate_id = $1 AND run_id = $2", candidate.id, fact.run_id
            )
