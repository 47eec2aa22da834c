"""Skill search, through the command and the gateway: `python -m tests.benchmarks.skill_search`.

Its arguments choose among skillsbench, toole and scale.
"""

import asyncio
import json
import math
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from terret.skill.library import document
from tests.benchmarks.measure import report
from tests.support.provider import Provider
from tests.support.skills import write_skill
from tests.support.stack import Stack, lab_config
from tests.support.user import User

DATA = Path(__file__).parents[3] / "shared/data/skills"
SAMPLE = 2000
SKILLS, SEARCHES, WORDS = 10_000, 300, 20


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def ndcg(found, gold, depth):
    gains = [1 / math.log2(rank + 2) for rank in range(depth)]
    return sum(gain for gain, name in zip(gains, found, strict=True) if name in gold) / sum(gains[: len(gold)])


async def quality(user, title, cases, depth, target):
    scores = []
    for query, gold in cases:
        found = await user.post("/v1/skills/search", query=query, limit=depth)
        assert not found["problem"], found["problem"]
        scores.append(ndcg([skill["name"] for skill in found["skills"]], gold, depth))
    margin = 1.96 * statistics.stdev(scores) / math.sqrt(len(scores))
    mean = statistics.fmean(scores)
    print(f"{title}, nDCG@{depth}: {mean:.3f} ± {margin:.3f} ({len(scores):,} queries); target {target}", flush=True)


def add(stack, folder):
    service, start = psutil.Process(stack.pid("skill")), time.monotonic()
    before = sum(service.cpu_times()[:2])
    added = json.loads(stack.terret("skills", "add", folder, "--json", timeout=7200).stdout)
    report(f"adding {len(added):,} skills", [time.monotonic() - start], "s")
    report("  CPU of the skill service", [sum(service.cpu_times()[:2]) - before], "s")
    return [one["skill"] for one in added]


async def skillsbench(stack, user, _scratch):
    """A label counts by its skill's name. One whose file does not load cannot be found, and still counts."""
    names = {Path(skill["source"]).resolve(): skill["name"] for skill in add(stack, DATA / "corpus") if skill["digest"]}
    cases = [
        (task["query"], {names.get((DATA / "corpus" / gold).resolve(), gold) for gold in task["gold"]})
        for task in lines(DATA / "skillsbench_queries.jsonl")
    ]
    await quality(user, "SkillsBench", cases, 10, 0.81)
    report("memory of the skill service", [psutil.Process(stack.pid("skill")).memory_info().rss / 1e6], "MB")


async def toole(stack, user, scratch):
    """The first two samples were in view when the settings were chosen. The third, which is scored, was not."""
    for name, description in json.loads((DATA / "toole/tools.json").read_text()).items():
        write_skill(scratch / "skills", name, description, body="")
    add(stack, scratch / "skills")
    labelled = lines(DATA / "toole/single_tool.jsonl")
    random.Random(0).shuffle(labelled)
    seen = {each["query"] for each in labelled[: 2 * SAMPLE]}
    cases = [(each["query"], {each["tool"]}) for each in labelled if each["query"] not in seen][:SAMPLE]
    await quality(user, "ToolE without history", cases, 5, 0.65)
    uses = "\n".join(json.dumps({"request": each["query"], "skill": each["tool"]}) for each in labelled[:SAMPLE])
    stack.terret("skills", "import-uses", "-", input=uses, timeout=7200)
    await quality(user, f"ToolE after {SAMPLE:,} other uses", cases, 5, 0.81)


async def scale(stack, user, scratch):
    """The library is copies of the corpus under other names. No query comes twice, so no cache helps."""
    originals = [
        document.parse((DATA / "corpus" / each["id"] / "SKILL.md").read_bytes(), folder="skill")
        for each in lines(DATA / "index.jsonl")
        if not each["problems"]
    ]
    for number in range(SKILLS):
        original = originals[number * len(originals) // SKILLS]
        write_skill(scratch / "skills", f"{original.name[:58]}-{number}", original.description, original.body)
    add(stack, scratch / "skills")
    words = " ".join(task["query"] for task in lines(DATA / "skillsbench_queries.jsonl")).split()
    milliseconds = []
    for start in random.Random(0).sample(range(len(words) - WORDS), SEARCHES):
        began = time.perf_counter()
        found = await user.post("/v1/skills/search", query=" ".join(words[start : start + WORDS]), limit=10)
        milliseconds.append((time.perf_counter() - began) * 1000)
        assert len(found["skills"]) == 10 and not found["problem"], found
    report(f"a search of {WORDS} words among {SKILLS:,} skills", milliseconds, "ms", "25 ms")
    report("memory of the skill service", [psutil.Process(stack.pid("skill")).memory_info().rss / 1e6], "MB")


async def run(benchmark):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Provider() as provider,
        Stack(Path(scratch, "home"), lab_config(provider)) as stack,
    ):
        async with User(stack.url, stack.token) as user:
            await benchmark(stack, user, Path(scratch))


def main(names=()):
    if not DATA.is_dir():
        print(f"skill-search: skipped, for lack of {DATA}")
        return
    for benchmark in skillsbench, toole, scale:
        if not names or benchmark.__name__ in names:
            asyncio.run(run(benchmark))


if __name__ == "__main__":
    main(sys.argv[1:])
