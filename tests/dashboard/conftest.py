from contextlib import AsyncExitStack

import pytest

from tests.support.browser import browser, signed_in


@pytest.fixture
async def chromium():
    async with browser() as launched:
        yield launched


@pytest.fixture
async def person(add_user):
    """An admin of the shared stack who has done nothing yet, so that every list starts empty."""
    return await add_user("admin")


@pytest.fixture
async def open_page(chromium, stack, person):
    """Opens a path of the dashboard, signed in as `person`. Keywords are Playwright's, such as `**PHONE`."""
    async with AsyncExitStack() as pages:

        async def open_path(path="/", **device):
            return await pages.enter_async_context(signed_in(chromium, stack.url, person, path, **device))

        yield open_path
