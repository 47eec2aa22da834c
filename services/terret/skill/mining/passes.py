"""One pass over an owner's latest runs: finds their procedures, and brings the candidates into line with them.

A procedure that is nearly a candidate's steps, or another view of its runs, makes nothing new. Rejected and rolled-back
candidates keep their steps for this. One that is taken mostly by runs that had loaded one skill is covered by that
skill, and gets no draft. A candidate goes when it has successes left in fewer than three sessions.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from terret.foundation import live_settings
from terret.foundation.db import Connection, Pool
from terret.foundation.ids import new_id
from terret.skill.mining import store
from terret.skill.mining.corpus import Corpus, Trace
from terret.skill.mining.procedures import MAX_PROCEDURES, Procedure, followers, mine
from terret.skill.mining.store import Candidate, Stage

WINDOW_RUNS = 500
MAX_EVIDENCE = 50
_MAX_CANDIDATES = 1000


@dataclass(frozen=True)
class _Plan:
    # By candidate. Those that are left out are to be removed.
    kept: dict[str, Procedure]
    new: list[Procedure]


async def run_pass(pool: Pool, owner: str, lease: datetime) -> bool:
    """Says whether it counted, which it does only while the owner's `mining_until` is still `lease`."""
    rows = await pool.fetch("SELECT * FROM mined_runs WHERE owner = $1 ORDER BY run_id DESC", owner)
    traces = [Trace(row["run_id"], row["session_id"], row["succeeded"], row["steps"]) for row in rows]
    known = await store.select(pool, f"owner = $1 ORDER BY id DESC LIMIT {_MAX_CANDIDATES}", owner)
    labelled = {row["run_id"] for row in rows if row["local_only"]}
    plan = await asyncio.to_thread(_plan, traces, known[::-1], labelled, live_settings.current().skills.mining)
    chosen = {row["run_id"]: row["skill_ids"] for row in rows}
    async with store.changing(pool, owner) as connection:
        if lease != await connection.fetchval("SELECT mining_until FROM mining_owners WHERE owner = $1", owner):
            return False
        now = {each.id: each for each in await store.select(connection, "id = ANY ($1)", [each.id for each in known])}
        stored = defaultdict(set)
        for row in await connection.fetch("SELECT * FROM evidence WHERE candidate_id = ANY ($1)", list(now)):
            stored[row["candidate_id"]].add(row["run_id"])
        for candidate in known:
            if now.get(candidate.id) != candidate:
                # It moved on meanwhile, so it is left to another pass.
                await connection.execute("UPDATE mining_owners SET changes = changes + 1 WHERE owner = $1", owner)
            elif procedure := plan.kept.get(candidate.id):
                await _keep(connection, candidate, procedure, stored[candidate.id])
        for candidate in known:
            if candidate.id not in plan.kept and now.get(candidate.id) == candidate:
                await store.remove(connection, candidate.id)
        for procedure in plan.new:
            await _add(connection, owner, procedure, chosen)
        if len(rows) > WINDOW_RUNS:
            await _prune(connection, owner, rows[WINDOW_RUNS - 1]["run_id"])
    return True


def _plan(traces: Sequence[Trace], known: Sequence[Candidate], labelled: set[str], searching: bool) -> _Plan:
    """`traces` has the newest first, and `known` the oldest."""
    corpus = Corpus(traces)
    standing = {each.id: Procedure(tuple(each.steps), followers(corpus, tuple(each.steps))) for each in known}
    # Until something is spent on a candidate or decided about it, it is only what the latest pass finds.
    loose = [each.id for each in known if each.state == Stage.FOUND and not (each.asked_at or each.attempts)]
    kept = {each.id: standing[each.id] for each in known if each.id not in loose and _lasts(each, standing[each.id])}
    new = []
    for found in mine(traces[:WINDOW_RUNS]) if searching else []:
        procedure = Procedure(found.steps, followers(corpus, found.steps))
        if not any(map(procedure.is_like, kept.values())):
            if same := next((name for name in loose if procedure.is_like(standing[name])), None):
                kept[same] = procedure
            else:
                new.append(procedure)
    aged = {trace.run_id for trace in traces[WINDOW_RUNS if searching else 0 :]}
    for name in loose:
        # One that was missed only because its runs are no longer searched stays.
        procedure = standing[name]
        unseen = any(run.run_id in aged for run in procedure.runs)
        if name not in kept and unseen and procedure.recurs and not any(map(procedure.is_like, [*kept.values(), *new])):
            kept[name] = procedure
    undrafted = sum(each.id in kept and each.state == Stage.FOUND for each in known)
    return _Plan(_with_evidence(kept, known, labelled), new[: max(MAX_PROCEDURES - undrafted, 0)])


def _lasts(candidate: Candidate, procedure: Procedure) -> bool:
    if candidate.decided or candidate.stage is Stage.HARMFUL:
        return True
    return procedure.recurs and (candidate.stage is not Stage.COVERED or bool(candidate.skill_id or candidate.same_as))


def _with_evidence(
    kept: Mapping[str, Procedure], known: Sequence[Candidate], labelled: set[str]
) -> dict[str, Procedure]:
    """A candidate also gets the runs of those that it covers. One that is past taking the label gets none with it."""
    runs = {name: {run.run_id: run for run in procedure.runs} for name, procedure in kept.items()}
    for each in known:
        if each.id in runs and each.same_as in runs:
            runs[each.same_as] |= runs[each.id]
    return {
        each.id: Procedure(
            kept[each.id].steps,
            [
                run
                for name, run in sorted(runs[each.id].items(), reverse=True)
                if each.local_only or each.state == Stage.FOUND or name not in labelled
            ],
        )
        for each in known
        if each.id in kept
    }


def _evidence(procedure: Procedure) -> set[str]:
    """The latest runs, and the latest successes of ten sessions, which a burst of others must not push out."""
    by_session = {run.session_id: run.run_id for run in reversed(procedure.runs) if run.succeeded}
    return {run.run_id for run in procedure.runs[:MAX_EVIDENCE]} | set(sorted(by_session.values())[-10:])


async def _keep(connection: Connection, candidate: Candidate, procedure: Procedure, stored: set[str]) -> None:
    if list(procedure.steps) != candidate.steps:
        await store.update(connection, candidate.id, steps=procedure.steps)
    if (wanted := _evidence(procedure)) != stored:
        await _set_evidence(connection, candidate.id, wanted, candidate.state == Stage.FOUND)
    if candidate.draft and not candidate.decided:
        await store.offer(connection, candidate.id)


async def _add(connection: Connection, owner: str, procedure: Procedure, chosen: Mapping[str, list[str]]) -> None:
    candidate_id = new_id("cnd")
    await connection.execute(
        "INSERT INTO candidates (id, owner, local_only, steps) VALUES ($1, $2, false, $3)",
        *(candidate_id, owner, procedure.steps),
    )
    await _set_evidence(connection, candidate_id, _evidence(procedure), takes_label=True)
    successes = [run.run_id for run in procedure.runs if run.succeeded]
    for skill_id, uses in Counter(skill for run_id in successes for skill in chosen[run_id]).most_common(1):
        if uses > len(successes) / 2:
            note = "Most of its runs were following a skill already."
            await store.update(connection, candidate_id, stage=Stage.COVERED, skill_id=skill_id, note=note, due_at=None)


async def _set_evidence(connection: Connection, candidate_id: str, run_ids: set[str], takes_label: bool) -> None:
    """It goes by the runs' rows as they are now, since one may have been deleted or labelled during the search."""
    values = candidate_id, list(run_ids)
    await connection.execute("DELETE FROM evidence WHERE candidate_id = $1 AND run_id <> ALL ($2)", *values)
    if takes_label:
        await connection.execute(
            """UPDATE candidates SET local_only = true
               WHERE id = $1 AND EXISTS (SELECT FROM mined_runs WHERE run_id = ANY ($2) AND local_only)""",
            *values,
        )
    await connection.execute(
        """INSERT INTO evidence
           SELECT id, run_id, runs.owner, runs.local_only FROM mined_runs runs, candidates
           WHERE id = $1 AND run_id = ANY ($2) AND runs.local_only <= candidates.local_only
           ON CONFLICT DO NOTHING""",
        *values,
    )


async def _prune(connection: Connection, owner: str, oldest: str) -> None:
    """Older runs stay only for a candidate that may yet be drafted, tried or decided, or whose draft came from them."""
    await connection.execute(
        f"""DELETE FROM mined_runs WHERE owner = $1 AND run_id < $2 AND run_id NOT IN (
                SELECT run_id FROM evidence JOIN {store.CANDIDATES} ON id = candidate_id
                WHERE candidates.owner = $1 AND {store.UNDECIDED}
                UNION ALL SELECT unnest(drafted_from || tried_on) FROM candidates WHERE owner = $1
            )""",
        *(owner, oldest),
    )
