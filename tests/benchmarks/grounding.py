"""The grounding gate on SciFact: `make bench ARGS="grounding entailment"`."""

import asyncio
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from terret.launcher.local import TOY_MODEL
from tests.support.provider import Provider
from tests.support.scifact_reports import SCIFACT, changed_figures, faithful, faults, planted
from tests.support.stack import Stack, lab_config
from tests.support.user import User

SAMPLE = 60
SEEDS = 0, 1, 2


def main():
    if not SCIFACT.exists():
        print(f"grounding: skipped, for want of {SCIFACT}")
        return
    with (
        tempfile.TemporaryDirectory() as scratch,
        Provider() as provider,
        Stack(Path(scratch, "home"), lab_config(provider)) as stack,
    ):
        asyncio.run(_citations(stack))


async def _citations(stack):
    lines = faithful()
    async with User(stack.url, stack.token) as user:
        flagged = [line for line, kinds in zip(lines, await faults(user, lines), strict=True) if kinds]
        print(f"faithful citations flagged: {len(flagged)} of {len(lines)}, {len(flagged) / len(lines):.1%}; target 2%")
        claims, hit = ({line.claim for line in some} for some in (lines, flagged))
        print(f"their claims with a flag: {len(hit)} of {len(claims)}, {len(hit) / len(claims):.1%}")
        plantings = [planted(lines, seed) for seed in SEEDS]
        for name, (kind, _) in plantings[0].items():
            some = [line for planting in plantings for line in planting[name][1]]
            print(f"{name}: {sum(kind in kinds for kinds in await faults(user, some))} of {len(some)} caught")
        more = [line for seed in range(60) for line in changed_figures(lines, seed)]
        missed = Counter(
            line.claim
            for line, kinds in zip(more, await faults(user, more), strict=True)
            if "absent_figure" not in kinds
        )
        print(f"changed figure, 60 more seeds: {len(more) - missed.total()} of {len(more)} caught; passed: {missed}")
        for count in 150, 600:
            source = "\n\n".join(line.source for line in lines[:count])
            text = "\n\n".join(f'{line.claim} [1: "{line.quotes[0]}"]' for line in lines[:count])
            began = time.perf_counter()
            await user.post("/v1/research/check", text=text, sources=[{"text": source}], without_judge=True)
            print(f"{count} claims on one source of {len(source):,} characters: {time.perf_counter() - began:.2f} s")


def entailment(sample=SAMPLE):
    if not SCIFACT.exists():
        print(f"entailment: skipped, for want of {SCIFACT}")
        return
    config = f'[local]\nmodel = "{TOY_MODEL}"\n'
    with tempfile.TemporaryDirectory() as scratch, Stack(Path(scratch, "home"), config) as stack:
        options = "--sample", str(sample), "--seed", "0", "--batch", "1"
        claims = str(SCIFACT / "claims_train.jsonl")
        done = stack.terret("research", "evaluate", claims, "--model", f"local/{TOY_MODEL}", *options, timeout=3600)
        print(done.stdout + done.stderr)


if __name__ == "__main__":
    {"grounding": main, "entailment": entailment}[sys.argv[1]](*map(int, sys.argv[2:]))
