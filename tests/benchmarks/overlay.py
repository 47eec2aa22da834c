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
from tests.support.planted import probe
from tests.support.provider import Provider, Raw
from tests.support.stack import Stack
from tests.support.user import User

HEALTHY, DEGRADED = 20, 120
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
    # The probe that an admin runs a quarter of the way through the faults.
    probe: str = ""
    # Tasks after the endpoint has recovered.
    afterwards: int = 0


CASES = {
    "broken JSON": Case("json", afterwards=200),
    "HTTP 500": Case("error"),
    "refusals in runs, with a probe": Case("refusal", through_runs=True, probe="refusal"),
}


def endpoint(fault, share):
    """Adds the prompt's two numbers. Whether it fails follows from the task and the try."""
    tries = {}

    def answer(body):
        prompt = json.dumps(body["messages"][-1])
        # A probe's prompt has no sum.
        task, *terms = (re.findall(r"((\d+) and (\d+))", prompt) or [[prompt]])[0]
        tries[task] = tries.get(task, 0) + 1
        fails = random.Random(f"{fault} {task} {tries[task]}").random() < share
        text = json.dumps({"sum": sum(map(int, terms)) + (fails and fault == "wrong")})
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
    return text == json.dumps({"sum": a + b}), model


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
                for number in range(tasks):
                    if case.probe and phase == "degraded" and number == tasks // 4:
                        await probe(user, f"usual{name}/m", probes=[case.probe], seed="1")
                    results.append(await attempt(user, case, folder, dice.randrange(10**6), dice.randrange(10**6)))
                    await asyncio.sleep(PAUSE_SECONDS)
                right = sum(good for good, _ in results)
                low, high = wilson(right, tasks)
                figures.append(f"{phase} {right / tasks:.1%} ({low:.0%} to {high:.0%})")
    lost = [number for number, (_, model) in enumerate(results, 1) if not model.startswith("usual")]
    if case.afterwards and lost:
        figures.append(f"the spare's last task was number {lost[-1]} of {case.afterwards} after the recovery")
    return ", ".join(figures)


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
