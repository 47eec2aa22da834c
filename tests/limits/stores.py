"""Limits on what a user keeps. Where the API would take minutes to fill a store, its rows go straight to Postgres."""

from contextlib import asynccontextmanager

import asyncpg

from terret.foundation.wiring import POSTGRES_URL
from terret.v1.intake_pb2 import UPLOAD_CHANGE_WAITING
from tests.limits.fields import data, outcomes, skill
from tests.limits.rig import MIB, Case

WOOL = "---\nname: wool\ndescription: Washes wool.\n---\nUse cold water."


@asynccontextmanager
async def rows(rig, table, count, **columns):
    """The user's, until the block ends. A column's value is SQL, in which `n` is the row's number."""
    database = await asyncpg.connect(rig.stack.wiring()[POSTGRES_URL])
    try:
        await database.execute(
            f"""INSERT INTO {table} (owner, local_only, {", ".join(columns)})
                SELECT $1::text, false, {", ".join(columns.values())} FROM generate_series(1, $2::integer) n""",
            *(rig.user.name, count),
        )
        yield database
    finally:
        await database.execute(f"DELETE FROM {table} WHERE owner = $1", rig.user.name)
        await database.close()


def empty(columns):
    return dict.fromkeys(columns.split(), "''")


async def skills(rig):
    """The rows are of folders that could not be read, which count but leave nothing to index."""
    folder = {"scope": "'user'", "origin": "'added'", "problem": "'It has no SKILL.md.'", "warnings": "'{}'"}
    folder |= empty("workspace_id machine digest stamp source_digest")
    async with rows(rig, "skill.skills", 100_000, id="$1 || n", name="'n' || n", source="'n' || n", **folder):
        return await rig.over_http("AddSkills", skill(WOOL))


async def uses(rig):
    await rig.over_http("AddSkills", skill(WOOL))
    async with rows(rig, "skill.imported_uses", 50_000, key="$1 || n", skill_id="'gone'", request="'Go'"):
        return await rig.over_http("ImportSkillUses", {"uses": [{"request": "Wash my jumper", "skill": "wool"}]})


async def uploads(rig):
    """Each row is held, as by a worker that reads it. Postgres compresses them to 12 MiB."""
    waiting = {"change": f"{UPLOAD_CHANGE_WAITING}", "weight": "1", "held_until": "now() + interval '1 hour'"}
    content = f"convert_to(repeat(repeat('a', 1024), {MIB // 1024}), 'UTF8')"
    name = "sha256(convert_to($1 || n, 'UTF8'))"
    async with rows(rig, "research.uploads", 1025, name=name, data=content, **waiting, **empty("origin path sha256")):
        return await rig.over_http("AddFiles", {"origin": "/notes", "files": [{"path": "a.txt", "data": data("Wool")}]})


async def memories(rig):
    fact = {"kind": "'fact'", "text": "'Bale ' || n || ' is sold.'", "origin": "'person'"}
    fact |= empty("workspace_id workspace_name subject source session_id run_id copy_of")
    async with rows(rig, "research.memories", 10_000, id="$1 || n", thread="$1 || n", **fact) as database:
        await database.execute("INSERT INTO research.memory_revisions (owner) VALUES ($1)", rig.user.name)
        return await rig.over_http("AddMemory", {"text": "Linen dries quickly.", "kind": "fact"})


async def imports(rig):
    in_use = {"name": "'a'", "models": "'{lab/coder}'", "prompts": "2", "outcomes": "2", "scope": "$1", "position": "n"}
    async with rows(rig, "router.imports", 1000, id="$1 || n", idempotency_key="n", **in_use):
        return await rig.over_http("BeginImport", outcomes())


CASES = [
    Case("Store: 100,001 skills", "^413 .*100,000 skills", skills),
    Case("Store: 50,001 imported uses", "^413 .*50,000 imported uses, and have 50,000", uses),
    Case("Store: 1 GiB of waiting uploads", "^429 Retry-After Over 1 GiB", uploads),
    Case("Store: 10,001 memories", "^413 .*10,000 memories", memories),
    Case("Store: 1,001 imports of outcomes", "^413 .*1,000 imports", imports),
]
