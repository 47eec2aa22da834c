from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.support.containers import servers_config
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config
from tests.support.user import User

settings.register_profile("terret", derandomize=True, deadline=None, database=None)
settings.load_profile("terret")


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
async def user(stack):
    """The stack's owner."""
    async with User(stack.url, stack.token) as user:
        yield user


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "workspace"
    folder.mkdir()
    return folder
