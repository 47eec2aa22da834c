"""The classifier against the labels of three public benchmarks: `python -m tests.benchmarks.categories`."""

import json
import time
from collections import Counter, defaultdict
from pathlib import Path

from terret.router.choice.classify import classify
from tests.benchmarks.measure import report

LABELS = Path(__file__).parents[3] / "shared/data/routing/task_labels.jsonl"
# Labels with no category of the same meaning are left out.
SAME = {
    "coding": "code",
    "math": "math",
    "creative_writing": "writing",
    "writing": "writing",
    "roleplay": "writing",
    "extraction": "summary",
    "reasoning": "reasoning",
    "stem": "general",
    "humanities": "general",
}


def main():
    if not LABELS.exists():
        print(f"categories: skipped, for want of {LABELS}")
        return
    agreed, times = defaultdict(Counter), []
    with LABELS.open() as lines:
        for row in map(json.loads, lines):
            began = time.process_time()
            category = classify(row["prompt"]).category
            times.append((time.process_time() - began) * 1000)
            if row["label"] in SAME:
                verdict = "agree" if category == SAME[row["label"]] else "unsure" if category == "general" else "differ"
                agreed[row["source"]][verdict] += 1
    for source, counts in agreed.items():
        agree, unsure = (counts[verdict] / counts.total() for verdict in ("agree", "unsure"))
        print(f"categories on {source}: {agree:.0%} of {counts.total()} agree, and {unsure:.0%} are left as general")
    report("classifying a prompt", times, "ms")


if __name__ == "__main__":
    main()
