"""A router in the test's own process, on the stack's Postgres and Redis."""

import secrets
from contextlib import AsyncExitStack, aclosing

import pytest
import tomlkit

from terret.foundation import wiring
from terret.foundation.db import open_database
from terret.foundation.errors import TerretError
from terret.foundation.rpc import Caller
from terret.router import generation
from terret.router.__main__ import Router
from terret.router.endpoint import http_session
from terret.router.hot import Hot
from terret.v1.catalog_pb2 import ListModelsRequest
from terret.v1.models_pb2 import SPEAKER_USER, ChatMessage, ChooseModelRequest, GenerateRequest
from tests.support.model_server import ModelServer


class Parts(list):
    error = None

    def of(self, kind):
        return [getattr(part, kind) for part in self if part.WhichOneof("part") == kind]

    @property
    def reply(self):
        assert self.error is None, self.error
        assert self[-1].HasField("reply")
        return self[-1].reply


class Rig:
    def __init__(self, router, hot, pool):
        self.router, self.hot, self.ledger, self.pool = router, hot, router.ledger, pool
        self.caller = Caller(f"owner-{secrets.token_hex(4)}")

    def send(self, request):
        """Any of the router's RPCs."""
        return self.router.handlers[type(request)](request, self.caller)

    def stream(self, model="lab/m", **fields):
        fields.setdefault("messages", [ChatMessage(speaker=SPEAKER_USER, text="Hello.")])
        return self.send(GenerateRequest(model=model, **fields))

    async def generate(self, model="lab/m", **fields):
        parts = Parts()
        try:
            async for part in self.stream(model, **fields):
                parts.append(part)
        except TerretError as error:
            parts.error = error
        return parts

    async def choose(self, model="", **fields):
        return await self.send(ChooseModelRequest(model=model, **fields))

    async def list(self, **fields):
        return await self.send(ListModelsRequest(**fields))

    async def calls(self):
        await self.ledger.flush()
        return await self.pool.fetch("SELECT * FROM calls WHERE owner = $1 ORDER BY id", self.caller.owner)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def other():
    with ModelServer() as server:
        yield server


@pytest.fixture
def lab(server):
    """Makes the settings of a provider on `server`."""
    default = {"name": "lab", "dialect": "openai-chat", "base_url": server.url, "models": [{"id": "m"}]}
    return lambda **changes: default | changes


@pytest.fixture
def ollama(server):
    default = {"name": "lab", "dialect": "ollama", "base_url": server.root, "locality": "local"}
    return lambda **changes: default | changes


@pytest.fixture
async def start(stack, monkeypatch, tmp_path):
    monkeypatch.setattr(generation, "_FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setenv("TERRET_HOME", str(tmp_path))
    # It would look for this machine's own providers.
    monkeypatch.delattr("terret.router.catalog.find_providers")
    urls = stack.wiring()
    # Redis keys follow a provider's settings, and a later test's server may get the same port.
    patience = 600 + secrets.randbelow(10**9) / 1e9
    async with AsyncExitStack() as running:
        pool = await running.enter_async_context(open_database(urls[wiring.POSTGRES_URL], "router"))

        async def start(*providers, redis_url=urls[wiring.REDIS_URL], **tables):
            """Routers of one test share their settings, which each start replaces."""
            settings = {"providers": [{"timeout_seconds": patience} | p for p in providers], **tables}
            (tmp_path / "new.toml").write_text(tomlkit.dumps(settings))
            (tmp_path / "new.toml").replace(tmp_path / "config.toml")
            session = await running.enter_async_context(http_session())
            hot = await running.enter_async_context(aclosing(Hot(redis_url)))
            router = Router(pool, hot, session)
            await router.catalog.start()
            return Rig(router, hot, pool)

        yield start
