"""When a failing provider or model is avoided, and when it is tried again."""

import asyncio
import socket
import threading
import time
from types import SimpleNamespace

import pytest

from terret.router import circuits, hot
from terret.router.failures import Cause, Failure
from tests.support.model_server import refusal, unserved_socket
from tests.support.provider import Raw, Reply, chunk, sse

MODELS = [{"id": name} for name in "mnop"]


@pytest.fixture
def patient_with_redis(monkeypatch):
    """A busy test machine must not look like an outage."""
    monkeypatch.setattr(hot, "_PATIENCE_SECONDS", 2)
    monkeypatch.setattr(circuits, "SHARING_SECONDS", 0)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead=0)
    monkeypatch.setattr(
        circuits, "time", SimpleNamespace(time=lambda: time.time() + clock.ahead, monotonic=time.monotonic)
    )
    return clock


async def problems(rig):
    return (await rig.router.catalog.offer(False)).problems


async def fail(rig, cause, model="lab/m", **more):
    entry = await rig.router.catalog.find(model, False, mid_run=True)
    rig.router.catalog.source_of(entry).failed(entry, Failure(cause, "Down for repairs", **more))
    await asyncio.gather(*rig.hot._writes)


async def test_it_opens_backs_off_and_is_closed_by_one_trial(start, server, lab, clock):
    rig = await start(lab(models=MODELS))
    for _ in range(3):
        assert await problems(rig) == {}
        await fail(rig, Cause.OVERLOADED)
    assert list(await problems(rig)) == ["lab/m"]
    await fail(rig, Cause.OVERLOADED)

    clock.ahead = 31
    assert await problems(rig) == {}
    await fail(rig, Cause.OVERLOADED)
    clock.ahead = 80
    assert "Down for repairs" in (await problems(rig))["lab/m"]

    clock.ahead = 95
    assert await problems(rig) == {}
    server.script(Reply(["Back", held := threading.Event()]))
    trial = rig.stream()
    await anext(trial)
    assert "Another call is trying it" in (await problems(rig))["lab/m"]
    held.set()
    assert [part async for part in trial][-1].reply.message.text == "Back"
    assert await problems(rig) == {}
    await fail(rig, Cause.OVERLOADED)
    assert await problems(rig) == {}


@pytest.mark.parametrize(
    ("step", "avoided"),
    [
        (refusal(503, "Down"), ["lab/m"]),
        (Raw([sse(chunk({"role": "assistant"})), sse({"error": {"code": 429}})]), ["lab/m"]),
        (Raw([*[sse(chunk({"content": "a"}))] * 3, sse({"error": {"code": 429}})]), ["lab/m"]),
        (refusal(401, "Invalid API key"), ["lab"]),
        (refusal(400, "maximum context length exceeded"), []),
        (refusal(400, "Bad image"), []),
    ],
)
async def test_which_failures_count(start, server, lab, step, avoided):
    rig = await start(lab(models=MODELS))
    server.always(step)
    for _ in range(3):
        assert (await rig.generate()).error
    assert list(await problems(rig)) == avoided


async def test_a_rate_limit_is_kept_for_as_long_as_the_provider_asks(start, server, lab, clock):
    rig = await start(lab(models=MODELS))
    server.script(refusal(429, "Slow down", Retry_After="900"))
    await rig.generate()
    clock.ahead = 800
    assert list(await problems(rig)) == ["lab/m"]
    clock.ahead = 901
    assert await problems(rig) == {}


async def test_several_failing_models_open_their_providers_circuit(start, server, lab):
    rig = await start(lab(models=MODELS))
    server.script("Fine.")
    for model in "lab/m", "lab/n":
        await fail(rig, Cause.OVERLOADED, model)
    await rig.generate("lab/p")
    for model in "lab/o", "lab/m":
        await fail(rig, Cause.OVERLOADED, model)
    assert await problems(rig) == {}
    await fail(rig, Cause.OVERLOADED, "lab/n")
    assert list(await problems(rig)) == ["lab"]


async def test_replicas_share_lists_and_circuits(patient_with_redis, start, server, lab):
    server.listed = [{"id": "m"}]
    one, two, three = [await start(lab(models=[])) for _ in range(3)]
    for rig in one, two, one:
        await fail(rig, Cause.UNREACHABLE)
    assert "Down for repairs" in (await problems(two))["lab"]
    assert server.seen.count("/v1/models") == 1

    # A model that is named is still tried, and even a replica that knew of no failure closes the circuit.
    server.script("Back.")
    assert (await three.generate()).reply.message.text == "Back."
    await asyncio.gather(*three.hot._writes)
    assert (await problems(one), await problems(two)) == ({}, {})


@pytest.mark.parametrize("outage", ["refuses", "hangs"])
async def test_a_replica_manages_without_redis(start, server, lab, outage):
    server.listed = [{"id": "m"}]
    server.script("Done.")
    with unserved_socket() as held:
        if outage == "hangs":
            held.listen(socket.SOMAXCONN)
        rig = await start(lab(models=[]), redis_url=f"redis://127.0.0.1:{held.getsockname()[1]}")
        for _ in range(3):
            await fail(rig, Cause.UNREACHABLE)
        assert list(await problems(rig)) == ["lab"]
        assert (await rig.generate()).reply.message.text == "Done."
        assert await problems(rig) == {}
