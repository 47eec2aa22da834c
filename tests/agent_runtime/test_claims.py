"""The rules of claims, played by many agents at random."""

import random

import pytest

from terret.agent_runtime.claims.paths import normal
from terret.agent_runtime.claims.rules import Claim, Wish, blockers, may_wait, overlap
from terret.foundation.errors import TerretError

PATHS = ["a", "b", "c/x", "c/y", "d"]


def test_a_file_has_one_name_and_a_folder_covers_it(tmp_path):
    root = tmp_path.resolve()
    (root / "link").symlink_to("src")
    assert {normal(root, path) for path in ("src/a", "x/../src/a", "link/a", f"{root}/src/./a")} == {"src/a"}
    assert normal(root, ".") == ""
    assert overlap("src", "src/a") and overlap("SRC/a", "src") and overlap("", "a") and not overlap("src", "src2/a")
    with pytest.raises(TerretError, match="outside the workspace"):
        normal(root, "../other")


def play(seed, may_wait):
    """Says whether all agents got to their end. One ends after its children, and only then lets go."""
    rng, lineages = random.Random(seed), []
    for number in range(rng.randint(2, 8)):
        lineages.append([str(number), *rng.choice([[], *lineages])])
    wishes = {line[0]: [Wish(line, path) for path in rng.sample(PATHS, rng.randint(1, 4))] for line in lineages}
    claims, waiting = [Claim("0", "", "c")] * rng.randint(0, 1), {}
    while wishes:
        parents = {parent for line in lineages if line[0] in wishes for parent in line[1:]}
        if not (able := [name for name in wishes if name not in waiting and (wishes[name] or name not in parents)]):
            return False
        name, changed = rng.choice(able), []
        if claims and rng.random() < 0.1:
            changed = [claims.pop(rng.randrange(len(claims)))]
            claims.append(Claim(rng.choice(list(wishes)), "", changed[0].path))
        elif not wishes[name]:
            del wishes[name]
            changed = [claim for claim in claims if claim.holder == name]
            claims = [claim for claim in claims if claim.holder != name]
        elif not blockers(claims, wish := wishes[name][0]):
            assert all(claim.holder in wish.lineage for claim in claims if overlap(claim.path, wish.path))
            claims.append(Claim(name, "", wishes[name].pop(0).path))
        elif may_wait(claims, list(waiting.values()), wish):
            waiting[name] = wish
        else:
            wishes[name].pop(0)
        waiting = {n: wish for n, wish in waiting.items() if not any(overlap(c.path, wish.path) for c in changed)}
    return True


def test_no_order_of_claims_waits_and_transfers_deadlocks():
    assert [seed for seed in range(400) if not play(seed, may_wait)] == []
    # Without the rule, the same games do.
    assert sum(not play(seed, lambda *_: True) for seed in range(40)) > 10
