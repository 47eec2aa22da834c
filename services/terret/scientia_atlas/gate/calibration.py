"""Turns regrets and overrides into a patch of the gate's weights and of the novelty blend. It writes nothing.

Each person's last word on each target counts. Where they would have published, weight moves to the scores that were
high, and otherwise to those that were low.
"""

import difflib
import json
import re
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from terret.scientia_atlas.gate.terms import read_terms
from terret.v1.atlas_findings_pb2 import GateCalibration, GateJudgement, GateWeightChange
from terret.v1.atlas_gate_parts_pb2 import WORTHINESS_PUBLISH, WORTHINESS_STOPPED

# Weights are moved in whole ten-thousandths, so that they add up exactly.
_PARTS = 10_000
# A pull that is weaker than this moves a weight by less than the largest step.
_FULL_PULL = 0.25


def propose(judgements: Sequence[GateJudgement], worthiness: str, novelty: str, today: date) -> GateCalibration:
    """The patch dates the contract, so that once it is applied no other follows within the window."""
    terms = read_terms(worthiness.encode())
    if terms.last_proposed and today < (due := terms.last_proposed + timedelta(days=terms.window_days)):
        return GateCalibration(reason=f"The weights were moved on {terms.last_proposed}, and stay until {due}.")
    # Where a red line decided, the weights did not.
    judgements = [each for each in judgements if each.gate_decision != WORTHINESS_STOPPED]
    blend: dict[str, float] = json.loads(novelty)["weights"]
    on_scores, on_blend = dict.fromkeys(terms.weights, 0.0), dict.fromkeys(blend, 0.0)
    for each in judgements:
        sign = 1 if each.decision == WORTHINESS_PUBLISH else -1
        for name, lead in _leads({score.name: score.value for score in each.scores}, terms.weights).items():
            on_scores[name] += sign * lead * (each.about in ("", name))
        if each.about in ("", "novelty"):
            # More overlap is less worth.
            for name, lead in _leads({"lexical": each.lexical, "semantic": each.semantic}, blend).items():
                on_blend[name] -= sign * lead
    weights, blended = _moved(terms.weights, on_scores, terms.largest_step), _moved(blend, on_blend, terms.largest_step)
    before = terms.weights | blend
    changes = [
        GateWeightChange(name=name, before=before[name], after=after) for name, after in (weights | blended).items()
    ]
    basis = f"Regrets and overrides that count, from the last {terms.window_days} days: {len(judgements)}."
    if not changes:
        return GateCalibration(reason=f"{basis} There is nothing to change.")
    patch = _diff("worthiness.json", worthiness, weights | {"last_proposed": today.isoformat()})
    return GateCalibration(text=patch + _diff("novelty.json", novelty, blended), reason=basis, changes=changes)


def _leads(values: Mapping[str, float], weights: Mapping[str, float]) -> dict[str, float]:
    """How far each is above the weighted mean, which is how the mean moves when that one gains weight."""
    mean = sum(weights[name] * values[name] for name in weights)
    return {name: values[name] - mean for name in weights}


def _moved(weights: Mapping[str, float], pulls: Mapping[str, float], largest_step: float) -> dict[str, float]:
    """Those that change. Each moves by at most `largest_step` of itself."""
    leads = _leads(pulls, weights)
    scale = largest_step / max(_FULL_PULL, *map(abs, leads.values()))
    steps = {name: int(round(weight * _PARTS * leads[name] * scale, 6)) for name, weight in weights.items()}
    while excess := sum(steps.values()):
        steps[max(steps, key=lambda name: steps[name] * excess)] -= 1 if excess > 0 else -1
    return {name: round(weights[name] + step / _PARTS, 10) for name, step in steps.items() if step}


def _diff(name: str, before: str, values: Mapping[str, object]) -> str:
    """Edits the text, so that the rest of the file stays as it was written."""
    after = before
    for key, value in values.items():
        after = re.sub(rf'("{key}"\s*:\s*)[^\s,}}]+', rf"\g<1>{json.dumps(value)}", after, count=1)
    lines = difflib.unified_diff(
        before.splitlines(True), after.splitlines(True), f"a/contracts/{name}", f"b/contracts/{name}"
    )
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
