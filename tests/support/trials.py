"""A project with a task to try drafts on, and a model that follows whatever draft it is given."""

import asyncio
import json
import re

from tests.agent_runtime.undo.trees import write
from tests.support.provider import call

FILES = {"VERSION": "1\n", "notes.txt": "keep these notes\n", "check.sh": "grep -qx 2 VERSION\n"}
PROMPT = "Bump the version."
BUMP, CHECK = {"command": "echo 2 > VERSION"}, {"command": "sh check.sh"}


def draft(*commands, name="bump"):
    """Each command is the shell tool's arguments."""
    steps = "".join(f"STEP {json.dumps(command).encode().hex()}\n" for command in commands)
    return f"---\nname: {name}\ndescription: Bumps the version.\n---\nFOLLOW\n{steps}"


def follower(*own):
    """For `provider.always`: takes a draft's steps, one in each reply, and without one its `own`."""

    def reply(body):
        messages = body["messages"]
        text = json.dumps(messages)
        drafted = [json.loads(bytes.fromhex(step)) for step in re.findall(r"STEP ([0-9a-f]+)", text)]
        steps = drafted if "FOLLOW" in text else own
        asked = max(index for index, message in enumerate(messages) if PROMPT in str(message["content"]))
        done = sum(message["role"] == "assistant" for message in messages[asked:])
        if done >= len(steps):
            return "All done, and it works."
        step = dict(steps[done])
        return call(step.pop("tool", "shell"), **step)

    return reply


async def source_run(user, provider, folder, *steps, files=FILES, **fields):
    write(folder, files)
    provider.always(follower(*(steps or (BUMP, CHECK))))
    events = await user.run(folder, PROMPT, approve=True, mode="accept-all", **fields)
    assert events.status == "completed" and set(events.results) == {"ok"}, events.of("tool_finished")
    return events[0]


async def start_trial(user, text, *runs, budget_usd=1):
    return await user.post("/v1/trials", text=text, run_ids=[run["run_id"] for run in runs], budget_usd=budget_usd)


async def verdict_of(user, trial):
    async with asyncio.timeout(90):
        while not trial["verdict"]:
            await asyncio.sleep(0.05)
            trial = await user.get(f"/v1/trials/{trial['trial_id']}")
    return trial


async def try_draft(user, text, *runs, **fields):
    return await verdict_of(user, await start_trial(user, text, *runs, **fields))


async def results_of(user, attempt):
    """The status and output of each tool call of a trial's run."""
    return [(event["status"], event["output"]) for event in (await user.finish(attempt)).of("tool_finished")]
