"""Works out which stored skill each folder is, and stores what has changed."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from asyncpg import Record

from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.skill_limits import MAX_FOLDERS, MAX_PATH_BYTES
from terret.skill.library import store
from terret.skill.library.bundle import Bundle, Skipped, read_or_skip
from terret.skill.library.store import Place
from terret.v1 import skills_pb2 as pb
from terret.v1.skill_parts_pb2 import SkillFolder

_SYNCED_HERE = "keeper = $1 AND workspace_id = $2 AND machine = $3 AND origin = 'synced'"


@dataclass(frozen=True)
class Taken:
    skill_id: str
    change: pb.SkillChange
    previous_source: str = ""


def check_label(what: str, text: str) -> None:
    if len(text.encode()) > 2 * MAX_PATH_BYTES or "\0" in text:
        raise TerretError(Kind.INVALID, f"{what} has at most {2 * MAX_PATH_BYTES:,} bytes, and no NUL among them.")


async def _read(folders: Sequence[SkillFolder]) -> list[Bundle | Skipped]:
    if len(folders) > MAX_FOLDERS:
        raise TerretError(Kind.TOO_LARGE, f"A request holds at most {MAX_FOLDERS} skills. Send them in several.")
    for folder in folders:
        check_label("A source", folder.source)
        check_label("A stamp", folder.stamp)
    return await asyncio.to_thread(lambda: [read_or_skip(folder) for folder in folders])


async def add(pool: Pool, place: Place, folders: Sequence[SkillFolder], upload_id: str) -> list[Taken]:
    check_label("upload_id", upload_id)
    upload_id = upload_id or new_id("upl")
    found = [replace(read, stamp=upload_id) for read in await _read(folders)]
    async with pool.acquire() as connection, connection.transaction():
        await store.lock(connection)
        rows = await connection.fetch(
            """
            SELECT * FROM skills WHERE origin != 'synced' AND NOT removed AND id IN (
                SELECT id FROM skills WHERE keeper = $1 AND name = ANY($2)
                UNION SELECT id FROM skills WHERE keeper = $1 AND source = ANY($3)
            ) ORDER BY local_only DESC, id
            """,
            *(place.keeper, [read.name for read in found], [read.source for read in found]),
        )
        matched = _match(found, rows, upload_id)
        taken = [_compare(read, row) for read, row in zip(found, matched, strict=True)]
        same, changed = [], []
        for read, row, one in zip(found, matched, taken, strict=True):
            if row and _is_stored(read, row) and row["local_only"] >= place.labels(read.source):
                same.append(one.skill_id)
            else:
                changed.append((one.skill_id, read))
        await connection.execute("UPDATE skills SET stamp = $2 WHERE id = ANY($1)", same, upload_id)
        mended = {read.source for read in found if isinstance(read, Bundle) and read.source}
        await store.retire(connection, [row["id"] for row in rows if row["problem"] and row["source"] in mended])
        await store.put(connection, place, changed)
    return taken


def _match(found: Sequence[Bundle | Skipped], rows: Sequence[Record], upload_id: str) -> list[Record | None]:
    """A folder is the skill of its name from the same source, or else one that no other folder of the upload is.

    One that cannot be read is never a skill that could, so a broken edit leaves the last good version in use.
    """
    matched: list[Record | None] = [None] * len(found)
    taken: set[str] = set()
    for same in "source", "digest", "name":
        # Reversed, so that the first is the one to pop.
        free: dict[tuple[str, bool, str], list[Record]] = defaultdict(list)
        for row in reversed(rows):
            if row["id"] not in taken and (row["stamp"] != upload_id or same == "source"):
                free[row["name"], bool(row["problem"]), row[same]].append(row)
        for index, read in enumerate(found):
            skipped = isinstance(read, Skipped)
            if matched[index] or (skipped and same != "source"):
                continue
            if fitting := free[read.name, skipped, getattr(read, same)]:
                matched[index] = row = fitting.pop()
                taken.add(row["id"])
    return matched


def _compare(read: Bundle | Skipped, row: Record | None) -> Taken:
    skill_id = row["id"] if row else new_id("skl")
    if isinstance(read, Skipped):
        return Taken(skill_id, pb.SKILL_CHANGE_SKIPPED)
    if row is None:
        return Taken(skill_id, pb.SKILL_CHANGE_NEW)
    if row["digest"] == read.digest:
        return Taken(skill_id, pb.SKILL_CHANGE_UNCHANGED)
    return Taken(skill_id, pb.SKILL_CHANGE_UPDATED, row["source"])


def _is_stored(read: Bundle | Skipped, row: Record) -> bool:
    if isinstance(read, Skipped):
        return bool(row["problem"] == read.problem)
    return (row["digest"], row["source"], row["warnings"]) == (read.digest, read.source, read.warnings)


async def compare_listing(pool: Pool, place: Place, stamps: Mapping[str, str]) -> list[str]:
    """Retires the skills whose folders have gone, and gives the sources that are new or have changed."""
    rows = await pool.fetch(
        f"SELECT id, source, stamp, dismissed FROM skills WHERE {_SYNCED_HERE} AND NOT removed",
        *(place.keeper, place.workspace_id, place.machine),
    )
    if gone := [row["id"] for row in rows if row["source"] not in stamps]:
        async with pool.acquire() as connection, connection.transaction():
            await store.lock(connection)
            await store.retire(connection, gone)
            if place.workspace_id:
                await store.drop_unanswered(connection, gone)
    current = {row["source"] for row in rows if row["dismissed"] or stamps.get(row["source"]) == row["stamp"]}
    return sorted(set(stamps) - current)


async def sync(pool: Pool, place: Place, folders: Sequence[SkillFolder]) -> list[str]:
    """A synced skill is its folder, whatever it calls itself. Gives the ids of those that are newly skipped."""
    found = {read.source: read for read in await _read(folders)}
    async with pool.acquire() as connection, connection.transaction():
        await store.lock(connection)
        rows = await connection.fetch(
            f"SELECT * FROM skills WHERE {_SYNCED_HERE} AND source = ANY($4)",
            *(place.keeper, place.workspace_id, place.machine, list(found)),
        )
        known = {row["source"]: row for row in rows}
        touched, changed = [], []
        for source, read in found.items():
            if (row := known.get(source)) is None:
                changed.append((new_id("skl"), read))
            elif row["dismissed"] or (not row["removed"] and _still_says(read, row)):
                touched.append((row["id"], read.stamp))
            else:
                changed.append((row["id"], read))
        await connection.executemany("UPDATE skills SET stamp = $2 WHERE id = $1", touched)
        await store.put(connection, place, changed)
        if place.workspace_id:
            await store.drop_unanswered(connection, [skill_id for skill_id, _ in changed])
    return [skill_id for skill_id, read in changed if isinstance(read, Skipped)]


def _still_says(read: Bundle | Skipped, row: Record) -> bool:
    """A version that the user went back to stays in use until the folder has something new."""
    went_back = row["digest"] != row["source_digest"]
    return _is_stored(read, row) or (went_back and isinstance(read, Bundle) and read.digest == row["source_digest"])
