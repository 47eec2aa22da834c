"""Messages that outlive the workers of both their agents."""

import asyncio
import os
import signal
import threading

import asyncpg

from terret.foundation import wiring
from tests.support.provider import Reply, call
from tests.support.team import Cast, delegate


async def test_a_question_is_delivered_and_answered_once_though_the_workers_die(stack, user, provider, workspace):
    loop, reading = asyncio.get_running_loop(), asyncio.Event()

    def hold_the_first_try(_body):
        if reading.is_set():
            return call("send_message", to="kid", text="Port 8080.")
        loop.call_soon_threadsafe(reading.set)
        return Reply([threading.Event()])

    cast = Cast(
        provider,
        lead=[delegate("kid"), hold_the_first_try, delegate(), "Done."],
        kid=[call("ask_agent", to="parent", text="Which port?"), "Got it."],
    )
    run = await user.start(workspace, "lead")
    await reading.wait()
    assert [m["status"] for m in (await user.get("/v1/team-messages", run_id=run["run_id"]))["messages"]] == [
        "delivered"
    ]
    for pid in stack.pids("agent-runtime"):
        os.kill(pid, signal.SIGKILL)
    database = await asyncpg.connect(stack.wiring()[wiring.POSTGRES_URL])
    await database.execute("UPDATE agent_runtime.runs SET lease_until = now() WHERE team_id = $1", run["run_id"])
    await database.close()

    events = await user.finish(run)
    assert events.answer == "Done." and any(event["takeover"] for event in events.of("notice"))
    before, after = cast.requests["lead"][1:3]
    assert before == after and str(cast.requests["lead"][-1]).count("Which port?") == 1
    assert str(cast.requests["kid"][-1]).count("Port 8080.") == 1
    messages = (await user.get("/v1/team-messages", run_id=run["run_id"]))["messages"]
    assert [(m["kind"], m["status"]) for m in messages] == [("answer", "acknowledged"), ("question", "answered")]
