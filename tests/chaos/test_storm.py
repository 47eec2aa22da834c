import pytest

from tests.chaos.storm import TARGETS, Storm
from tests.support.stack import Stack, lab_config


@pytest.mark.timeout(300)
async def test_a_short_storm_loses_and_repeats_nothing(provider, tmp_path):
    with Stack(tmp_path / "home", lab_config(provider)) as stack:
        tally = await Storm(stack, provider, tmp_path, seed=1).blow(runs=30, faults=len(TARGETS))

    assert tally.outcomes["completed"] >= 29
    assert {fault.split()[1] for fault in tally.faults} == set(TARGETS)
