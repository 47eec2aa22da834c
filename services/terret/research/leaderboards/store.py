"""Leaderboards in Postgres."""

import asyncio
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.paging import bad_cursor
from terret.research.novelty.overlap import stems
from terret.v1 import leaderboards_pb2 as pb
from terret.v1.research_parts_pb2 import Work

_RESULT_ID = re.compile(r"(ldb_[0-9a-f]{21}):([0-9]{1,6})")


async def add(pool: Pool, results: Sequence[pb.LeaderboardResult], left_out: Sequence[str]) -> pb.Leaderboard:
    made = pb.Leaderboard(
        leaderboard_id=new_id("ldb"),
        source=_joined(result.source for result in results),
        license=_joined(result.license for result in results),
        date=max(result.date for result in results),
        results=len(results),
        models=len({result.model for result in results}),
        benchmarks=len({result.benchmark for result in results}),
        left_out=left_out,
    )
    made.imported_at.GetCurrentTime()
    rows = [
        (made.leaderboard_id, number, result.model, result.benchmark, result.SerializeToString())
        for number, result in enumerate(results, 1)
    ]
    digest = hashlib.sha256(b"\0".join(row[-1] for row in rows)).digest()
    works = await asyncio.to_thread(_works, made.leaderboard_id, results)
    async with pool.acquire() as connection, connection.transaction():
        kept_id, summary = (
            await connection.fetch(
                """INSERT INTO leaderboards VALUES ($1, $2, $3)
                   ON CONFLICT (digest) DO UPDATE SET digest = $2 RETURNING id, summary""",
                *(made.leaderboard_id, digest, made.SerializeToString()),
            )
        )[0]
        if kept_id == made.leaderboard_id:
            await connection.copy_records_to_table("leaderboard_results", records=rows)
            await connection.copy_records_to_table("leaderboard_works", records=works)
    return pb.Leaderboard.FromString(summary)


def _joined(names: Iterable[str]) -> str:
    different = list(dict.fromkeys(names))
    return "; ".join(different[:5]) + (f"; and {len(different) - 5:,} more" if len(different) > 5 else "")


def _works(board: str, results: Sequence[pb.LeaderboardResult]) -> list[tuple[str, list[int], list[int], bytes]]:
    by_model = defaultdict(list)
    for result in results:
        by_model[result.model].append(result)
    rows = []
    for model, own in by_model.items():
        scores = "; ".join(f"{each.benchmark.replace('_', ' ')} {each.score:g}{each.unit}" for each in own)
        work = Work(title=f"{model} on {own[0].source}", abstract=scores, venue=own[0].source, published=own[0].date)
        rows.append((board, [*stems(model)], [*stems(f"{model} {scores}")], work.SerializeToString()))
    return rows


async def get(pool: Pool, leaderboard_id: str) -> pb.Leaderboard | None:
    summary = await pool.fetchval("SELECT summary FROM leaderboards WHERE id = $1", as_text(leaderboard_id))
    return pb.Leaderboard.FromString(summary) if summary else None


async def page(pool: Pool, before: str, limit: int) -> list[pb.Leaderboard]:
    query = "SELECT summary FROM leaderboards WHERE id < $1 ORDER BY id DESC LIMIT $2"
    return [pb.Leaderboard.FromString(row[0]) for row in await pool.fetch(query, as_text(before) or "~", limit)]


async def results(pool: Pool, leaderboard_id: str, search: str, cursor: str, limit: int) -> list[pb.LeaderboardResult]:
    if not await get(pool, leaderboard_id):
        raise _missing()
    if not (after := _RESULT_ID.fullmatch(cursor)) and cursor:
        raise bad_cursor()
    rows = await pool.fetch(
        """SELECT leaderboard_id, number, result FROM leaderboard_results
           WHERE leaderboard_id = $1 AND number > $2 AND strpos(lower(model || ' ' || benchmark), lower($3)) > 0
           ORDER BY number LIMIT $4""",
        *(leaderboard_id, int(after[2]) if after else 0, as_text(search), limit),
    )
    return [_result(*row) for row in rows]


async def named(pool: Pool, result_ids: Iterable[str]) -> list[pb.LeaderboardResult]:
    """Leaves out those that do not exist."""
    found = [match for result_id in set(result_ids) if (match := _RESULT_ID.fullmatch(result_id))]
    rows = await pool.fetch(
        """SELECT leaderboard_id, number, result FROM leaderboard_results
           WHERE (leaderboard_id, number) IN (SELECT * FROM unnest($1::text[], $2::integer[]))""",
        *([match[1] for match in found], [int(match[2]) for match in found]),
    )
    return [_result(*row) for row in rows]


def _result(leaderboard_id: str, number: int, stored: bytes) -> pb.LeaderboardResult:
    result = pb.LeaderboardResult.FromString(stored)
    result.result_id = f"{leaderboard_id}:{number}"
    return result


async def nearest(pool: Pool, text: str, limit: int) -> list[Work] | None:
    """Those of the models that the text names come first. None where no leaderboard has been imported."""
    if not await mark(pool):
        return None
    rows = await pool.fetch(
        """SELECT work FROM leaderboard_works WHERE stems && $1
           ORDER BY model_stems <@ $1 DESC, (SELECT count(*) FROM unnest(stems) stem WHERE stem = ANY ($1)) DESC, work
           LIMIT $2""",
        *([*stems(text)], limit),
    )
    return [Work.FromString(row[0]) for row in rows]


async def mark(pool: Pool) -> str:
    """Changes with each import and deletion, and is empty while there is none."""
    return await pool.fetchval("SELECT md5(string_agg(id, '' ORDER BY id)) FROM leaderboards") or ""


async def delete(pool: Pool, leaderboard_id: str) -> None:
    if not await pool.fetchval("DELETE FROM leaderboards WHERE id = $1 RETURNING true", as_text(leaderboard_id)):
        raise _missing()


def _missing() -> TerretError:
    return TerretError(Kind.NOT_FOUND, "There is no such leaderboard. `terret atlas leaderboards` lists them.")
