"""Polls the feeds that are due, ranks their new items, and keeps those that reach the threshold.

An item is known by its id, or else its link, or else its date and words. It is taken once, without its later edits, and
forgotten 90 days after the feed drops it. So one whose document was deleted does not come back. A feed that fails is
tried again within an hour, and the wait doubles with each failure in a row. How much of an item is ranked was chosen
with the tests' recorded feeds in view.
"""

import random
import re
from base64 import b64decode
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode

from asyncpg import Record

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.research_sources import why_closed
from terret.foundation.standing import MAY_WORK
from terret.research.intake.leases import Leases
from terret.research.intake.reader import PARSE_SECONDS, Reader
from terret.research.intake.topics import profile, score, topics_of
from terret.research.library.library import Library
from terret.research.library.model import Incoming, digest
from terret.research.privacy import is_private
from terret.research.sources.getter import Got
from terret.v1.research_parts_pb2 import DOCUMENT_KIND_FEED_ITEM, Work

ARXIV = "arxiv:"
ARXIV_RESULTS = 500
_CATEGORY = re.compile(r"[a-z-]+\.[A-Za-z-]+|(?P<archive>[a-z]+-[a-z]{2,3}|cs|econ|eess|math|nlin|physics|stat)")
_AT_ONCE = 3
# Its title and summary come first. A summary can be one line, so the start of the rest counts too.
_RANKED_CHARACTERS = 1500
_FIRST_BACK_OFF = timedelta(hours=1)
_LONGEST_BACK_OFF = timedelta(days=1)
_LONGEST_RETRY_AFTER = timedelta(days=7)
_WHILE_PAUSED = timedelta(minutes=15)
_CLAIM = f"""
    UPDATE feeds SET holder = $1, held_until = now() + $2 WHERE id = (
        SELECT id FROM feeds WHERE (next_poll_at <= now() OR unranked) AND held_until <= now() AND {MAY_WORK}
        ORDER BY held_until LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING *, next_poll_at <= now() AS due
"""
_NEXT_DUE = (
    f"SELECT min(greatest(held_until, CASE WHEN NOT unranked THEN next_poll_at END)) FROM feeds WHERE {MAY_WORK}"
)


def address_of(url: str) -> str:
    """Where a feed is fetched."""
    if not url.startswith(ARXIV):
        return url
    query = url.removeprefix(ARXIV)
    if category := _CATEGORY.fullmatch(query):
        query = f"cat:{query}" + f" OR cat:{query}.*" * bool(category["archive"])
    terms = {"search_query": query, "sortBy": "submittedDate", "sortOrder": "descending", "max_results": ARXIV_RESULTS}
    return f"{str(live_settings.current().research.arxiv_url).rstrip('/')}/api/query?{urlencode(terms)}"


def why_paused(url: str) -> str:
    return why_closed(live_settings.current(), address_of(url))


def wait_after(every: timedelta, failures: int, retry_after: str = "") -> timedelta:
    """A first failure is soon tried again, since a daily feed may not have today's items tomorrow."""
    if not failures:
        return every
    wait = min(min(every, _FIRST_BACK_OFF) * 2 ** min(failures - 1, 10), max(every, _LONGEST_BACK_OFF))
    try:
        asked = timedelta(seconds=int(retry_after)) if retry_after.isdigit() else None
        asked = asked or parsedate_to_datetime(retry_after) - datetime.now(UTC)
    except (ValueError, TypeError, OverflowError):
        return wait
    return max(wait, min(asked, _LONGEST_RETRY_AFTER))


class Poller:
    def __init__(self, library: Library, bus: Bus, reader: Reader, get: Callable[..., Awaitable[Got]]) -> None:
        self.pool, self._library, self._bus, self._reader, self._get = library.pool, library, bus, reader, get
        self.leases = Leases(self.pool, "feeds", _CLAIM, _NEXT_DUE)

    async def keep_up(self) -> None:
        await self.leases.keep_up(self._work, _AT_ONCE)

    async def keep(self, owner: str, url: str, item: Record) -> None:
        incoming = Incoming(
            DOCUMENT_KIND_FEED_ITEM, item["source_id"], item["body"], Work.FromString(item["work"]), url
        )
        await self._library.add(owner, incoming, await is_private(incoming))
        query = "UPDATE feed_items SET kept_as = $2 WHERE id = $1"
        await self.pool.execute(query, item["id"], digest(owner, url, item["source_id"]))

    async def _work(self, rows: list[Record]) -> None:
        (feed,) = rows
        found = await self._poll(feed) if feed["due"] else 0
        if found or feed["unranked"]:
            await self._rank(feed)
            await self.pool.execute("UPDATE feeds SET unranked = terms <> $2 WHERE id = $1", feed["id"], feed["terms"])
        await self._bus.tell_of_change(feed["owner"])

    async def _poll(self, feed: Record) -> int:
        """Gives the number of new items."""
        if why_paused(feed["url"]):
            query = "UPDATE feeds SET next_poll_at = now() + $2 WHERE id = $1"
            await self.pool.execute(query, feed["id"], _WHILE_PAUSED)
            return 0
        found, failures, problem, retry_after = 0, 0, "", ""
        try:
            got = await self._get(address_of(feed["url"]), etag=feed["etag"], last_modified=feed["last_modified"])
            if got.status != 304:
                if got.status >= 300:
                    retry_after = got.headers.get("Retry-After", "")
                    raise TerretError(Kind.PROVIDER, f"Its server answered with status {got.status}.")
                parsed = await self._reader.parse(got.body, "feed", got.charset, got.url, PARSE_SECONDS)
                found = await self._store(feed, parsed, got)
        except TerretError as error:
            failures, problem = feed["failures"] + 1, error.message
        if found == ARXIV_RESULTS and feed["url"].startswith(ARXIV):
            problem = f"Only the newest {ARXIV_RESULTS} papers were read."
        # Feeds that were added together drift apart.
        wait = wait_after(timedelta(minutes=feed["every_minutes"]), failures, retry_after) * random.uniform(1, 1.02)
        # A poll that was asked for meanwhile is still to come.
        await self.pool.execute(
            """UPDATE feeds SET polled_at = now(), new_items = $2, failures = $3, problem = $4,
                   next_poll_at = CASE WHEN next_poll_at = $5 THEN now() + $6 ELSE next_poll_at END WHERE id = $1""",
            *(feed["id"], found, failures, problem, feed["next_poll_at"], wait),
        )
        return found

    async def _store(self, feed: Record, parsed: dict[str, Any], got: Got) -> int:
        feed_id, items = feed["id"], parsed["items"]
        seen = await self.pool.fetch("SELECT key, digest, source_id FROM feed_items WHERE feed_id = $1", feed_id)
        known, new = {value for row in seen for value in row}, []
        for item in items:
            if item["key"] in known or item["digest"] in known:
                continue
            work = Work.FromString(b64decode(item["work"]))
            source_id = work.arxiv_id or work.doi or work.url
            # Under a name that is taken, it would replace the earlier item.
            if not source_id or source_id in known:
                source_id = f"{source_id or work.title[:200]}#{item['key'][:8]}"
            known |= {item["key"], item["digest"], source_id}
            fields = item["key"], item["digest"], source_id, work.SerializeToString(), item["text"]
            new.append((new_id("itm"), feed_id, *fields))
        tags = [each if each.isascii() else "" for each in (got.headers.get(h, "") for h in ("ETag", "Last-Modified"))]
        async with self.pool.acquire() as connection, connection.transaction():
            if not await connection.fetchval(
                """UPDATE feeds SET title = $3, etag = $4, last_modified = $5, unranked = unranked OR $6
                   WHERE id = $1 AND holder = $2 RETURNING true""",
                *(feed_id, feed["holder"], parsed["title"], *map(as_text, tags), bool(new)),
            ):
                return 0
            await connection.executemany(
                """INSERT INTO feed_items (id, feed_id, key, digest, source_id, work, body)
                   VALUES ($1, $2, $3, $4, $5, $6, $7)""",
                new,
            )
            await connection.execute(
                """UPDATE feed_items SET seen_at = now()
                   WHERE feed_id = $1 AND (key = ANY ($2) OR digest = ANY ($3))
                     AND seen_at < now() - interval '1 day'""",
                *(feed_id, [item["key"] for item in items], [item["digest"] for item in items]),
            )
            if new:
                query = "DELETE FROM feed_items WHERE feed_id = $1 AND seen_at < now() - interval '90 days'"
                await connection.execute(query, feed_id)
        return len(new)

    async def _rank(self, feed: Record) -> None:
        embedder, wanted = self._library.embedder, await topics_of(self.pool, feed["owner"])
        topics = [await profile(embedder, topic) for topic in wanted.topics]
        query = (
            "SELECT * FROM feed_items WHERE feed_id = $1 AND kept_as IS NULL AND terms <> $2 AND id > $3 ORDER BY id"
        )
        after = ""
        while items := await self.pool.fetch(f"{query} LIMIT 50", feed["id"], feed["terms"], after):
            for item in items:
                best, nearest = 0.0, ""
                if topics:
                    said = await profile(embedder, item["body"][:_RANKED_CHARACTERS])
                    best, nearest = max((score(topic, said), topic.text) for topic in topics)
                query_one = "UPDATE feed_items SET score = $2, topic = $3, terms = coalesce($4, terms) WHERE id = $1"
                # Removing the last topic does not let in all that was passed over.
                joins = feed["keep_all"] or (best >= wanted.threshold if topics else not item["terms"])
                # One that joins counts as ranked only once it is kept.
                await self.pool.execute(query_one, item["id"], best, nearest, None if joins else feed["terms"])
                if joins:
                    await self.keep(feed["owner"], feed["url"], item)
            after = items[-1]["id"]
