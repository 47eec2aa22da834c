"""Uses and estimates, fed with facts against a real database."""

import random
import secrets
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from terret.foundation.db import open_database
from terret.foundation.ids import new_id
from terret.foundation.rpc import Caller
from terret.foundation.wiring import POSTGRES_URL
from terret.skill.library.library import Viewer
from terret.skill.reliability import estimate, uses
from terret.skill.reliability.estimate import Tally
from terret.skill.reliability.reliability import Reliability
from terret.v1.facts_pb2 import RunFact, SkillUse
from terret.v1.skill_parts_pb2 import SkillRef
from terret.v1.skill_reliability_pb2 import ListSkillUsesRequest

FIRST = SkillRef(skill_id="skl_kiln", digest="first", name="kiln")
SECOND = SkillRef(skill_id="skl_kiln", digest="second", name="kiln")


class Ledger:
    """One new owner's runs."""

    def __init__(self, pool):
        self.pool, self.owner = pool, f"user-{secrets.token_hex(4)}"
        self.reliability = Reliability(pool, None, None)

    async def runs(self, count=1, skill=FIRST, chosen=True, days_ago=0, rating="unspecified", **fields):
        fields = {"model": "lab/a", "status": "RUN_STATUS_COMPLETED", "prompt": "Fire the kiln"} | fields
        facts = [
            RunFact(
                kind="RUN_FACT_KIND_FINISHED",
                owner=self.owner,
                run_id=new_id("run"),
                time=datetime.now(UTC) - timedelta(days=days_ago),
                skills=[SkillUse(skill=skill, chosen=chosen)],
                rating=f"RATING_{rating.upper()}",
                **fields,
            )
            for _ in range(count)
        ]
        await self.record(*facts)
        return facts[-1]

    async def then(self, fact, kind, **fields):
        fact.MergeFrom(RunFact(kind=f"RUN_FACT_KIND_{kind.upper()}", **fields))
        await self.record(fact)

    async def record(self, *facts):
        async with self.pool.acquire() as connection, connection.transaction():
            await uses.record(connection, facts)

    async def estimate(self, skill=FIRST, model="", local_only=False):
        return (await self.reliability.estimates(Viewer(self.owner, local_only=local_only), model, [skill]))[0]

    async def factor(self, skill=FIRST, model=""):
        return (await self.reliability.factors(Viewer(self.owner), model, [skill]))[0]

    async def lessons(self, after=0):
        return [lesson for lesson in await uses.lessons_after(self.pool, after, 10**6) if lesson.owner == self.owner]


@pytest.fixture
async def ledger(stack):
    async with open_database(stack.wiring()[POSTGRES_URL], "skill") as pool:
        yield Ledger(pool)


async def test_a_new_skill_stands_between_a_proven_one_and_a_failing_one(ledger):
    bad = SkillRef(skill_id="skl_bad", digest="only")
    assert await ledger.factor() == 1
    new = await ledger.estimate()
    await ledger.runs(12, rating="good")
    await ledger.runs(1, bad, rating="bad")
    assert not (await ledger.estimate(bad)).failing
    await ledger.runs(2, bad, rating="bad")

    proven = await ledger.estimate()
    assert await ledger.factor() > 1 > await ledger.factor(bad)
    assert (proven.uses, proven.successes, proven.failures) == (12, 12, 0)
    assert proven.high - proven.low < (new.high - new.low) / 3
    assert await ledger.reliability.failing(Viewer(ledger.owner), "") == {("skl_bad", "only")}


async def test_outages_budgets_and_cancels_do_not_count_against_a_skill(ledger):
    await ledger.runs(10, status="RUN_STATUS_FAILED", rating="bad")
    await ledger.then(await ledger.runs(10, status="RUN_STATUS_CANCELLED"), "undone")
    assert await ledger.factor() == 1
    assert ((await ledger.estimate()).uses, await ledger.lessons()) == (20, [])

    await ledger.runs(4, status="RUN_STATUS_FAILED", model_at_fault=True)
    assert (await ledger.estimate()).failing


async def test_a_skill_that_was_only_present_counts_less_and_teaches_search_nothing(ledger):
    other = SkillRef(skill_id="skl_other", digest="only")
    await ledger.runs(2, rating="bad")
    await ledger.runs(2, other, chosen=False, rating="bad")
    assert await ledger.factor() < await ledger.factor(other) < 1
    await ledger.runs(1, other, chosen=False)
    assert await ledger.lessons() == []


async def test_a_new_version_and_another_model_get_their_chance(ledger):
    await ledger.runs(50, rating="bad")
    assert (await ledger.estimate(model="lab/a")).failing
    for skill, model in (SECOND, "lab/a"), (FIRST, "lab/b"):
        assert not (await ledger.estimate(skill, model)).failing
        assert await ledger.factor(FIRST, "lab/a") < await ledger.factor(skill, model) < 1


async def test_old_evidence_fades_and_a_long_record_hides_no_breakage(ledger):
    await ledger.runs(10, rating="bad", days_ago=365)
    assert await ledger.factor() == pytest.approx(1, abs=0.001)
    await ledger.runs(1, days_ago=30_000)

    await ledger.runs(300)
    assert (await ledger.estimate()).low > 0.7
    await ledger.runs(12, rating="bad")
    assert (await ledger.estimate()).failing


async def test_a_later_rating_or_undo_replaces_the_outcome_and_the_lesson(ledger):
    run = await ledger.runs()
    position = 0
    for kind, rating, successes in [
        ("finished", "RATING_UNSPECIFIED", 1),
        ("undone", "RATING_UNSPECIFIED", 0),
        ("redone", "RATING_UNSPECIFIED", 1),
        ("rated", "RATING_BAD", 0),
        ("rated", "RATING_GOOD", 1),
        ("undone", "RATING_GOOD", 0),
    ]:
        await ledger.then(run, kind, rating=rating)
        now, (lesson,) = await ledger.estimate(), await ledger.lessons(position)
        assert (now.uses, now.successes, now.failures) == (1, successes, 1 - successes)
        assert lesson.prompt == "Fire the kiln" * successes
        position = lesson.position


async def test_owners_and_labels_are_kept_apart(ledger):
    run = await ledger.runs()
    await ledger.runs(5, rating="bad", local_only=True)
    (before,) = await ledger.lessons()
    assert [(await ledger.estimate(local_only=label)).uses for label in (False, True)] == [1, 6]
    assert await ledger.reliability.failing(Viewer(ledger.owner), "") == set()
    assert (await Ledger(ledger.pool).estimate(local_only=True)).uses == 0

    await ledger.then(run, "made_local_only", local_only=True)
    assert (await ledger.estimate()).uses == 0
    assert [(lesson.local_only, lesson.prompt) for lesson in await ledger.lessons(before.position)] == [
        (True, "Fire the kiln")
    ]


async def test_a_deleted_run_leaves_no_text_and_no_evidence(ledger):
    run = await ledger.runs()
    (before,) = await ledger.lessons()
    await ledger.record(RunFact(kind="RUN_FACT_KIND_DELETED", owner=ledger.owner, run_id=run.run_id))

    assert [lesson.prompt for lesson in await ledger.lessons(before.position)] == [""]
    assert "Fire" not in await ledger.pool.fetchval("SELECT uses::text FROM uses WHERE run_id = $1", run.run_id)
    listed = await ledger.reliability.list_uses(ListSkillUsesRequest(skill_id=FIRST.skill_id), Caller(ledger.owner))
    assert not listed.uses
    assert not listed.by_model


@pytest.mark.parametrize(("good", "bad"), [(0, 0), (0.25, 0), (0, 3), (8, 2), (29, 0), (100, 100)])
def test_the_interval_holds_nine_tenths_of_the_posterior(good, bad):
    told = estimate.describe([Tally("v", "m", 1, 1, 0, good, bad)], "v", "m")
    draws = random.Random(1)
    drawn = sorted(draws.betavariate(estimate.PRIOR.good + good, estimate.PRIOR.bad + bad) for _ in range(20_000))
    assert (told.low, told.high) == pytest.approx((drawn[1000], drawn[19_000]), abs=0.012)


WEIGHTS = st.floats(0, 1000)


@given(st.lists(st.tuples(st.sampled_from("vw"), st.sampled_from("mn"), WEIGHTS, WEIGHTS)))
def test_the_factor_is_bounded_and_borrowed_evidence_flags_nothing(cells):
    tallies = [Tally(digest, model, 1, 1, 0, good, bad) for digest, model, good, bad in cells]
    assert 0.4 <= estimate.factor(estimate.posterior(tallies, "v", "m")) <= 1.05
    assert not estimate.describe(tallies, "v", "unused").failing
