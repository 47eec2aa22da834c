"""contracts/worthiness.json."""

import hashlib
import json
import math
from dataclasses import dataclass
from datetime import date

from terret.foundation.contracts import read_contract

SCORES = ("epistemic", "reproducibility", "novelty", "reliability", "metadata")


@dataclass(frozen=True)
class Terms:
    weights: dict[str, float]
    publish: float
    abstain: float
    claim_coverage: float
    replayability: float
    # The fewest for each model.
    observations: int
    # A claim is dated, so it may be published for longer than its profile may steer the router.
    evidence_days: int
    # What novelty is worth, by how far the search went.
    novelty_credit: dict[str, float]
    # Their titles, by key.
    red_lines: dict[str, str]
    generated_figures_allowed: list[str]
    largest_step: float
    window_days: int
    last_proposed: date | None
    digest: str


def read_terms(content: bytes) -> Terms:
    contract = json.loads(content)
    weights, thresholds, calibration = (contract.pop(name) for name in ("weights", "thresholds", "calibration"))
    if set(weights) != set(SCORES) or min(weights.values()) < 0 or not math.isclose(sum(weights.values()), 1):
        raise ValueError(f"contracts/worthiness.json: the weights must be {', '.join(SCORES)}, and add up to 1")
    if not 0 <= thresholds["abstain"] < thresholds["publish"] <= 1:
        raise ValueError("contracts/worthiness.json: abstain must be under publish, and both from 0 to 1")
    last = calibration.pop("last_proposed")
    return Terms(
        weights=weights,
        last_proposed=date.fromisoformat(last) if last else None,
        digest=hashlib.sha3_256(content).hexdigest(),
        **thresholds,
        **calibration,
        **contract,
    )


TERMS = read_terms(read_contract("worthiness.json"))
