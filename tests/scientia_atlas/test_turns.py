import asyncio

import pytest

from terret.foundation.errors import TerretError
from terret.scientia_atlas.turns import MOST_WAITING, Turns


async def test_many_readers_cost_one_run_that_starts_after_they_ask():
    turns, began, release, runs = Turns(), asyncio.Event(), asyncio.Event(), []

    async def work():
        runs.append(number := len(runs) + 1)
        began.set()
        await release.wait()
        return number

    first = asyncio.create_task(turns.take("same", work))
    await began.wait()
    first.cancel()
    later = asyncio.gather(*(turns.take("same", work) for _ in range(100)))
    others = asyncio.gather(*(turns.take(key, work) for key in range(MOST_WAITING - 1)))
    await asyncio.sleep(0.01)

    assert runs == [1]
    with pytest.raises(TerretError, match="waiting"):
        await turns.take("one too many", work)
    release.set()
    assert await later == [2] * 100 and len(set(await others)) == MOST_WAITING - 1
