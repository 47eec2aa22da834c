"""What a probe's tasks add up to: windows of evidence, and the figures of this probe alone."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version

from terret.foundation.intervals import wilson
from terret.scientia_atlas.probes.suite import PRIVATE, suite
from terret.v1.atlas_parts_pb2 import EVIDENCE_SOURCE_PRIVATE_PROBE, EVIDENCE_SOURCE_PROBE, EvidenceWindow
from terret.v1.probes_pb2 import ProbedTrait, ProbeRun, ProbeTaskResult, RecallCell

# Student's t at 95%, by the number of samples. No search has more than these.
_T = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57}


def _by_trait(results: Sequence[ProbeTaskResult]) -> dict[str, list[ProbeTaskResult]]:
    """Only those with a score."""
    grouped = defaultdict(list)
    for result in results:
        if result.HasField("score"):
            grouped[result.trait].append(result)
    return grouped


def windows(run: ProbeRun, results: Sequence[ProbeTaskResult], ended: datetime) -> dict[str, EvidenceWindow]:
    found = {}
    for trait, scored in _by_trait(results).items():
        window = found[trait] = EvidenceWindow(
            window_id=f"{run.probe_id}.{trait}",
            began=run.created_at,
            ended=ended,
            source=EVIDENCE_SOURCE_PROBE,
            samples=[result.score for result in scored],
            censored=[index for index, result in enumerate(scored) if result.at_least],
            resolution=max(result.resolution for result in scored),
            probe_id=run.probe_id,
            seed=run.options.seed,
            suite_digest=run.suite_digest,
            versions=[version("terret")],
        )
        if scored[0].probe == PRIVATE:
            # Their order would tell which tasks were passed.
            window.samples.sort()
            window.source, window.suite_digest = EVIDENCE_SOURCE_PRIVATE_PROBE, run.private_digest
    return found


def measured(results: Sequence[ProbeTaskResult]) -> list[ProbedTrait]:
    traits = []
    for key, scored in _by_trait(results).items():
        scores = [result.score for result in scored]
        count, mean = len(scores), statistics.fmean(scores)
        if scored[0].probe != PRIVATE and suite().probes[scored[0].probe].most:
            reach = _T[min(count, max(_T))] * statistics.stdev(scores) / count**0.5 if count > 1 else mean
            low, high = max(mean - reach, 0), mean + reach + max(result.resolution for result in scored)
        else:
            low, high = wilson(round(sum(scores)), count)
        traits.append(
            ProbedTrait(
                key=key,
                value=mean,
                samples=count,
                low=min(low, mean),
                high=max(high, mean),
                at_least=any(result.at_least for result in scored),
                unscored=sum(result.trait == key for result in results) - count,
            )
        )
    return traits


def recall_cells(results: Sequence[ProbeTaskResult]) -> list[RecallCell]:
    cells = defaultdict(list)
    for result in _by_trait(results)[suite().probes["recall"].trait]:
        cells[result.tokens, result.position].append(result.score)
    return [
        RecallCell(tokens=tokens, position=position, recalled=round(sum(scores)), asked=len(scores))
        for (tokens, position), scores in sorted(cells.items())
    ]
