"""`terret research evaluate`: a model's verdicts against labels."""

import random
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from terret.cli.connection import start_and_connect
from terret.cli.labelled_claims import Labelled
from terret.cli.listing import print_fields, print_json, print_table, remark
from terret.cli.text import cost
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.intervals import wilson
from terret.foundation.usage import add_usage
from terret.v1.common_pb2 import Usage
from terret.v1.grounding_parts_pb2 import ClaimVerdict
from terret.v1.grounding_pb2 import JudgeClaimsRequest, JudgeClaimsResponse

_LABELS = "supported", "contradicted", "no_evidence"
_VERDICTS = (*_LABELS, "unreadable")


@dataclass
class _Tally:
    model: str
    # By label and verdict.
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    problem: str = ""


def shuffled(claims: Sequence[Labelled], seed: int) -> list[Labelled]:
    """Files put a claim beside its opposite, which would help a judge that gets both at once."""
    return random.Random(seed).sample(claims, len(claims))


async def evaluate(claims: Sequence[Labelled], model: str, batch: int, local_only: bool, as_json: bool) -> int:
    async with await start_and_connect() as client:
        tally = await _judge(client, claims, model, batch, local_only)
    if tally.counts:
        _report(tally, as_json)
    if tally.problem:
        remark(f"terret: Stopped after {tally.counts.total():,} of {len(claims):,} claims. {tally.problem}")
    return int(bool(tally.problem))


async def _judge(client: Client, claims: Sequence[Labelled], model: str, batch: int, local_only: bool) -> _Tally:
    """An outage ends it, so that it is never counted as wrong answers."""
    tally = _Tally(model)
    for start in range(0, len(claims), batch):
        some = claims[start : start + batch]
        request = JudgeClaimsRequest(model=tally.model, local_only=local_only)
        for one in some:
            request.claims.add(claim=one.claim, evidence=one.evidence)
        judged = await client.call(request, JudgeClaimsResponse)
        add_usage(tally.usage, judged.usage)
        tally.problem = judged.problem
        if judged.problem:
            break
        # The router's first choice is kept, so that the figure is one model's.
        tally.model = judged.judge
        for one, verdict in zip(some, judged.verdicts, strict=True):
            tally.counts[enum_name(ClaimVerdict, one.label), enum_name(ClaimVerdict, verdict) or "unreadable"] += 1
        if sys.stderr.isatty():
            print(f"Judged {tally.counts.total():,} of {len(claims):,}", end="\r", file=sys.stderr, flush=True)
    if sys.stderr.isatty():
        print("\x1b[K", end="", file=sys.stderr, flush=True)
    return tally


def _report(tally: _Tally, as_json: bool) -> None:
    confusion = {label: {verdict: tally.counts[label, verdict] for verdict in _VERDICTS} for label in _LABELS}
    total, right = tally.counts.total(), sum(confusion[label][label] for label in _LABELS)
    (low, high), baseline = wilson(right, total), sum(confusion["supported"].values()) / total
    if as_json:
        figures = {"claims": total, "accuracy": right / total, "interval": [low, high], "always_support": baseline}
        print_json({"model": tally.model, **figures, "confusion": confusion, "usage": tally.usage})
        return
    print_fields(
        {
            "Model": tally.model,
            "Accuracy": f"{right / total:.1%} ({right:,} of {total:,}; 95% interval {low:.1%} to {high:.1%})",
            "Always SUPPORT": f"{baseline:.1%}",
            "Cost": cost(tally.usage),
        }
    )
    print()
    rows = [[label, *map(str, counts.values())] for label, counts in confusion.items()]
    print_table(["LABEL \\ VERDICT", *map(str.upper, _VERDICTS)], rows)
