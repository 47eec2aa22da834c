import os
import secrets
from contextlib import AsyncExitStack, ExitStack
from urllib.parse import urlsplit

import asyncpg
import pytest
from hypothesis import settings
from xdist.scheduler import LoadFileScheduling

from terret.foundation.wiring import POSTGRES_URL
from tests.support.containers import servers_config
from tests.support.policy import Team
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config
from tests.support.user import User, new_user

settings.register_profile("terret", derandomize=True, deadline=None, database=None)
settings.load_profile("terret")
# The skills of whoever runs the tests stay out of them.
os.environ["TERRET_SKILL_FOLDERS"] = ""


class ByStack(LoadFileScheduling):
    """A folder whose tests share a stack of their own goes to one worker, which then starts it once."""

    def _split_scope(self, nodeid):
        folder = nodeid.partition("::")[0].rpartition("/")[0]
        return folder if folder.endswith(("/routed", "/crashing")) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return ByStack(config, log)


@pytest.fixture(scope="session")
def shared_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(shared_provider):
    """The scripted provider behind `stack`, with an empty script."""
    shared_provider.script()
    return shared_provider


@pytest.fixture(scope="session")
def stack(shared_provider, tmp_path_factory):
    """One stack for all tests that leave its processes and settings alone."""
    with ExitStack() as running:
        config = running.enter_context(servers_config()) + lab_config(shared_provider)
        yield running.enter_context(Stack(tmp_path_factory.mktemp("stack") / "home", config))


@pytest.fixture
def config_file(stack):
    """The shared stack's config.toml, which is put back after the test."""
    file = stack.home / "config.toml"
    original, mode = file.read_bytes(), file.stat().st_mode
    yield file
    file.chmod(mode)
    file.write_bytes(original)


@pytest.fixture
def git_host(tmp_path, config_file):
    from tests.support.git_host import with_shop

    with with_shop(tmp_path, config_file) as host:
        yield host


@pytest.fixture
async def outside(config_file):
    """The stack's indexes, search engine and pages. `outside.configure` changes more of [research]."""
    from tests.support.indexes import serve_outside

    original = config_file.read_text()
    async with serve_outside() as outside:
        outside.configure = lambda rest="", **more: config_file.write_text(original + outside.settings(**more) + rest)
        outside.configure()
        yield outside


@pytest.fixture
async def user(stack):
    """The stack's owner."""
    async with User(stack.url, stack.token) as user:
        yield user


@pytest.fixture
async def add_user(stack):
    """Makes another user, with a role."""
    async with AsyncExitStack() as users:

        async def add(role):
            return await users.enter_async_context(await new_user(stack, role))

        yield add


@pytest.fixture
async def team(user, add_user, provider, workspace, config_file):
    """For setting team rules and limits, which are taken away after the test."""
    team = Team(user, await add_user("admin"), provider, workspace)
    yield team
    await team.clear()


@pytest.fixture
async def with_token(stack):
    """Gives the same user, with a new token. The arguments are CreateToken's."""
    async with AsyncExitStack() as users:

        async def narrow(user, **terms):
            made = await user.post("/v1/tokens", name="test", **terms)
            return await users.enter_async_context(User(stack.url, made["token"], user.name))

        yield narrow


@pytest.fixture
async def empty_database(stack):
    """The URL of a new database on the stack's Postgres."""
    url, name = stack.wiring()[POSTGRES_URL], f"test_{secrets.token_hex(4)}"
    connection = await asyncpg.connect(url)
    await connection.execute(f"CREATE DATABASE {name}")
    await connection.close()
    return urlsplit(url)._replace(path=f"/{name}").geturl()


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "workspace"
    folder.mkdir()
    return folder
