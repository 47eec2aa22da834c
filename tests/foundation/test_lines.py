"""Calls on gRPC streams that stay open, between a real client and real servers."""

import asyncio
import socket
from contextlib import AsyncExitStack, aclosing

import pytest

from terret.foundation import lines, wiring
from terret.foundation.api import RPC_FOR
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, grpc_server
from terret.v1.models_pb2 import GenerateRequest, Generation
from terret.v1.options_pb2 import ROLE_MEMBER

AGENT = Caller("first", role=ROLE_MEMBER, agent=True)


@pytest.fixture
async def serving(monkeypatch):
    """Starts a replica of the router for each handler. Gives a client, and what stops each replica."""
    monkeypatch.setenv(wiring.SERVICE_TOKEN, "right")
    async with AsyncExitStack() as ending:

        async def serve(*handlers):
            addresses, stops = [], []
            for handler in handlers:
                with socket.create_server(("127.0.0.1", 0)) as free:
                    addresses.append(f"127.0.0.1:{free.getsockname()[1]}")
                replica = await ending.enter_async_context(AsyncExitStack())
                server = grpc_server(addresses[-1], [RPC_FOR[GenerateRequest]], {GenerateRequest: handler})
                await replica.enter_async_context(server)
                stops.append(replica.aclose)
            monkeypatch.setenv(wiring.address_variable("router"), ",".join(addresses))
            return await ending.enter_async_context(aclosing(Peers())), stops

        yield serve


async def ask(peers, model="", caller=AGENT):
    return [part.text async for part in peers.stream(GenerateRequest(model=model), Generation, caller)]


def saying(text):
    async def handler(_request, _caller):
        yield Generation(text=text)

    return handler


async def test_one_line_carries_each_callers_own_call_and_outlives_an_error(serving):
    callers, tasks = [], set()

    async def handler(request, caller):
        callers.append(caller)
        tasks.add(asyncio.current_task())
        yield Generation(text="one")
        await asyncio.sleep(0)
        yield Generation(text="two")
        if request.model:
            raise TerretError(Kind.RATE_LIMITED, "Busy \ud800.", 7)

    peers, _ = await serving(handler)
    other, heard = Caller("second", waits=False), []
    assert await ask(peers) == ["one", "two"]
    with pytest.raises(TerretError) as refused:
        async for part in peers.stream(GenerateRequest(model="busy"), Generation, other):
            heard.append(part.text)
    assert heard == ["one", "two"]
    assert (refused.value.kind, refused.value.message, refused.value.retry_after) == (Kind.RATE_LIMITED, "Busy ?.", 7)
    assert await ask(peers) == ["one", "two"]
    assert (callers, len(tasks)) == ([AGENT, other, AGENT], 1)


async def test_a_caller_that_leaves_cancels_its_call_and_the_next_hears_nothing_of_it(serving):
    ended = asyncio.Event()

    async def handler(request, _caller):
        try:
            yield Generation(text=request.model)
            while request.model == "endless":
                yield Generation(text="x" * 100_000)
        finally:
            ended.set()

    peers, _ = await serving(handler)
    async with aclosing(peers.stream(GenerateRequest(model="endless"), Generation, AGENT)) as parts:
        assert (await anext(parts)).text == "endless"
    await asyncio.wait_for(ended.wait(), 10)
    assert await ask(peers, "next") == ["next"]


async def test_a_replica_stops_without_waiting_for_a_free_line_and_no_call_fails(serving, monkeypatch):
    monkeypatch.setattr(lines, "_LIFE_SECONDS", 600)
    peers, stops = await serving(saying("0"), saying("1"))
    (first,) = await ask(peers)
    stopping = asyncio.create_task(stops[int(first)]())
    # Sooner than its drain would end.
    async with asyncio.timeout(15):
        while not stopping.done():
            await ask(peers)
    assert await ask(peers) == [str(1 - int(first))]


async def test_work_moves_on_to_the_other_replicas(serving, monkeypatch):
    monkeypatch.setattr(lines, "_LIFE_SECONDS", 0.01)
    peers, _ = await serving(saying("0"), saying("1"))
    seen = set()
    async with asyncio.timeout(15):
        while len(seen) < 2:
            seen.update(await ask(peers))
    assert seen == {"0", "1"}


async def test_a_line_needs_the_service_token(serving, monkeypatch):
    peers, _ = await serving(saying("secret"))
    monkeypatch.setenv(wiring.SERVICE_TOKEN, "another")
    with pytest.raises(TerretError) as refused:
        await ask(peers)
    assert refused.value.kind is Kind.UNAUTHENTICATED
