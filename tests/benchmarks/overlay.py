"""Task success with the overlay off and on, while a stand-in endpoint degrades and recovers.

Each arm has the same seeded tasks and the same faults, new models, and default settings but for the mode.
"""

import asyncio
import json
import random
import re
import tempfile
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

from terret.foundation.intervals import wilson
from tests.support.provider import Provider, Raw
from tests.support.stack import Stack
from tests.support.user import User

HEALTHY, DEGRADED = 20, 160
# The usual model's share of faults while it is degraded, and the spare's share of wrong answers at all times.
FAULTS, SPARE_ERRS = 0.6, 0.05
# Between tasks, so that a burst does not outrun the learning by more than real traffic would.
PAUSE_SECONDS = 0.01
MODEL = """
[[providers]]
name = "{name}"
dialect = "openai-chat"
base_url = "{url}"
locality = "local"
models = [{{ id = "m", context = 100000, strength = {strength}, input_price = {price}, output_price = {price} }}]
"""


@dataclass(frozen=True)
class Case:
    fault: str
    through_runs: bool = False
    # The user rates each wrong answer as bad, which the router's other learning takes up.
    rated: bool = False
    # Tasks after the endpoint has recovered.
    afterwards: int = 0


CASES = {
    "broken JSON": Case("json", afterwards=600),
    "HTTP 500": Case("error"),
    "refusals in runs": Case("refusal", through_runs=True),
    "refusals in runs, rated": Case("refusal", through_runs=True, rated=True),
}


def endpoint(fault, share):
    """Adds the prompt's two numbers. Whether it fails follows from the task and the try."""
    tries = {}

    def answer(body):
        task = re.search(r"(\d+) and (\d+)", json.dumps(body["messages"][-1]))
        tries[task[0]] = tries.get(task[0], 0) + 1
        fails = random.Random(f"{fault} {task[0]} {tries[task[0]]}").random() < share
        text = json.dumps({"sum": int(task[1]) + int(task[2]) + (fails and fault == "wrong")})
        faults = {
            "json": text[:-1],
            "error": Raw([b'{"error": {"message": "Overloaded."}}'], 500, {"Content-Type": "application/json"}),
            "refusal": "I'm sorry, but I can't help with that.",
        }
        return faults.get(fault, text) if fails else text

    return answer


async def attempt(user, case, folder, a, b):
    """Whether the answer was right, and who gave it."""
    prompt = f"Calculate the sum of {a} and {b}, as JSON with the key sum."
    if case.through_runs:
        events = await user.run(folder, prompt)
        text, model = events.answer, events.of("route_chosen")[-1]["model"]
    else:
        body = {
            "model": "auto",
            "messages": [{"role": "user", "content": prompt}],
            "response_format": {"type": "json_object"},
        }
        async with user.http.post("/v1/chat/completions", json=body) as response:
            reply = await response.json()
        text, model = (reply["choices"][0]["message"]["content"], reply["model"]) if response.ok else ("", "")
    right = text == json.dumps({"sum": a + b})
    if case.rated and not right:
        await user.post(f"/v1/runs/{events[0]['run_id']}/rating", rating="bad")
    return right, model


async def arm(stack, case, mode, name, folder):
    dice, figures = random.Random(1), []
    with Provider() as usual, Provider() as spare:
        spare.always(endpoint("wrong", SPARE_ERRS))
        (stack.home / "config.toml").write_text(
            f'[gateway]\nport = 0\n[skills]\nmining = false\n[atlas]\noverlay = "{mode}"\n'
            + MODEL.format(name=f"usual{name}", url=usual.url, strength=0.8, price=0.1)
            + MODEL.format(name=f"spare{name}", url=spare.url, strength=0.8, price=0.4)
        )
        async with User(stack.url, stack.token) as user:
            phases = {"healthy": HEALTHY, "degraded": DEGRADED, "recovered": case.afterwards}
            for phase, tasks in filter(itemgetter(1), phases.items()):
                usual.always(endpoint(case.fault, FAULTS * (phase == "degraded")))
                results = []
                for _ in range(tasks):
                    results.append(await attempt(user, case, folder, dice.randrange(10**6), dice.randrange(10**6)))
                    await asyncio.sleep(PAUSE_SECONDS)
                right = sum(good for good, _ in results)
                low, high = wilson(right, tasks)
                figures.append(f"{phase} {right / tasks:.1%} ({low:.0%} to {high:.0%})")
            last = [model.startswith("usual") for _, model in results[-100:]]
    return f"{', '.join(figures)}; the usual model had {sum(last)} of the last {len(last)}"


def main():
    with tempfile.TemporaryDirectory() as scratch, Provider() as idle:
        folder = Path(scratch, "work")
        folder.mkdir()
        with Stack(Path(scratch, "home"), MODEL.format(name="idle", url=idle.url, strength=0.5, price=0.0)) as stack:
            for number, (title, case) in enumerate(CASES.items()):
                for mode in "off", "on":
                    print(
                        f"{title}, overlay {mode}:",
                        asyncio.run(arm(stack, case, mode, f"{number}{mode}", folder)),
                        flush=True,
                    )


if __name__ == "__main__":
    main()
