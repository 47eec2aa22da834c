"""How well routing learns from public evaluations, through a real stack's import and route calls.

`python -m tests.benchmarks.routing [SPLITS]` runs it alone.
"""

import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import tomlkit

from tests.support.provider import Provider
from tests.support.stack import Stack
from tests.support.user import User

DATA = Path(__file__).parents[3] / "shared" / "data" / "routing"
# List prices of Mixtral 8x7B and GPT-4 Turbo. APGR goes by quality alone.
PAIR = {"weak": {"input_price": 0.6, "output_price": 0.6}, "strong": {"input_price": 10.0, "output_price": 30.0}}


def read(name):
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def split(rows, seed, training, testing):
    """By prompt text, so that no test prompt was learned from."""
    by_prompt = defaultdict(list)
    for row in rows:
        by_prompt[row["prompt"].strip()].append(row)
    groups = list(by_prompt.values())
    random.Random(seed).shuffle(groups)
    return [row for group in groups[:training] for row in group], [group[0] for group in groups[training:][:testing]]


async def learn_and_route(stack, training, testing):
    stack.terret("models", "forget", "--all")
    lines = [
        json.dumps({"prompt": row["prompt"], "model": f"lab/{model}", "score": score})
        for row in training
        for model, score in row["scores"].items()
    ]
    began = time.perf_counter()
    stack.terret("models", "import-outcomes", "-", input="\n".join(lines), timeout=1800)
    print(f"  imported {len(lines):,} outcomes in {time.perf_counter() - began:.0f} s", end="", flush=True)
    at_once = asyncio.Semaphore(4)

    async def route(row):
        async with at_once:
            return await user.post("/v1/route", prompt=row["prompt"])

    async with User(stack.url, stack.token) as user:
        return await asyncio.gather(*map(route, testing))


def apgr(routes, testing):
    qualities = [{each["model"]: each["quality"] for each in route["candidates"]} for route in routes]
    order = np.argsort([quality["lab/weak"] - quality["lab/strong"] for quality in qualities], kind="stable")
    gains = np.cumsum([0, *(testing[index]["strong"] - testing[index]["weak"] for index in order)])
    return np.trapezoid(gains / gains[-1], dx=1 / len(order))


def mmlu(stack, splits):
    rows = [
        row | {"scores": {m: row[m] for m in PAIR}} for row in read("routellm_mmlu.jsonl") if not row["contaminated"]
    ]
    figures = []
    for seed in range(splits):
        training, testing = split(rows, seed, 1500, 4000)
        figures.append(apgr(asyncio.run(learn_and_route(stack, training, testing)), testing))
        print(f"; APGR {figures[-1]:.3f}")
    print(f"MMLU, mean of {splits} splits: APGR {statistics.mean(figures):.3f}; target 0.63 or more")


def nine_models(stack, splits, rows, prices):
    figures = []
    for seed in range(splits):
        training, testing = split(rows, seed, 3000, 1500)
        chosen = [
            route["model"].removeprefix("lab/") for route in asyncio.run(learn_and_route(stack, training, testing))
        ]
        best_score, best = max((statistics.mean(row["scores"][model] for row in testing), model) for model in prices)
        score = statistics.mean(row["scores"][model] for row, model in zip(testing, chosen, strict=True))
        price = statistics.mean(prices[model]["input_price"] for model in chosen)
        figures.append((score, price, best_score, prices[best]["input_price"]))
        print(f"; {score:.3f} at ${price:.3f}, against {best_score:.3f}")
    score, price, best_score, best_price = np.mean(figures, axis=0)
    print(
        f"Nine models, mean of {splits} splits: {score:.3f} at ${price:.3f}, against the best single model's "
        f"{best_score:.3f} at ${best_price:.2f}; "
        f"target {best_score - 0.005:.3f} or more at ${best_price / 2:.2f} or less"
    )


def config(provider, prices):
    models = [{"id": model, "context": 32768, "tools": True} | price for model, price in prices.items()]
    lab = {"name": "lab", "dialect": "openai-chat", "base_url": provider.url, "models": models}
    return tomlkit.dumps({"providers": [lab]})


def main(splits=5):
    if not DATA.is_dir():
        print(f"routing: skipped, since there is no {DATA}")
        return
    rows = read("llmrouter_9_models.jsonl")
    listed = json.loads((DATA / "llmrouter_9_models.prices.json").read_text())
    prices = {model: {key: listed[model][key] for key in PAIR["weak"]} for model in sorted(rows[0]["scores"])}
    with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
        with Stack(Path(scratch, "pair"), config(provider, PAIR)) as stack:
            mmlu(stack, splits)
        with Stack(Path(scratch, "nine"), config(provider, prices)) as stack:
            nine_models(stack, splits, rows, prices)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
