"""What a person gets from the feed: one notice for each interruption."""

import asyncio
import json
import statistics
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime

from tests.support.swarm import Swarm, swarm_config


class Notices(asyncio.Queue):
    async def get(self, seconds=60):
        return await asyncio.wait_for(super().get(), seconds)


@asynccontextmanager
async def interruptions(user):
    """Gives a queue of each interruption, once, as it first came."""
    notices, seen = Notices(), set()

    async def read(response):
        async for line in response.content:
            update = json.loads(line[5:]) if line.startswith(b"data:") else {}
            for each in [*update.get("interruptions", []), update.get("interruption")]:
                if each and each["waiting"] and each["interruption_id"] not in seen:
                    seen.add(each["interruption_id"])
                    notices.put_nowait(each)

    async with user.http.get("/v1/events", timeout=None) as response:
        reading = asyncio.create_task(read(response))
        try:
            yield notices
        finally:
            reading.cancel()


async def shown(user, need):
    """Reads a request, and gives what a decision on several needs of it."""
    approval = await user.get(f"/v1/approvals/{need['approval_id']}")
    return {"approval_id": approval["approval_id"], "digest": approval["current_digest"]}


@dataclass
class Attended:
    batching: bool
    interruptions: int
    # For each approval, the seconds from its request to its decision.
    waits: list
    seconds: float

    def __str__(self):
        return (
            f"Batching {'on' if self.batching else 'off'}: {self.interruptions} interruptions for {len(self.waits)} "
            f"approvals, which waited {statistics.mean(self.waits):.1f} s on average and {max(self.waits):.1f} s at "
            f"most. The tasks took {self.seconds:.0f} s."
        )


async def attended_swarm(stack, user, provider, folder, config_file, *, batching, kill=False):
    """The forty tasks, for a person who looks only when a notice comes, and approves just what it has."""
    notices, approved, original = [], set(), config_file.read_text()

    async def person(user):
        async with interruptions(user) as news:
            while True:
                notices.append(notice := await news.get(None))
                if seen := [await shown(user, need) for need in notice["needs"] if need["kind"] == "approval"]:
                    approved.update(each["approval_id"] for each in seen)
                    await user.post("/v1/approval-batches", approve=seen)

    config_file.write_text(original + swarm_config() + "[attention]\nbatching = false\n" * (not batching))
    began = time.monotonic()
    try:
        swarm = await Swarm(stack, user, provider, folder, person=person, kill=kill).run()
    finally:
        config_file.write_text(original)
    seconds = time.monotonic() - began
    swarm.assert_nothing_lost()
    assert bool(swarm.killed) == kill

    # No approval was skipped: each call that began to change something had been approved from a notice.
    run_ids = {step["run_id"] for task in swarm.tasks for step in task["history"]} | {t["run_id"] for t in swarm.tasks}
    for run_id in run_ids - {""}:
        events = await user.finish({"run_id": run_id}, approve=None)
        allowed = {each["call_id"] for each in events.of("approval_decided") if each["approval_id"] in approved}
        assert {each["call_id"] for each in events.of("tool_started")} <= allowed
    page = await user.get("/v1/approvals", all="true", limit=500)
    approvals = [each for each in page["approvals"] if each["run_id"]]
    assert not page["next_cursor"]
    assert {(each["approval_id"], each["decided_by"]) for each in approvals} == {(key, user.name) for key in approved}
    assert len(approved) >= swarm.count
    waits = [_time(each["decided_at"]) - _time(each["created_at"]) for each in approvals]
    return Attended(batching, len(notices), waits, seconds)


def _time(text):
    return datetime.fromisoformat(text).timestamp()
