"""Sets a claim beside a leaderboard's result, where both measured the same thing.

The result must be of the same model, trait and unit, and its version must be the probe suite's digest, or 12 or more of
its first characters. A claim that is a lower bound, or rests on traffic or a private set, cannot be compared.
"""

import re
from collections.abc import Sequence

from terret.scientia_atlas.findings.claims import amount
from terret.scientia_atlas.gate.examining import Examined
from terret.v1.atlas_gate_parts_pb2 import GateComparison, ManuscriptComparison
from terret.v1.atlas_parts_pb2 import EVIDENCE_SOURCE_PROBE
from terret.v1.leaderboards_pb2 import LeaderboardResult

_SHORTEST_DIGEST = 12


class Incomparable(Exception):
    pass


def compare(
    wanted: ManuscriptComparison, claims: Sequence[Examined], results: Sequence[LeaderboardResult]
) -> GateComparison:
    """Raises Incomparable, with the reason."""
    own = [one for one in claims if (one.profile.subject.model, one.profile.trait) == (wanted.model, wanted.trait)]
    one = max(own, key=lambda one: one.profile.window_ended.seconds, default=None)
    if not (one and (trait := one.trait)):
        raise Incomparable(f"No claim is about {wanted.trait!r} of {wanted.model!r}.")
    if not (theirs := next((result for result in results if result.result_id == wanted.result_id), None)):
        raise Incomparable(f"No imported leaderboard has the result {wanted.result_id!r}.")
    if _name(theirs.model.rpartition("/")[2]) != _name(wanted.model.rpartition("/")[2]):
        raise Incomparable(f"{wanted.result_id} is a result of {theirs.model}, and not of {wanted.model}.")
    if _name(theirs.benchmark) not in (_name(trait.key), _name(trait.title)):
        raise Incomparable(f"{wanted.result_id} is a score on {theirs.benchmark}, and not on {trait.key}.")
    if trait.source != "probe" or any(window.source != EVIDENCE_SOURCE_PROBE for window in one.windows):
        raise Incomparable(f"{one} was measured on work that no one else has.")
    version = theirs.version.lower()
    if len(version) < _SHORTEST_DIGEST or not all(window.suite_digest.startswith(version) for window in one.windows):
        raise Incomparable(f"{wanted.result_id} is of version {theirs.version}, and not of the suite that gave {one}.")
    scale = {trait.unit: 1, "": 1, **({"%": 100, "percent": 100} if trait.type == "rate" else {})}.get(theirs.unit)
    if not (scale and 0 <= (score := theirs.score / scale) <= trait.most):
        raise Incomparable(f"{wanted.result_id} is {theirs.score:g}{theirs.unit}, which is not in {trait.key}'s unit.")
    if one.profile.at_least:
        raise Incomparable(f"{one} is only a lower bound.")
    profile = one.profile
    gap = amount(abs(profile.value - score), trait).replace("%", " points")
    return GateComparison(
        comparison=wanted,
        delta=profile.value - score,
        text=f"{trait.title} of {wanted.model}: {amount(profile.value, trait)} here and {amount(score, trait)} in "
        f"{theirs.source} ({theirs.date}, {theirs.license}), which is {gap} apart and "
        f"{'within' if profile.low <= score <= profile.high else 'outside'} this Atlas's interval.",
    )


def _name(text: str) -> str:
    """A dot stays, since 1.5b is not 15b."""
    return re.sub(r"[\s_:-]", "", text.casefold())
