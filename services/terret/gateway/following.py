"""Adds the events of chosen runs to the feed, so that a page needs only one connection."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing

from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.gateway.watch import Watches
from terret.v1.events_pb2 import WatchRunRequest
from terret.v1.feed_pb2 import Followed, Update
from terret.v1.runs_pb2 import RunRef

_MAX_RUNS = 20

Updates = AsyncGenerator[Update | None]


async def with_runs(feed: Updates, news: Updates, follow: str, watches: Watches, caller: Caller) -> Updates:
    runs = _parse(follow)
    # One place, so that a slow client holds each source back and memory stays bounded.
    merged: asyncio.Queue[Update | Exception] = asyncio.Queue(1)

    async def pump(source: Updates) -> None:
        try:
            async for update in source:
                if update:
                    await merged.put(update)
        except Exception as error:
            await merged.put(error)
        finally:
            await source.aclose()

    async with AsyncExitStack() as until_pumped:
        until_pumped.push_async_callback(feed.aclose)
        # The go-ahead and the snapshot come before anything else.
        yield await anext(feed)
        yield await anext(feed)
        until_pumped.pop_all()
    sources = feed, news, *(_events(watches, run, caller) for run in runs)
    pumps = [asyncio.create_task(pump(each)) for each in sources]
    try:
        while not isinstance(item := await merged.get(), Exception):
            yield item
        raise item
    finally:
        for task in pumps:
            task.cancel()
        await asyncio.wait(pumps)


def _parse(follow: str) -> list[WatchRunRequest]:
    found = [re.fullmatch(r"(\w+):([0-9]{1,18})", entry) for entry in follow.split(",", _MAX_RUNS) if follow]
    if len(found) > _MAX_RUNS or not all(found):
        raise TerretError(Kind.INVALID, f'follow must name up to {_MAX_RUNS} runs, as in "run_a:12,run_b:0".')
    return [WatchRunRequest(run_id=entry[1], after_seq=int(entry[2])) for entry in found if entry]


async def _events(watches: Watches, request: WatchRunRequest, caller: Caller) -> Updates:
    try:
        async with aclosing(watches.watch_run(request, caller)) as events:
            async for event in events:
                if event:
                    yield Update(followed=Followed(event=event))
    except TerretError as error:
        if error.kind is not Kind.NOT_FOUND:
            raise
        yield Update(run_deleted=RunRef(run_id=request.run_id))
