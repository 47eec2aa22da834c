"""Two replicas share each outside service's limits, with Redis and without."""

import asyncio
import secrets
import time
from contextlib import aclosing
from itertools import pairwise

import pytest

from terret.foundation.db import open_database
from terret.foundation.errors import TerretError
from terret.foundation.wiring import POSTGRES_URL, REDIS_URL
from terret.research.sources.api import retry_after
from terret.research.sources.pace import Pace
from tests.support.indexes import SEARCHES, arxiv_feed


@pytest.fixture(params=["with Redis", "without"])
async def replicas(request, stack, tmp_path):
    url = stack.wiring()[REDIS_URL] if request.param == "with Redis" else f"unix://{tmp_path}/none.sock"
    async with (
        open_database(stack.wiring()[POSTGRES_URL], "research") as pool,
        aclosing(Pace(url, pool)) as one,
        aclosing(Pace(url, pool)) as other,
    ):
        yield one, other


async def test_requests_go_one_at_a_time_with_a_pause_between(replicas):
    service, times = secrets.token_hex(4), []

    async def request(pace):
        async with pace.turn(service, 0.03, 30, alone_for=30):
            began = time.monotonic()
            await pace.check_rest(service)
            times.append((began, time.monotonic()))

    await asyncio.gather(*map(request, replicas * 2))

    assert min(later[0] - earlier[1] for earlier, later in pairwise(sorted(times))) >= 0.028


async def test_a_replica_waits_only_so_long_for_a_turn_and_hears_of_a_rest(replicas):
    service, (one, other) = secrets.token_hex(4), replicas

    async with one.turn(service, 0.001, 30, alone_for=30):
        with pytest.raises(TerretError, match="more requests waiting"):
            async with other.turn(service, 0.001, 0.1, alone_for=30):
                pass
    await one.rest(service, "is tired", 60)

    with pytest.raises(TerretError, match="is tired, and is left alone until"):
        await other.check_rest(service)


async def test_arxiv_and_crossref_are_not_asked_again_within_their_pause(add_user, outside):
    member = await add_user("member")
    outside.configure(timeout_seconds=1.5)
    outside.answer(SEARCHES["arxiv"], arxiv_feed([]))
    nothing = {"message": {"total-results": 0, "items": []}}
    outside.answer(SEARCHES["crossref"], nothing, X_Rate_Limit_Limit="1", X_Rate_Limit_Interval="60s")

    for query in "pump", "valve":
        result = await member.post("/v1/research/papers/search", query=query, indexes=["arxiv", "crossref"])

    assert len(outside.requests) == 2 and all("rate limit" in each["problem"] for each in result["statuses"])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("7", 7),
        ("9" * 400, 86400),
        ("Mon, 02 Mar 2020 10:00:00 GMT", 0),
        ("Fri, 01 Jan 2100 00:00:00 GMT", 86400),
        ("soon", None),
    ],
    ids=range(5),
)
def test_retry_after(text, seconds):
    assert retry_after({"Retry-After": text}) == seconds
