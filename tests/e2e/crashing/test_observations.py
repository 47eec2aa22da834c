import os
import signal

from tests.support.observed import ask, fresh_endpoint, observed, traits


async def test_a_killed_scientia_atlas_misses_and_doubles_nothing(stack, config_file, user):
    with fresh_endpoint(stack, config_file) as endpoint:
        endpoint.always("Done.")
        for number in range(1, 41):
            await ask(user, endpoint)
            if number == 5:
                await observed(user, endpoint, 5)
            if number == 25:
                os.kill(stack.pid("scientia-atlas"), signal.SIGKILL)

        assert len(await observed(user, endpoint, 40)) == 40
        assert (await traits(user, endpoint))["error_rate"]["samples"] == 40
