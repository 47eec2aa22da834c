"""Planning depth: a way through a maze of trades. Any plan that works is right."""

import itertools
import re

from terret.scientia_atlas.probes.suite import suite
from terret.scientia_atlas.probes.task import Task, climb

# By its code, what a trade takes and what it gives.
Trades = dict[str, tuple[str, str]]


def _maze(task: Task, depth: int) -> tuple[Trades, str, str]:
    """The only plan has `depth` steps. Each has a wrong turn, from whichever end one reasons."""
    words, chance = suite(), task.random
    names = [" ".join(pair) for pair in itertools.product(words.adjectives, words.nouns)]
    things = iter(chance.sample(names, 5 * depth + 1))
    way = list(itertools.islice(things, depth + 1))
    pairs = []
    for here, there in itertools.pairwise(way):
        aside, dead_end, before, out_of_reach = itertools.islice(things, 4)
        pairs += [(here, there), (here, aside), (aside, dead_end), (out_of_reach, before), (before, there)]
    chance.shuffle(pairs)
    codes = (f"T{number}" for number in chance.sample(range(100, 1000), len(pairs)))
    return dict(zip(codes, pairs, strict=True)), way[0], way[-1]


def works(reply: str, trades: Trades, start: str, goal: str) -> bool:
    held = start
    for code in re.findall(r"\bT\d{3}\b", reply.upper().rpartition("PLAN:")[2].lstrip("*` \n").partition("\n\n")[0]):
        takes, gives = trades.get(code, ("", ""))
        if takes != held:
            return False
        held = gives
    return held == goal


async def planning(task: Task) -> None:
    async def passes(depth: int) -> bool:
        trades, start, goal = _maze(task, depth)
        lines = "\n".join(f"{code}: {takes} -> {gives}" for code, (takes, gives) in trades.items())
        prompt = task.probe.prompt.format(start=start, goal=goal, trades=lines)
        # A model that thinks aloud needs room for each step.
        reply = await task.ask(prompt, more_output=100 * (depth - 1))
        return works(reply.message.text, trades, start, goal)

    await climb(task, passes, 1, task.probe.most, 2)
