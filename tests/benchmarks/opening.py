"""From a message to the provider's call, for a user with 1,000 skills and 1,000 memories."""

import asyncio
import random
import time
from collections import Counter

from tests.benchmarks.disclosure import THINGS, VERBS, made_up
from tests.benchmarks.measure import report
from tests.benchmarks.memory import PARTS, SERVICES, add_memories
from tests.support.skills import add_skills
from tests.support.user import User

_MESSAGES = 60
_WARMING = 10


def _message(draw):
    """Of 20 words, and unlike the others, so that no embedding is cached. The provider answers with the time."""
    verb, other = draw.sample(VERBS.split(), 2)
    thing, service, part = (draw.choice(words.split()) for words in (THINGS, SERVICES, PARTS))
    made = f"that the {service} {part} made in week {draw.randrange(53)}"
    return f"Please {verb} the {thing} {made}, and then {other} them all for me. pace=1"


async def _times(user, workspace_id, draw, same_session):
    place, milliseconds, told = {"workspace_id": workspace_id}, [], Counter()
    for _ in range(_WARMING + _MESSAGES):
        # As between a person's messages, what follows the last run has ended.
        await asyncio.sleep(0.3)
        began = time.monotonic()
        run = await user.post("/v1/runs", prompt=_message(draw), **place)
        events = await user.finish(run)
        assert events.status == "completed" and not events.of("notice"), events.of("notice")
        milliseconds.append((float(events.answer) - began) * 1000)
        told.update({event["type"] for event in events})
        if same_session:
            place = {"session_id": run["session_id"]}
    # A session that goes on is told only what it does not have yet.
    assert min(told["skills_listed"], told["memories_recalled"]) >= len(milliseconds) * (0.5 if same_session else 1), (
        told
    )
    return milliseconds[_WARMING:]


async def opening(stack, _provider, folder):
    async with User(stack.url, stack.token) as user:
        await add_skills(user, *map(made_up, range(1000)))
        await add_memories(user, 1000)
        assert (await user.get("/v1/memories"))["total"] == 1000
        while (await user.get("/v1/skill-index", wait="true"))["waiting_skills"]:
            pass
        workspace_id, draw = (await user.post("/v1/workspaces", path=str(folder)))["workspace_id"], random.Random(0)
        for where, same_session in ("a new session", False), ("a session that goes on", True):
            times = await _times(user, workspace_id, draw, same_session)
            report(f"from a message to the provider, in {where}", times, "ms", "40 ms")
