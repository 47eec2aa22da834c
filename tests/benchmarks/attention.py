"""How many interruptions batching saves in the forty-task run, and how much waiting it adds."""

import asyncio
import tempfile
from pathlib import Path

from tests.support.interruptions import attended_swarm
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config
from tests.support.user import new_user


async def _measure(stack, provider, scratch):
    for batching in False, True:
        async with await new_user(stack, "admin") as user:
            folder, config_file = Path(scratch, user.name), stack.home / "config.toml"
            print(
                await attended_swarm(stack, user, provider, folder, config_file, batching=batching, kill=True),
                flush=True,
            )


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Provider() as provider,
        Stack(Path(scratch, "home"), lab_config(provider)) as stack,
    ):
        asyncio.run(_measure(stack, provider, scratch))
