"""Measures the default stack against an instant stand-in provider: `make bench`, or `make bench ARGS="steps idle"`."""

import asyncio
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks import (
    atlas,
    attention,
    browsing,
    budget,
    categories,
    clones,
    commands,
    dashboard,
    disclosure,
    grounding,
    growth,
    library,
    limits,
    load,
    memory,
    mining,
    novelty,
    opening,
    overlay,
    probes,
    ranking,
    recovery,
    routing,
    runs,
    skill_search,
    snapshot,
    soak,
    speed,
    system,
    tools,
    traits,
)
from tests.benchmarks.peers import proxying, running, tool_loop
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config

ON_ONE_STACK = [
    speed.start,
    budget.budget,
    speed.idle,
    system.system,
    commands.commands,
    recovery.takeover,
    recovery.cancel,
    recovery.waiting,
]
BY_THEMSELVES = {
    **{
        each.__name__: partial(running.run, each)
        for each in (tool_loop.steps, tool_loop.storage, proxying.completions, opening.opening, load.load)
    },
    "snapshot": snapshot.main,
    "clones": clones.main,
    "tools": tools.main,
    "memory": memory.main,
    "browsing": browsing.main,
    "ranking": ranking.main,
    "categories": categories.main,
    "routing": routing.main,
    "overlay": overlay.main,
    "runs": runs.main,
    "mining": mining.main,
    "novelty": novelty.main,
    "probes": probes.main,
    "skill-search": skill_search.main,
    "library": library.main,
    "limits": limits.main,
    "disclosure": disclosure.main,
    "grounding": grounding.main,
    "entailment": grounding.entailment,
    "traits": traits.main,
    "attention": attention.main,
    "dashboard": dashboard.main,
    "editions": atlas.rendering,
    "atlas-planted": atlas.planted,
    "atlas": atlas.real,
    "growth": growth.main,
    "soak": soak.main,
}


def main(names):
    known = [*(benchmark.__name__ for benchmark in ON_ONE_STACK), *BY_THEMSELVES]
    if not set(names) <= set(known):
        sys.exit(f"The benchmarks are: {', '.join(known)}")
    if shared := [benchmark for benchmark in ON_ONE_STACK if benchmark.__name__ in (names or known)]:
        with (
            tempfile.TemporaryDirectory() as scratch,
            Provider() as provider,
            Stack(Path(scratch, "home"), lab_config(provider)) as stack,
        ):
            for benchmark in shared:
                folder = Path(scratch, benchmark.__name__)
                folder.mkdir()
                asyncio.run(benchmark(stack, provider, folder))
    for name, benchmark in BY_THEMSELVES.items():
        if name in (names or known):
            benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
