"""The miner on planted procedures and on recorded runs: `python -m tests.benchmarks.mining`."""

import json
import time
from pathlib import Path
from random import Random

from terret.skill.mining.corpus import Corpus, Trace
from terret.skill.mining.procedures import followers, mine
from terret.skill.mining.steps import Call, trace
from tests.benchmarks.measure import report
from tests.support.planting import PLANTED, history, shuffled

RECORDED = Path(__file__).parents[3] / "shared/data/trajectories/tau_airline_gpt4o.jsonl"
SEEDS = range(100, 200)


def recorded():
    """Each run is a session, whose id starts with its task's."""
    traces = []
    for row in map(json.loads, RECORDED.read_text().splitlines()):
        calls = [
            Call(message["name"], {})
            for message in row["messages"]
            if message["role"] == "tool" and not message["content"].startswith("Error")
        ]
        name = f"{row['task_id']}.{row['trial']}"
        traces.append(Trace(name, name, row["reward"] == 1, trace(calls)))
    return traces


def share(runs, matched):
    count = len([run for run in runs if run in matched])
    return f"{count / len(runs):.0%} ({count} of {len(runs)})"


def held_out(traces):
    for name, remainder in ("even", 0), ("odd", 1):
        seen = [run for run in traces if int(run.run_id.partition(".")[0]) % 2 == remainder]
        others = [run for run in traces if run not in seen]
        found = mine(seen)
        print(f"mining the {name} tasks' {len(seen)} runs ({sum(r.succeeded for r in seen)} successful): {len(found)}")
        for procedure in found:
            matched = followers(Corpus(others), procedure.steps)
            good, bad = (share([run for run in others if run.succeeded is kind], matched) for kind in (True, False))
            print(f"  {' > '.join(procedure.steps)}\n    other tasks: {good} of successful runs, {bad} of failed")
    print(f"mining all tasks: {[' > '.join(procedure.steps) for procedure in mine(traces)]}")
    false = sum(bool(mine(shuffled(Random(seed), traces))) for seed in SEEDS)
    print(f"mining them shuffled: a procedure in {false} of {len(SEEDS)} controls")


def planted():
    exact = others = false = 0
    for random in map(Random, SEEDS):
        traces = history(random)
        found = {procedure.steps for procedure in mine(traces)}
        exact, others = exact + len(found & set(PLANTED)), others + len(found - set(PLANTED))
        false += bool(mine(shuffled(random, traces)))
    print(f"mining planted procedures: {exact} of {len(PLANTED) * len(SEEDS)} step for step, and {others} others")
    print(f"mining them shuffled: a procedure in {false} of {len(SEEDS)} controls")


def speed():
    for name, noise in ("12", (3, 12)), ("150", (130, 190)):
        times = []
        for seed in range(5):
            traces = history(Random(seed), runs=500, noise=noise)
            began = time.process_time()
            mine(traces)
            times.append((time.process_time() - began) * 1000)
        report(f"mining 500 runs of about {name} steps", times, "ms")


def main():
    planted()
    speed()
    if RECORDED.exists():
        held_out(recorded())
    else:
        print(f"mining recorded runs: skipped, for want of {RECORDED}")


if __name__ == "__main__":
    main()
