"""How traffic is cut into windows, and what becomes of them."""

import time
from itertools import count
from random import Random

import pytest

from terret.foundation.db import open_database
from terret.foundation.errors import TerretError
from terret.scientia_atlas.editions.gathering import gather
from terret.scientia_atlas.editions.press import Press
from terret.scientia_atlas.editions.withholding import record_sessions, refuse_if_withheld
from terret.scientia_atlas.observations.observer import Observer
from terret.scientia_atlas.observations.recording import record
from terret.scientia_atlas.observations.windowing import Cutter
from terret.scientia_atlas.observations.withdrawal import withdraw
from terret.scientia_atlas.traits.definitions import TRAITS
from terret.scientia_atlas.traits.learning import replay
from terret.scientia_atlas.traits.store import Evidence
from terret.scientia_atlas.traits.windows import BUNDLE_WINDOWS, Sample
from terret.v1.atlas_parts_pb2 import SUPPORT_STRONG
from terret.v1.call_facts_pb2 import CallFact
from terret.v1.editions_pb2 import EDITION_KIND_SNAPSHOT

_numbers = count()


def believed(turns, rates, calls=2000):
    """The samples in the windows that count, where users take these turns and fail at these rates."""
    cutter, random = Cutter(TRAITS["error_rate"], several_users=True), Random(0)
    for number in range(calls):
        user = turns[number % len(turns)]
        cutter.add(Sample(number, random.random() < rates.get(user, rates["all"]), user, "", False, ""))
    return [sample.value for each in cutter.closed if not each.one_user for sample in each.samples]


@pytest.mark.parametrize("turns", ["x", "xa", "xab", "x" * 50 + "ab", "xabcdefghijklmnopqrs"])
@pytest.mark.parametrize("rate", [1, 0.4])
def test_one_user_s_failures_do_not_decide(turns, rate):
    values = believed(turns, {"x": rate, "all": 0})

    assert sum(values) <= 0.04 * max(len(values), 200)


@pytest.mark.parametrize("turns", ["ab", "aaaab", "abcdefghijklmnopqrst"])
@pytest.mark.parametrize("rate", [0.05, 0.5])
def test_what_all_users_see_is_believed_as_it_is(turns, rate):
    values = believed(turns, {"all": rate}, calls=6000)

    assert len(values) > 2000 and sum(values) / len(values) == pytest.approx(rate, abs=0.02)


@pytest.fixture
async def evidence(empty_database):
    async with open_database(empty_database, "scientia_atlas") as pool:
        yield Evidence(pool)


def calls(number, owners="a", error=False, ago=0, **fields):
    subject = {"provider": "lab", "endpoint": "0", "model": "lab/m"}
    seen = {"subject": subject, "time": {"seconds": int(time.time() - ago)}, "error": error} | fields
    return [
        CallFact(owner=owners[place % len(owners)], observation=seen | {"observation_id": f"obs_{next(_numbers):09}"})
        for place in range(number)
    ]


async def take(evidence, facts):
    async with evidence.editing() as edit:
        await record(edit, facts)
    return next(iter(await evidence.profiles(local_only=True)), None)


async def test_a_lone_user_s_windows_close_by_time_and_go_with_age(evidence):
    observer = Observer(evidence, None, None)
    await take(evidence, calls(15, ago=100 * 86400, error=True))
    await take(evidence, calls(15, ago=9000) + (facts := calls(15, ago=4000)))
    await observer.close_due()

    (bundle,) = await evidence.bundles()
    assert [len(each.samples) for each in bundle.windows] == [15, 15, 15]
    # A page that comes again changes nothing.
    assert await take(evidence, facts) == bundle.profile == replay(bundle)

    await observer.forget_old()

    (bundle,) = await evidence.bundles()
    assert [sum(each.samples) for each in bundle.windows] == [0, 0] and await evidence.profiles() == [bundle.profile]
    assert await evidence.pool.fetchval("SELECT count(*) FROM observations") == 30


async def test_a_flood_displaces_nothing_and_withdrawal_reaches_late_facts(evidence):
    before = await take(evidence, calls(20, "ab") + calls(20, "ab", session_id="ses_1"))
    assert before.support == SUPPORT_STRONG

    assert await take(evidence, calls(20 * (BUNDLE_WINDOWS + 1), "x", error=True)) == before

    async with evidence.editing() as edit:
        await withdraw(edit, {"ses_1"}, deleted=False)
        await withdraw(edit, {"ses_2"}, deleted=True)
    whole = await take(evidence, calls(20, "ab", session_id="ses_1") + calls(20, "ab", session_id="ses_2"))

    (public,) = await evidence.bundles()
    assert (whole.samples, whole.local_only) == (60, True)
    assert (public.profile.samples, public.profile.local_only) == (20, False)
    assert await evidence.profiles() == [public.profile]


async def test_an_edition_is_withheld_only_for_a_session_whose_samples_it_holds(evidence):
    async def withdrawn(session, deleted):
        async with evidence.editing() as edit:
            await withdraw(edit, {session}, deleted=deleted)

    sessions = [calls(4, "ab", session_id=f"ses_{number}") for number in range(10)]
    await take(evidence, [fact for facts in sessions for fact in facts])
    await withdrawn("ses_0", deleted=False)
    data, _ = await gather(evidence, None, EDITION_KIND_SNAPSHOT, ())
    edition = await Press(evidence, None).make(EDITION_KIND_SNAPSHOT)

    await withdrawn("ses_0", deleted=True)
    await refuse_if_withheld(evidence.pool, edition.edition_id)

    await withdrawn("ses_1", deleted=False)
    with pytest.raises(TerretError, match="withheld"):
        await refuse_if_withheld(evidence.pool, edition.edition_id)
    with pytest.raises(TerretError, match="while the edition was made"):
        async with evidence.editing() as edit:
            await record_sessions(edit, data)
