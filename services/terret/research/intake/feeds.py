"""The RPCs for feeds, their items and topics."""

import re

from asyncpg import Record

from terret.foundation import live_settings, outbound
from terret.foundation.db import page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import looks
from terret.foundation.ids import new_id
from terret.foundation.paging import bad_cursor, cursor_after
from terret.foundation.patterns import matcher
from terret.foundation.research_sources import checked_url
from terret.foundation.rpc import Caller, Handlers
from terret.research.intake.leases import WAIT_SECONDS
from terret.research.intake.polling import ARXIV, Poller, address_of, why_paused
from terret.research.intake.topics import set_topics, topics_of
from terret.research.library import identifiers
from terret.v1 import research_feeds_pb2 as pb
from terret.v1.research_parts_pb2 import Work

MAX_FEEDS = 500
MIN_MINUTES, MAX_MINUTES = 15, 7 * 24 * 60
_BUSY = "(next_poll_at <= now() OR unranked)"
_FEEDS = f"""
    SELECT f.*, {_BUSY} AS busy, items, kept FROM feeds f, LATERAL (
        SELECT count(*) AS items, count(o.id) AS kept
        FROM feed_items i LEFT JOIN origins o ON o.name = i.kept_as WHERE feed_id = f.id) AS counts
"""
_ITEMS = f"""(
    SELECT i.*, f.owner, f.url, coalesce(o.document_id, '') AS document_id, CASE
        WHEN o.id IS NOT NULL THEN {pb.FEED_ITEM_STATE_KEPT} WHEN kept_as IS NOT NULL THEN {pb.FEED_ITEM_STATE_REMOVED}
        WHEN i.terms = 0 THEN {pb.FEED_ITEM_STATE_NEW} ELSE {pb.FEED_ITEM_STATE_PASSED_OVER} END AS state
    FROM feed_items i JOIN feeds f ON f.id = feed_id LEFT JOIN origins o ON o.name = kept_as) AS items"""


class Feeds:
    def __init__(self, poller: Poller) -> None:
        self._pool, self._poller = poller.pool, poller

    def table(self) -> Handlers:
        return {
            pb.AddFeedRequest: self.add,
            pb.ListFeedsRequest: self.list_feeds,
            pb.RemoveFeedRequest: self.remove,
            pb.PollFeedsRequest: self.poll,
            pb.ListFeedItemsRequest: self.list_items,
            pb.KeepFeedItemRequest: self.keep,
            pb.GetTopicsRequest: lambda _, caller: topics_of(self._pool, caller.owner),
            pb.SetTopicsRequest: self.set_topics,
        }

    async def add(self, request: pb.AddFeedRequest, caller: Caller) -> pb.Feed:
        if request.every_minutes and not MIN_MINUTES <= request.every_minutes <= MAX_MINUTES:
            raise TerretError(Kind.INVALID, f"A feed is polled every {MIN_MINUTES} to {MAX_MINUTES:,} minutes.")
        url = await _allowed(request.url.strip())
        is_arxiv = re.match(r"arxiv:|https?://(\w+\.)?arxiv\.org/", url)
        feed_id = await self._pool.fetchval(
            """INSERT INTO feeds AS was (id, owner, url, every_minutes, keep_all)
               SELECT $1, $2, $3, $4, $5 WHERE (SELECT count(*) FROM feeds WHERE owner = $2 AND url <> $3) < $6
               ON CONFLICT (owner, md5(url)) DO UPDATE SET every_minutes = $4, keep_all = $5, next_poll_at = now(),
                   terms = was.terms + (was.keep_all <> $5)::int, unranked = was.unranked OR was.keep_all <> $5
               RETURNING id""",
            *(new_id("fed"), caller.owner, url, request.every_minutes or (1440 if is_arxiv else 60)),
            *(request.keep_all, MAX_FEEDS),
        )
        if not feed_id:
            raise TerretError(Kind.CONFLICT, f"You follow {MAX_FEEDS} feeds, which is the limit. Remove one.")
        await self._until_done([feed_id])
        return await self._one(caller.owner, feed_id)

    async def list_feeds(self, request: pb.ListFeedsRequest, caller: Caller) -> pb.ListFeedsResponse:
        size, query = page_size(request.limit), f"{_FEEDS} WHERE owner = $1 AND id > $2 ORDER BY id LIMIT $3"
        rows = await self._pool.fetch(query, caller.owner, request.cursor, size + 1)
        next_cursor = cursor_after(rows, size, lambda last: last["id"])
        return pb.ListFeedsResponse(feeds=map(_feed, rows[:size]), next_cursor=next_cursor)

    async def remove(self, request: pb.RemoveFeedRequest, caller: Caller) -> pb.Feed:
        feed = await self._one(caller.owner, request.feed_id)
        await self._pool.execute("DELETE FROM feeds WHERE id = $1", feed.feed_id)
        return feed

    async def poll(self, request: pb.PollFeedsRequest, caller: Caller) -> pb.PollFeedsResponse:
        if request.feed_id:
            await self._one(caller.owner, request.feed_id)
        query = "UPDATE feeds SET next_poll_at = now() WHERE owner = $1 AND $2 IN ('', id) RETURNING id"
        ids = [row["id"] for row in await self._pool.fetch(query, caller.owner, request.feed_id)]
        await self._until_done(ids)
        rows = await self._pool.fetch(f"{_FEEDS} WHERE id = ANY ($1) ORDER BY id", ids)
        return pb.PollFeedsResponse(feeds=map(_feed, rows))

    async def list_items(self, request: pb.ListFeedItemsRequest, caller: Caller) -> pb.ListFeedItemsResponse:
        if request.feed_id:
            await self._one(caller.owner, request.feed_id)
        if not (after := re.fullmatch(r"(\d\.\d{4})-(\w+)", request.cursor or "2.0000-start")):
            raise bad_cursor()
        size, arguments = page_size(request.limit), (caller.owner, request.feed_id, request.state)
        chosen = f"FROM {_ITEMS} WHERE owner = $1 AND $2 IN ('', feed_id) AND $3 IN (0, state)"
        rows = await self._pool.fetch(
            f"""SELECT id, feed_id, work, state, score, topic, document_id {chosen} AND (score, id) < ($4, $5)
                ORDER BY score DESC, id DESC LIMIT $6""",
            *(*arguments, float(after[1]), after[2], size + 1),
        )
        return pb.ListFeedItemsResponse(
            items=map(_item, rows[:size]),
            next_cursor=cursor_after(rows, size, lambda last: f"{last['score']:.4f}-{last['id']}"),
            total=await self._pool.fetchval(f"SELECT count(*) {chosen}", *arguments),
        )

    async def keep(self, request: pb.KeepFeedItemRequest, caller: Caller) -> pb.FeedItem:
        query = f"SELECT * FROM {_ITEMS} WHERE id = $1 AND owner = $2"
        if row := await self._pool.fetchrow(query, request.item_id, caller.owner):
            await self._poller.keep(caller.owner, row["url"], row)
            row = await self._pool.fetchrow(query, request.item_id, caller.owner)
        if not row:
            raise TerretError(Kind.NOT_FOUND, f"There is no feed item {request.item_id}.")
        return _item(row)

    async def set_topics(self, request: pb.SetTopicsRequest, caller: Caller) -> pb.Topics:
        topics = await set_topics(self._pool, caller.owner, request)
        rows = await self._pool.fetch("SELECT id FROM feeds WHERE owner = $1", caller.owner)
        await self._until_done([row["id"] for row in rows])
        return topics

    async def _one(self, owner: str, feed_id: str) -> pb.Feed:
        if not (row := await self._pool.fetchrow(f"{_FEEDS} WHERE id = $1 AND owner = $2", feed_id, owner)):
            raise TerretError(Kind.NOT_FOUND, f"There is no feed {feed_id}.")
        return _feed(row)

    async def _until_done(self, ids: list[str]) -> None:
        self._poller.leases.wake.set()
        async for _ in looks(WAIT_SECONDS):
            if not await self._pool.fetchval(f"SELECT true FROM feeds WHERE id = ANY ($1) AND {_BUSY} LIMIT 1", ids):
                return


async def _allowed(given: str) -> str:
    """The feed as it is stored. Each poll checks its address again."""
    settings = live_settings.current()
    if given.lower().startswith(ARXIV):
        url = ARXIV + " ".join(given[len(ARXIV) :].split())
        if url == ARXIV or identifiers.arxiv_id(url):
            raise TerretError(Kind.INVALID, "After arxiv: give a category, such as cs.CL, or a query.")
    else:
        url = str(checked_url(given))
    if matcher(tuple(settings.privacy.patterns))(given):
        raise TerretError(Kind.FORBIDDEN, "It matches privacy.patterns, so it is not sent anywhere.")
    address = checked_url(address_of(url))
    if reason := why_paused(url):
        raise TerretError(Kind.FORBIDDEN, reason)
    if not url.startswith(ARXIV):
        host, port = address.host_subcomponent or "", address.port or 0
        await outbound.resolve(host, port, settings.research.internal_hosts, "research.internal_hosts")
    return url


def _feed(row: Record) -> pb.Feed:
    same = "title", "url", "problem", "items", "kept", "new_items", "every_minutes", "keep_all", "polled_at"
    feed = pb.Feed(feed_id=row["id"], next_poll_at=row["next_poll_at"], **{name: row[name] for name in same})
    if reason := why_paused(row["url"]):
        feed.state, feed.problem = pb.FEED_STATE_PAUSED, reason
    elif row["busy"]:
        feed.state = pb.FEED_STATE_POLLING
    else:
        feed.state = pb.FEED_STATE_BROKEN if row["failures"] else pb.FEED_STATE_OK
    return feed


def _item(row: Record) -> pb.FeedItem:
    same = "feed_id", "state", "score", "topic", "document_id"
    return pb.FeedItem(item_id=row["id"], work=Work.FromString(row["work"]), **{name: row[name] for name in same})
