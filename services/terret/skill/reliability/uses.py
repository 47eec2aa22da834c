"""The stored uses of skills."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC

from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.skill.reliability import outcomes, tallies
from terret.v1 import facts_pb2
from terret.v1.facts_pb2 import RunFact
from terret.v1.skill_parts_pb2 import SkillRef
from terret.v1.skill_reliability_pb2 import RecordedSkillUse, UseOutcome

_NEXT_LESSON = "nextval('lesson_positions')"


@dataclass(frozen=True)
class Lesson:
    """A request for which a skill was chosen, and which went well. It replaces the last for its run and skill."""

    position: int
    run_id: str
    skill_id: str
    owner: str
    local_only: bool
    # Empty where the lesson is taken back.
    prompt: str


async def lessons_after(pool: Pool, position: int, limit: int) -> list[Lesson]:
    rows = await pool.fetch(
        """
        SELECT lesson_position AS position, run_id, skill_id, owner, local_only, prompt FROM uses
        WHERE lesson_position > $1 ORDER BY lesson_position LIMIT $2
        """,
        *(position, limit),
    )
    return [Lesson(**row) for row in rows]


async def record(connection: Connection, facts: Sequence[RunFact]) -> None:
    """Call this in a transaction."""
    # Positions must commit in order, or a reader's cursor could pass one that is not yet visible.
    await connection.execute("SELECT FROM use_cursor FOR UPDATE")
    changed = {(fact.owner, skill_id) for fact in facts for skill_id in await _apply(connection, fact)}
    await tallies.remake(connection, changed)


async def _apply(connection: Connection, fact: RunFact) -> list[str]:
    """Gives the ids of the skills whose uses changed."""
    if fact.kind == facts_pb2.RUN_FACT_KIND_DELETED:
        return await _amend(
            connection,
            fact,
            "outcome = 'deleted', prompt = '', session_id = '', model = '', succeeded = NULL, weight = 0",
        )
    if fact.kind == facts_pb2.RUN_FACT_KIND_MADE_LOCAL_ONLY:
        return await _amend(connection, fact, "local_only = true")
    if not fact.skills:
        return []
    undone = fact.kind == facts_pb2.RUN_FACT_KIND_UNDONE
    if fact.kind in (facts_pb2.RUN_FACT_KIND_RATED, facts_pb2.RUN_FACT_KIND_CHECKED):
        undone = bool(await connection.fetchval("SELECT undone FROM uses WHERE run_id = $1", fact.run_id))
    outcome = outcomes.read(fact, undone)
    await connection.executemany(
        f"""
        INSERT INTO uses (
            run_id, skill_id, digest, name, owner, local_only, session_id, model, chosen, undone, outcome, succeeded,
            weight, at, prompt, lesson_position
        )
        VALUES (
            $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15,
            CASE WHEN $15 <> '' THEN {_NEXT_LESSON} END
        )
        ON CONFLICT (run_id, skill_id) DO UPDATE
        SET local_only = uses.local_only OR $6, undone = $10, outcome = $11, succeeded = $12, weight = $13,
            prompt = $15, lesson_position = CASE
                WHEN uses.prompt <> $15 OR ($15 <> '' AND $6 AND NOT uses.local_only) THEN {_NEXT_LESSON}
                ELSE uses.lesson_position
            END
        """,
        [
            (
                *(fact.run_id, use.skill.skill_id, use.skill.digest, as_text(use.skill.name)),
                *(fact.owner, fact.local_only, fact.session_id, as_text(fact.model), use.chosen, undone),
                *(outcome.name, outcome.succeeded, outcomes.weight(outcome, use.chosen), fact.time.ToDatetime(UTC)),
                as_text(fact.prompt.strip()) if use.chosen and outcome.succeeded else "",
            )
            for use in fact.skills
        ],
    )
    return [use.skill.skill_id for use in fact.skills]


async def _amend(connection: Connection, fact: RunFact, changes: str) -> list[str]:
    rows = await connection.fetch(
        f"""
        UPDATE uses
        SET {changes}, lesson_position = CASE WHEN prompt <> '' THEN {_NEXT_LESSON} ELSE lesson_position END
        WHERE run_id = $1 RETURNING skill_id
        """,
        fact.run_id,
    )
    return [row["skill_id"] for row in rows]


async def page(pool: Pool, owner: str, skill_id: str, *, before: str, limit: int) -> list[RecordedSkillUse]:
    rows = await pool.fetch(
        """
        SELECT * FROM uses WHERE owner = $1 AND skill_id = $2 AND run_id < $3 AND outcome <> 'deleted'
        ORDER BY run_id DESC LIMIT $4
        """,
        *(owner, as_text(skill_id), as_text(before) or "~", limit),
    )
    return [
        RecordedSkillUse(
            skill=SkillRef(skill_id=row["skill_id"], digest=row["digest"], name=row["name"]),
            outcome=enum_number(UseOutcome, row["outcome"]),
            time=row["at"],
            **{name: row[name] for name in ("run_id", "session_id", "model", "chosen", "weight", "local_only")},
        )
        for row in rows
    ]
