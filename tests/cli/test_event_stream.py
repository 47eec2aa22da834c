"""The client's reading of a run's events, over connections that cut them anywhere and then drop."""

import asyncio
import json

from aiohttp import web
from aiohttp.test_utils import TestServer
from hypothesis import given
from hypothesis import strategies as st

from terret.client import Client, client
from tests.support.fuzzing import cut, examples, sizes, texts


async def watched(events, drops, sizes):
    async def serve(request):
        rest = events[int(request.query.get("after_seq", 0)) :]
        frames = (f"id: {each['seq']}\ndata: {json.dumps(each, ensure_ascii=False)}\n\n: ping\n\n" for each in rest)
        body = "".join(frames).encode()
        await (response := web.StreamResponse()).prepare(request)
        for piece in cut(body[: drops.pop()] if drops else body, sizes):
            await response.write(piece)
            await asyncio.sleep(0)
        return response

    app = web.Application()
    app.router.add_get("/v1/runs/run_1/events", serve)
    async with TestServer(app) as server, Client(str(server.make_url("")), "token") as reader:
        return [event async for event in reader.watch("run_1")]


@examples(15)
@given(said=st.lists(texts, max_size=4), drops=st.lists(st.integers(0, 250), max_size=4), sizes=sizes)
def test_each_event_comes_once_and_whole(monkeypatch, tmp_path, said, drops, sizes):
    monkeypatch.setenv("TERRET_HOME", str(tmp_path))
    monkeypatch.setattr(client, "_pause", lambda *_: asyncio.sleep(0))
    events = [*({"type": "message", "text": text} for text in said), {"type": "run_finished"}]

    found = asyncio.run(watched([each | {"seq": seq} for seq, each in enumerate(events, 1)], drops, sizes))

    assert [event.seq for event in found] == list(range(1, len(events) + 1))
    assert [event.message.text for event in found[:-1]] == said
