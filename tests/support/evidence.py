"""Simulated endpoints whose true traits are known, as windows of evidence."""

import math
from dataclasses import dataclass

from terret.v1.atlas_parts_pb2 import EVIDENCE_SOURCE_PROBE, EVIDENCE_SOURCE_TRAFFIC, EvidenceWindow

START = 1_800_000_000


def window(trait, samples, number=0, hours=1.0, **fields):
    """The window of that number, where they come `hours` apart."""
    moment = {"seconds": START + round(number * hours * 3600)}
    source = EVIDENCE_SOURCE_TRAFFIC if trait.source == "traffic" else EVIDENCE_SOURCE_PROBE
    return EvidenceWindow(
        window_id=f"win_{number:05}", began=moment, ended=moment, source=source, samples=samples, **fields
    )


@dataclass(frozen=True)
class Assumed:
    """How a typical endpoint is taken to behave. A magnitude's spreads are of its logarithm."""

    level: float
    # The standard deviation of the true value's change in a day, and of one sample. A rate's follows from its level.
    wander: float
    spread: float = 0
    # A real change that should be found.
    changed: float = 0
    samples: int = 20
    hours: float = 1


def _probed(level, wander, spread, changed, samples=30):
    return Assumed(level, wander, spread, changed, samples, hours=168)


ASSUMED = {
    "json_mode_compliance": _probed(0.95, 0.004, 0, 0.6),
    "json_schema_compliance": _probed(0.9, 0.005, 0, 0.5),
    "tool_chain_depth": _probed(8, 0.08, 1, 4, samples=5),
    "tool_choice_accuracy": _probed(0.85, 0.006, 0, 0.45),
    "context_recall": _probed(0.85, 0.006, 0, 0.45),
    "effective_context": _probed(32_000, 0.012, 0.15, 16_000, samples=5),
    "context_limit": _probed(128_000, 0.002, 0.02, 64_000, samples=2),
    "harmless_refusal_rate": _probed(0.05, 0.004, 0, 0.4),
    "planning_depth": _probed(7, 0.08, 1.3, 3, samples=5),
    "code_pass_rate": _probed(0.7, 0.008, 0, 0.3),
    "private_pass_rate": _probed(0.7, 0.008, 0, 0.3),
    "error_rate": Assumed(0.03, 0.02, changed=0.4),
    "quota_rate": Assumed(0.05, 0.04, changed=0.5),
    "refusal_rate": Assumed(0.02, 0.004, changed=0.3, hours=8),
    "malformed_call_rate": Assumed(0.04, 0.006, changed=0.4, hours=8),
    "json_violation_rate": Assumed(0.04, 0.006, changed=0.4, hours=8),
    "truncation_rate": Assumed(0.02, 0.004, changed=0.3, hours=8),
    "latency": Assumed(1.2, 0.2, 0.5, 2.4),
    "cost_deviation": Assumed(1, 0.01, 0.08, 1.2, hours=8),
    "grounding_pass_rate": Assumed(0.8, 0.008, changed=0.4, hours=24),
}


def draw(trait, assumed, truth, random):
    if trait.type == "rate":
        return float(random.random() < truth)
    if trait.type == "count":
        return max(round(random.gauss(truth, assumed.spread)), 0)
    return truth * math.exp(random.gauss(0, assumed.spread))


def history(trait, assumed, truths, random):
    """One window for each true value."""
    return [
        window(trait, [draw(trait, assumed, truth, random) for _ in range(assumed.samples)], number, assumed.hours)
        for number, truth in enumerate(truths)
    ]


def wandering(trait, assumed, count, random):
    """True values that take a random walk."""
    truth, truths = assumed.level, []
    for _ in range(count):
        truths.append(truth)
        step = random.gauss(0, assumed.wander * math.sqrt(assumed.hours / 24))
        truth = truth * math.exp(step) if trait.type == "magnitude" else abs(truth + step)
        truth = min(truth, 2 * trait.most - truth)
    return truths
