"""The index by which runs are searched. It is written apart from their steps, and catches up before each search."""

import asyncio
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NoReturn

from asyncpg import Record

from terret.agent_runtime.store.runs import SHARED
from terret.foundation.db import OUTAGES, Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.telemetry import log
from terret.foundation.unicode_forms import normalized
from terret.v1.events_pb2 import Event

MAX_SEARCH_CHARACTERS = 1000
MAX_SEARCH_WORDS = 20
_WORD_CHARACTERS = 48
# Of the longest words, this many fit a tsvector.
_PART_WORDS = 5000
_PAGE_EVENTS = 200
_BATCH_RUNS = 100
_CATCH_UP_SECONDS = 2
_EVERY_SECONDS = 20

# Thai, Japanese and Chinese have no spaces, so each pair of their characters is a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Indic scripts write vowels as marks, which \w leaves out.
_WORD = re.compile(rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+")
_PAIR = re.compile(f"(?=([{_UNSPACED}]{{1,2}}))")

_UNINDEXED = "FROM unindexed_runs, LATERAL (SELECT * FROM runs WHERE id = run_id OFFSET 0) runs"
_BEHIND = f"{_UNINDEXED} WHERE finished_at IS NOT NULL AND $1 IN ('', owner) OR last_seq > seq AND owner = $1"
_SHARED_BEHIND = f"{_UNINDEXED} WHERE (finished_at IS NOT NULL OR last_seq > seq) AND id IN ({SHARED})"


def words_in(text: str) -> set[str]:
    plain = normalized("NFKC", text).casefold()
    return {word[:_WORD_CHARACTERS] for word in _WORD.findall(plain)}.union(_PAIR.findall(plain))


def queries(search: str) -> list[str]:
    """A tsquery for each word. A single letter or digit is only a whole word, since too many begin with it."""
    if len(search) > MAX_SEARCH_CHARACTERS or len(words := words_in(search)) > MAX_SEARCH_WORDS:
        raise TerretError(
            Kind.INVALID, f"A search has at most {MAX_SEARCH_WORDS} words and {MAX_SEARCH_CHARACTERS:,} characters."
        )
    if search.strip() and not words:
        raise TerretError(Kind.INVALID, "A search looks for words, so it needs a letter or a digit.")
    return [f"'{word}'" if len(word.encode()) == 1 else f"'{word}':*" for word in sorted(words)]


def _texts(event: Event) -> Iterator[str]:
    match event.WhichOneof("body"):
        case "run_started":
            yield from (event.run_started.prompt, event.run_started.input)
        case "steered":
            yield from (event.steered.text, event.steered.input)
        case "message" | "question_asked" | "answered" as kind:
            yield getattr(event, kind).text
        case "tool_finished":
            yield from event.tool_finished.changed_files
        case "run_finished":
            yield event.run_finished.error


def _words_of(rows: Iterable[Record]) -> set[str]:
    return words_in("\n".join(text for row in rows for text in _texts(Event.FromString(row["event"]))))


async def _index(pool: Pool, run: Record) -> None:
    run_id, seq, last = run["id"], run["seq"], run["last_seq"]
    words: set[str] = set()
    if not last:
        # No worker has taken its first message yet.
        words = await asyncio.to_thread(
            _words_of, await pool.fetch("SELECT event FROM inbox WHERE run_id = $1", run_id)
        )
    page = "SELECT event FROM run_events WHERE run_id = $1 AND seq > $2 AND seq <= $3"
    for after in range(max(seq, 0), last, _PAGE_EVENTS):
        rows = await pool.fetch(page, run_id, after, min(after + _PAGE_EVENTS, last))
        words |= await asyncio.to_thread(_words_of, rows)
    async with pool.acquire() as connection, connection.transaction():
        # The lock keeps its label as it is. No step waits for it.
        session = await connection.fetchrow("SELECT * FROM sessions WHERE id = $1 FOR SHARE", run["session_id"])
        moved = "UPDATE unindexed_runs SET seq = $3 WHERE run_id = $1 AND seq = $2 RETURNING true"
        if not (session and await connection.fetchval(moved, run_id, seq, last)):
            return
        if run["finished"]:
            await connection.execute("DELETE FROM unindexed_runs WHERE run_id = $1", run_id)
        if not words:
            return
        taken = "DELETE FROM run_words WHERE run_id = $1 RETURNING tsvector_to_array(words)"
        ordered = list(words.union(*(row[0] for row in await connection.fetch(taken, run_id))))
        await connection.executemany(
            "INSERT INTO run_words VALUES ($1, $2, $3, $4, array_to_tsvector($5))",
            (
                (run_id, part, session["owner"], session["local_only"], ordered[start : start + _PART_WORDS])
                for part, start in enumerate(range(0, len(ordered), _PART_WORDS))
            ),
        )


async def _behind(pool: Pool, owner: str, behind: str = _BEHIND) -> list[Record]:
    """With no owner, everyone's finished runs."""
    columns = "id, session_id, seq, last_seq, finished_at IS NOT NULL AS finished"
    return await pool.fetch(f"SELECT {columns} {behind} ORDER BY run_id DESC LIMIT {_BATCH_RUNS}", owner)


async def catch_up(pool: Pool, owner: str, shared: bool = False) -> int:
    """On a user's own runs, or on those shared with them. Gives the number that there was no time for."""
    behind = _SHARED_BEHIND if shared else _BEHIND
    give_up = time.monotonic() + _CATCH_UP_SECONDS
    while True:
        runs = await _behind(pool, owner, behind)
        for run in runs:
            if time.monotonic() > give_up:
                return int(await pool.fetchval(f"SELECT count(*) {behind}", owner))
            await _index(pool, run)
        if len(runs) < _BATCH_RUNS:
            return 0


async def keep_indexed(pool: Pool) -> NoReturn:
    """Leaves a search little to catch up on."""
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        try:
            with suppress(*OUTAGES):
                while runs := await _behind(pool, ""):
                    for run in runs:
                        await _index(pool, run)
        except Exception:
            log.exception("cannot index runs")
