"""Each limit is refused by name, and no service dies of it. `make bench ARGS=limits` gives the times and the memory."""

import re

import pytest

from tests.limits.cases import CASES
from tests.limits.rig import capped_stack, open_rig

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with capped_stack(tmp_path_factory.mktemp("capped")) as started:
        yield started


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
async def test_what_passes_a_limit_is_refused_by_name(capped, case):
    async with open_rig(*capped) as rig:
        told = await case.attempt(rig)
    assert re.search(case.says, told), told[-2000:]
