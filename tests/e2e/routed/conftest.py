"""One stack whose settings each test writes, with two cloud providers and a local one."""

import itertools
from contextlib import aclosing

import asyncpg
import pytest
import tomlkit

from terret.foundation import wiring
from terret.foundation.peers import Peers
from terret.foundation.rpc import NO_ONE
from terret.v1.facts_pb2 import ListRunFactsRequest, ListRunFactsResponse
from tests.support.model_server import ModelServer
from tests.support.stack import Stack, lab_config

_numbers = itertools.count()


class Site:
    """Where all can serve, `top` is ranked first, then `spare`, then the local `home`."""

    def __init__(self, stack, servers):
        self.top, self.spare, self.home = servers
        self._path = stack.home / "config.toml"
        # New names, so that no test meets a circuit that another has broken.
        self._suffix = next(_numbers)
        self.providers = {}
        for name, server, strength in zip(("top", "spare", "home"), servers, (0.95, 0.55, 0.3), strict=True):
            server.script()
            model = {"id": "m", "context": 100_000, "tools": True, "images": True, "strength": strength}
            self.providers[name] = {
                "name": f"{name}{self._suffix}",
                "dialect": "openai-chat",
                "base_url": server.url,
                "locality": "local" if name == "home" else "cloud",
                "models": [model | {"input_price": 1.0, "output_price": 10.0}],
            }
        self._sections = {"gateway": {"port": 0}, "routing": {"preference": "best"}}
        self.set()

    def set(self, **sections):
        self._sections |= sections
        draft = self._path.with_suffix(".draft")
        draft.write_text(tomlkit.dumps(self._sections | {"providers": list(self.providers.values())}))
        draft.replace(self._path)

    def change(self, name, **fields):
        self.providers[name]["models"][0].update(fields)
        self.set()

    def model(self, name):
        return f"{name}{self._suffix}/m"

    def route(self, events):
        return [event["model"].removesuffix(f"{self._suffix}/m") for event in events.of("route_chosen")]

    @property
    def cloud_requests(self):
        """Of any kind."""
        return self.top.seen + self.spare.seen


@pytest.fixture(scope="package")
def servers():
    with ModelServer() as top, ModelServer() as spare, ModelServer() as home:
        yield top, spare, home


@pytest.fixture(scope="package")
def stack(servers, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("routed") / "home", lab_config(servers[2])) as stack:
        yield stack


@pytest.fixture
def site(stack, servers):
    return Site(stack, servers)


@pytest.fixture
async def database(stack):
    connection = await asyncpg.connect(stack.wiring()[wiring.POSTGRES_URL])
    yield connection
    await connection.close()


@pytest.fixture
async def facts(stack, monkeypatch):
    """Reads a session's facts as another service would."""
    for name, value in stack.wiring().items():
        monkeypatch.setenv(name, value)

    async def read(session_id):
        found, request = [], ListRunFactsRequest()
        while page := (await peers.call(request, ListRunFactsResponse, NO_ONE)).facts:
            found += [fact for fact in page if fact.session_id == session_id]
            request.after_position = page[-1].position
        return found

    async with aclosing(Peers()) as peers:
        yield read
