"""How a provider's bytes become pieces, a reply and its usage."""

import asyncio
import json
import threading
from contextlib import aclosing

import pytest

from terret.router import attempt, framing, pacing
from terret.v1.common_pb2 import STOP_REASON_FILTERED
from tests.support.model_server import ndjson, shown, stream
from tests.support.provider import Raw, Reply, call, chunk, sse

HELLO, STOP = sse(chunk({"content": "Hello"})), sse(chunk({}, "stop"))
WHOLE = {"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    "body",
    [
        [b"\xef\xbb\xbf", HELLO, STOP],
        [b": waiting\n\nid: 1\nretry: 5\n\nevent: ping\ndata: ping\n\ndata:\n\n", HELLO, STOP],
        [b'data:{"choices":\ndata: [{"delta":\r\ndata: {"content": "Hello"}}]}\n\n', STOP],
        [HELLO, STOP.strip()],
        [HELLO, sse("[DONE]")],
        [HELLO, STOP, sse("[DONE]"), threading.Event()],
        [json.dumps(WHOLE).encode()],
        [json.dumps(WHOLE, indent=2).encode()],
    ],
    ids=["BOM", "comments", "multi-line", "no last newline", "no reason", "left open", "JSON", "indented JSON"],
)
async def test_framings(start, server, lab, body):
    server.script(Raw(body))
    parts = await (await start(lab())).generate()
    assert parts.reply.message.text == "".join(parts.of("text")) == "Hello"


async def test_a_reply_that_is_not_streamed_keeps_its_calls_apart(start, server, lab):
    message = {"content": None, "tool_calls": [call("a", "") | {"id": "same"}] * 2}
    server.script(Raw([json.dumps({"choices": [{"message": message}]}).encode()]))
    reply = (await (await start(lab())).generate()).reply
    assert [(made.name, made.arguments) for made in reply.message.tool_calls] == [("a", ""), ("a", "")]


async def test_surrogates_are_joined_across_chunks_and_lone_ones_are_harmless(start, server, lab):
    gate = threading.Event()
    halves = [
        {"tool_calls": [{"index": 0, "function": f}]}
        for f in ({"name": "a", "arguments": '"\ud83d'}, {"arguments": '\ude00\udc00"'})
    ]
    rest = stream({"content": "\ude00 \udc00 \0"}, *halves).body
    server.script(Raw([sse(chunk({"content": "a\ud83d"})), gate, *rest]))
    parts = []
    async for part in (await start(lab())).stream():
        parts.append(part)
        gate.set()
    assert parts[0].text == "a"
    assert "".join(part.text for part in parts) == parts[-1].reply.message.text == "a😀 \ufffd \0"
    assert parts[-1].reply.message.tool_calls[0].arguments == '"😀\\udc00"'


@pytest.fixture(params=["alone", "in a crowd"])
def company(request, monkeypatch):
    """In a crowd, the provider's connection is left unread between pieces."""
    if request.param != "alone":
        monkeypatch.setattr(pacing, "_held", {object() for _ in range(20)})


async def test_pieces_are_coalesced_but_never_wait_for_the_next_chunk(start, server, lab, company):
    first, rest = threading.Event(), threading.Event()
    server.script(Reply(["First", first, *"x" * 500, rest]))
    pieces = []
    async for part in (await start(lab())).stream():
        pieces.append(part.text)
        first.set()
        if "".join(pieces).count("x") == 500:
            rest.set()
    assert pieces[0] == "First"
    assert len(pieces) < 250


@pytest.mark.parametrize("how", ["closed", "cancelled"])
async def test_leaving_closes_the_connection_and_records_what_was_used(start, server, lab, how):
    server.script(Reply(["word " * 40, threading.Event()]))
    rig = await start(lab(models=[{"id": "m", "input_price": 1.0, "output_price": 1.0}]))
    async with aclosing(rig.stream(spender={"run_id": "run_1"})) as parts:
        await anext(parts)
        if how == "cancelled":
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(parts), 0.05)
    assert await asyncio.to_thread(server.hung_up.wait, 10)
    [row] = await rig.calls()
    assert (row["outcome"], row["run_id"], row["output_tokens"], row["estimated"]) == ("cancelled", "run_1", 50, True)
    assert row["cost_usd"] > 0


async def test_a_connection_that_is_left_unread_is_closed_when_its_reader_leaves(start, server, lab, monkeypatch):
    monkeypatch.setattr(pacing, "_held", {object() for _ in range(20)})
    unread = asyncio.Event()

    async def hold(reply):
        # The reading holds for a tick alone, and whoever passes pieces on holds for the reading's task too.
        if not isinstance(reply, asyncio.Task):
            unread.set()
            await reply

    monkeypatch.setattr(pacing, "hold", hold)
    server.script(Reply(["First", shown_first := threading.Event(), ".", threading.Event()]))
    async with aclosing((await start(lab())).stream()) as parts:
        await anext(parts)
        shown_first.set()
        await anext(parts)
        await asyncio.wait_for(unread.wait(), 10)
    assert await asyncio.to_thread(server.hung_up.wait, 10)


async def test_the_connection_is_used_again(start, server, lab, company):
    server.script(*(Reply([letter, 0.01, "", 0.01]) for letter in "abcdefghij"))
    rig = await start(lab())
    for letter in "abcdefghij":
        assert (await rig.generate()).reply.message.text == letter
    assert len(server.connections) < 5


async def test_missing_usage_is_estimated_and_marked(start, server, lab):
    server.script(Reply("four" * 25, usage=None))
    usage = (await (await start(lab())).generate(system="word " * 800)).reply.usage
    assert usage.estimated
    assert usage.output_tokens == 25
    assert 1000 <= usage.input_tokens < 1100


async def test_a_filtered_reply_says_so(start, server, lab):
    server.script(Reply("Well", finish="content_filter"))
    assert (await (await start(lab())).generate()).reply.stop_reason == STOP_REASON_FILTERED


async def test_ollama_keeps_large_integers_exact(start, server, ollama):
    server.pulled = {"m:latest": shown()}
    made = {"function": {"name": "a", "arguments": {"n": 10**25 + 1}}}
    server.script(ndjson({"message": {"tool_calls": [made]}, "done": True}))
    reply = (await (await start(ollama())).generate()).reply
    assert reply.message.tool_calls[0].arguments == '{"n": 10000000000000000000000001}'


async def test_an_endless_line_or_reply_is_refused(start, server, lab):
    line = Raw([b"data: ", b"x" * framing.MAX_EVENT_BYTES, threading.Event()])
    server.script(line, Reply([*["x" * (attempt.MAX_REPLY_CHARACTERS // 8)] * 9, threading.Event()]))
    rig = await start(lab())
    assert "over 16 MiB" in (await rig.generate()).error.message
    assert "8,000,000 characters" in (await rig.generate()).error.message
