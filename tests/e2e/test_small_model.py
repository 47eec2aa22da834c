"""A real model does a task with a tool: SmolLM2-135M on the managed Ollama, through the whole stack.

SMALL_MODEL_SEED and SMALL_MODEL_TRIALS measure the rate on more tasks, or other ones.
"""

import json
import os
import random
import string
from contextlib import aclosing

import pytest

from terret.agent_runtime import small_model
from terret.launcher.local import TOY_MODEL
from tests.support.stack import Stack
from tests.support.user import Events, User

SEED = int(os.environ.get("SMALL_MODEL_SEED", "0"))
TRIALS = int(os.environ.get("SMALL_MODEL_TRIALS", "10"))
# Another workspace is another system prompt, which the model takes a while to read.
TRIALS_A_WORKSPACE = 5
MAX_CALLS = 3

REQUESTS = [
    "Read {} and tell me the code word.",
    "What is the code word in {}?",
    "Read {} and tell me the code word.",
    "Look in {} and give me the code word.",
    "I left a code word in {}. What is it?",
]
FILES = [
    "The code word is {}.\n",
    "code word: {}\n",
    "{}\n",
    "Meeting notes\nThe code word is {}. Keep it safe.\n",
    "Buy milk.\nCode word: {}\nCall the bank on Friday.\n",
    "# Reminders\n\n- water the plants\n- today's code word is {}\n",
]
STEMS = ["notes", "memo", "diary", "agenda", "scratch", "handover", "minutes", "inbox"]
WORDS = ["pelican", "saffron", "obsidian", "marzipan", "tundra", "bassoon", "kestrel", "nutmeg", "zeppelin", "lagoon"]

pytestmark = [pytest.mark.real_model, pytest.mark.slow]


def make_task(rng):
    """A file's name and its code word."""
    stem, word = rng.choice(STEMS), rng.choice(WORDS)
    letters = "".join(rng.choices(string.ascii_lowercase, k=6))
    syllables = "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))
    name = rng.choice([stem, letters, f"{stem}_{rng.randrange(1000)}", f"{stem}-{rng.getrandbits(16):04x}"])
    word = rng.choice([word, syllables, f"{word}-{rng.randrange(10_000)}", f"{word.upper()}{rng.randrange(100)}"])
    return name + rng.choice([".txt", ".md"]), word


async def follow(user, run):
    """Cancels a run that waits for a person or goes round in circles."""
    events, cancelled = Events(), False
    async with aclosing(user.watch(run)) as watched:
        async for event in watched:
            events.append(event)
            waits = event["type"] in ("approval_requested", "question_asked", "run_paused")
            rambles = sum(len(delta["text"]) for delta in events.of("text_delta")) > 1000
            if not cancelled and (waits or rambles or len(events.of("tool_called")) > MAX_CALLS):
                cancelled = True
                await user.post(f"/v1/runs/{run['run_id']}/cancel")
    return events


def solved(events, word):
    reads = {event["call_id"] for event in events.of("tool_called") if event["name"] == "read_file"}
    was_read = any(event["call_id"] in reads and word in event["output"] for event in events.of("tool_finished"))
    return was_read and events.status == "completed" and word.lower() in events.answer.lower()


@pytest.fixture
def local_stack(tmp_path):
    with Stack(tmp_path / "home", f'[local]\nmodel = "{TOY_MODEL}"\n') as stack:
        yield stack


@pytest.mark.timeout(60 * TRIALS)
async def test_a_toy_model_reads_a_file_and_answers_from_it(local_stack, tmp_path, capsys):
    rng = random.Random(SEED)
    given = f"{small_model.INSTRUCTIONS} {small_model.EXAMPLES}".lower()
    failures = []
    async with User(local_stack.url, local_stack.token) as user:
        for trial in range(TRIALS):
            if trial % TRIALS_A_WORKSPACE == 0:
                folder = tmp_path / rng.choice(["src", "My Projects", "work/2031"]) / f"{rng.getrandbits(24):x}"
                folder.mkdir(parents=True)
            name, word = make_task(rng)
            assert not any(text in given for text in (name, word.lower(), "code word"))
            (folder / name).write_text(rng.choice(FILES).format(word))
            request = REQUESTS[trial % len(REQUESTS)].format(name)

            events = await follow(user, await user.start(folder, request))

            assert any("is a toy" in notice["text"] for notice in events.of("notice"))
            if not solved(events, word):
                said = [e.get("arguments") or e["text"] for e in events if e["type"] in ("tool_called", "message")]
                failures.append(f"{request} ({word}): {events.status}, {list(filter(None, said))}")
    with capsys.disabled():
        print(f"\nSmolLM2 solved {TRIALS - len(failures)} of {TRIALS} tasks (seed {SEED}).", *failures, sep="\n  ")
    assert len(failures) <= TRIALS / 2


@pytest.mark.timeout(900)
def test_a_toy_model_can_be_probed(local_stack, capsys):
    (model,) = json.loads(local_stack.terret("models", "list", "--json").stdout)

    done = local_stack.terret(
        "atlas", "probe", "--model", model["name"], "--samples", 2, "--seed", SEED, "--json", timeout=800
    )

    run = json.loads(done.stdout)
    with capsys.disabled():
        print(
            "\nSmolLM2:", *(f"{trait['key']} {trait['value']:g}" for trait in run["traits"]), *run["notes"], sep="\n  "
        )
    # It may be too weak for effective_context to be measured.
    assert len(run["traits"]) >= 9
    assert not any(trait["unscored"] for trait in run["traits"] if trait["key"] != "effective_context")
