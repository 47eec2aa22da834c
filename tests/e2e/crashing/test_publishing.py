"""scientia-atlas dies or freezes between a request's effect and its reply."""

import asyncio
import os
import signal
import sys

import pytest

from terret.foundation.wiring import address_variable
from terret.launcher.ports import Ports
from tests.support.channels import NAMES
from tests.support.offers import eventually
from tests.support.publishing import open_press, statuses
from tests.support.stack import frozen

pytestmark = pytest.mark.slow
MODELS = []


@pytest.fixture
async def press(add_user, config_file):
    async with open_press(add_user, config_file, MODELS) as press:
        yield press


async def test_it_is_killed_as_each_thing_becomes_public(stack, press):
    fatal = {"POST record", "POST message"}

    def after(step):
        if step in fatal:
            fatal.remove(step)
            os.kill(stack.pid("scientia-atlas"), signal.SIGKILL)

    press.channels.after = after
    await press.approve(await press.ask())
    await eventually(lambda: asyncio.sleep(0, not fatal))

    assert statuses(await press.at_rest()) == dict.fromkeys(NAMES, "delivered") | {"discord": "unknown"}
    assert press.channels.published() == dict.fromkeys(NAMES, 1)


async def test_a_replica_that_froze_does_not_repeat_what_another_has_sent(stack, press):
    channels, reached, go_on = press.channels, asyncio.Event(), asyncio.Event()

    async def hold(_):
        reached.set()
        await go_on.wait()

    channels.before["GET webhook"] = [hold]
    await press.approve(await press.ask("discord"))
    await reached.wait()
    own = {address_variable("scientia-atlas"): f"127.0.0.1:{Ports().reserve()}"}
    with frozen(stack.pid("scientia-atlas")):
        go_on.set()
        second = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "terret.scientia_atlas", env=stack.env | stack.wiring() | own
        )
        try:
            await eventually(lambda: asyncio.sleep(0, channels.messages))
        except BaseException:
            second.kill()
            raise
    try:
        assert statuses(await press.at_rest()) == {"discord": "delivered"}
    finally:
        second.kill()
        await second.wait()
    # The first takes deliveries in turn, so this one shows that it has finished with the other.
    await press.publish("bluesky")

    assert len(channels.messages) == 1 == len(channels.records)
