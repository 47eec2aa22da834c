"""`terret research feeds` and `topics`."""

import asyncio
from collections.abc import Sequence

from terret.cli.connection import connect, start_and_connect
from terret.cli.listing import local_time, print_json, print_list, remark
from terret.cli.text import count, one_line, shorten
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.v1 import research_feeds_pb2 as pb

_NO_FEEDS = "You follow no feeds. Add one with `terret research feeds add URL`."
_NO_TOPICS = "You have no topics, so every new item joins the library. Add some with `terret research topics add`."


async def add(url: str, every_minutes: int, keep_all: bool, as_json: bool) -> int:
    async with await start_and_connect() as client:
        feed = await client.call(pb.AddFeedRequest(url=url, every_minutes=every_minutes, keep_all=keep_all))
        feeds = await _once_polled(client, [feed])
        has_topics = bool((await client.call(pb.GetTopicsRequest())).topics)
    if as_json:
        print_json(feeds[0] if feeds else feed)
    else:
        _report(feeds)
        if _failed(feeds):
            remark(f"It will be tried again. To give it up: terret research feeds remove {feed.feed_id}")
        elif not has_topics and not keep_all:
            remark(_NO_TOPICS)
    return _failed(feeds)


async def poll(which: str, as_json: bool) -> int:
    async with await start_and_connect() as client:
        polled = await client.call(pb.PollFeedsRequest(feed_id=await _id_of(client, which)))
        feeds = await _once_polled(client, polled.feeds)
    if as_json:
        print_json(feeds)
    elif feeds:
        _report(feeds)
    else:
        remark(_NO_FEEDS)
    return _failed(feeds)


async def list_feeds(as_json: bool) -> None:
    async with connect() as client:
        feeds = await _all(client)
    rows = [
        [
            *(feed.feed_id, shorten(feed.title or feed.url, 40), enum_name(pb.FeedState, feed.state)),
            *(f"{feed.kept:,} of {feed.items:,}", local_time(feed.polled_at), feed.problem),
        ]
        for feed in feeds
    ]
    print_list(feeds, ["FEED", "TITLE", "STATE", "KEPT", "POLLED", "PROBLEM"], rows, _NO_FEEDS, "", as_json)


async def remove(which: str) -> None:
    async with connect() as client:
        feed = await client.call(pb.RemoveFeedRequest(feed_id=await _id_of(client, which)))
    print(one_line(f"Removed {feed.title or feed.url}. What it added to the library stays there."))


async def items(which: str, passed_over: bool, limit: int, cursor: str, as_json: bool) -> None:
    state = pb.FEED_ITEM_STATE_PASSED_OVER if passed_over else pb.FEED_ITEM_STATE_UNSPECIFIED
    async with connect() as client:
        feed_id = await _id_of(client, which)
        page = await client.call(pb.ListFeedItemsRequest(feed_id=feed_id, state=state, limit=limit, cursor=cursor))
    rows = [
        [
            *(item.item_id, f"{item.score:.2f}" if item.topic else "", shorten(item.topic, 24)),
            *(enum_name(pb.FeedItemState, item.state).replace("_", " "), shorten(_name(item), 70)),
        ]
        for item in page.items
    ]
    header = ["ITEM", "SCORE", "TOPIC", "STATE", "TITLE"]
    print_list(page.items, header, rows, "There are no such items.", page.next_cursor, as_json)


async def keep(item_ids: list[str]) -> None:
    async with connect() as client:
        for item_id in item_ids:
            print(one_line(f"Kept: {_name(await client.call(pb.KeepFeedItemRequest(item_id=item_id)))}"))


async def topics(added: Sequence[str], removed: Sequence[str], threshold: float | None, as_json: bool) -> None:
    async with await start_and_connect() if added else connect() as client:
        now = await client.call(pb.GetTopicsRequest())
        left = {topic.casefold(): topic for topic in now.topics}
        for topic in removed:
            if not left.pop(one_line(topic).casefold(), None):
                raise TerretError(Kind.NOT_FOUND, f'You have no topic "{topic}". See `terret research topics`.')
        if added or removed or threshold is not None:
            now = await client.call(pb.SetTopicsRequest(topics=[*left.values(), *added], threshold=threshold))
    if as_json:
        print_json(now)
    elif now.topics:
        print("\n".join(map(one_line, now.topics)))
        remark(f"A feed's item joins the library from a score of {now.threshold:g}.")
    else:
        remark(_NO_TOPICS)


async def _all(client: Client) -> list[pb.Feed]:
    return [feed async for page in client.pages(pb.ListFeedsRequest()) for feed in page.feeds]


async def _id_of(client: Client, which: str) -> str:
    """A feed can also be named by its address or title."""
    found = [feed.feed_id for feed in await _all(client) if which in (feed.url, feed.title)] if which else []
    return found[0] if len(found) == 1 else which


async def _once_polled(client: Client, feeds: Sequence[pb.Feed]) -> list[pb.Feed]:
    wanted, told = {feed.feed_id for feed in feeds}, False
    while polling := sum(feed.state == pb.FEED_STATE_POLLING for feed in feeds):
        if not told:
            remark(f"Still reading {count(polling, 'feed')}. That goes on if you leave.")
        told = True
        await asyncio.sleep(1)
        feeds = [feed for feed in await _all(client) if feed.feed_id in wanted]
    return list(feeds)


def _failed(feeds: list[pb.Feed]) -> int:
    return int(any(feed.state != pb.FEED_STATE_OK for feed in feeds))


def _report(feeds: list[pb.Feed]) -> None:
    for feed in feeds:
        found = f"{count(feed.new_items, 'new item')}. In the library: {feed.kept:,} of {feed.items:,}."
        result = found if feed.state == pb.FEED_STATE_OK else f"{enum_name(pb.FeedState, feed.state)}."
        print(one_line(f"{feed.title or feed.url}: {result} {feed.problem}"))


def _name(item: pb.FeedItem) -> str:
    return item.work.title or shorten(item.work.abstract, 100)
