"""The one stream of runs, approvals and costs, and clients that read slowly."""

import asyncio
import json
import socket
from contextlib import aclosing

import pytest

from terret.client import Client
from terret.foundation import codec
from tests.support.provider import Reply, call


async def test_the_feed_gives_a_snapshot_and_then_each_change(stack, add_user, provider, workspace):
    user = await add_user("admin")
    provider.script(call("write_file", path="a", content="1"), call("write_file", path="b", content="2"), "Done.")
    run = await user.start(workspace)
    first = await user.until(run, "approval_requested")
    token = user.http.headers["Authorization"].split()[1]

    async with Client(stack.url, token) as client, aclosing(client.watch_all()) as feed:

        async def until(kind, **fields):
            async for update in feed:
                seen = codec.encode(update).get(kind.split("_")[0], {})
                if update.WhichOneof("body") == kind and fields.items() <= seen.items():
                    return update
            raise AssertionError("the feed ended")

        snapshot = (await anext(feed)).snapshot
        assert [each.run_id for each in snapshot.runs] == [run["run_id"]]
        assert [each.approval_id for each in snapshot.approvals] == [first["approval_id"]]
        assert snapshot.spend.cost_usd == pytest.approx(0.0002)

        await user.post(f"/v1/approvals/{first['approval_id']}/approve")
        await until("approval_changed", approval_id=first["approval_id"], status="approved")
        second = (await until("approval_changed", status="pending")).approval_changed.approval
        assert "+2" in second.intent.diff
        await user.post(f"/v1/approvals/{second.approval_id}/deny")
        await until("run_changed", status="completed", changed_files=["a"])
        await user.request("DELETE", f"/v1/sessions/{run['session_id']}")
        assert (await until("run_deleted")).run_deleted.run_id == run["run_id"]
        await until("spend_changed", runs=0)


async def test_a_client_that_stops_reading_holds_nothing_up_and_misses_nothing(stack, user, provider, workspace):
    steps = [Reply(f"{n} " * 150_000, calls=[call("read_file", path=str(n))]) for n in range(12)]
    provider.script(call("ask_user", question="Ready?"), *steps, "Done.")
    run = await user.start(workspace, model="lab/vast")
    await user.until(run, "question_asked")
    slow = socket.socket()
    slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    slow.connect(("127.0.0.1", int(stack.url.rpartition(":")[2])))
    slow.sendall(
        f"GET /v1/runs/{run['run_id']}/events HTTP/1.0\r\nHost: localhost\r\n"
        f"Authorization: Bearer {stack.token}\r\n\r\n".encode()
    )
    with slow, slow.makefile("rb") as stream:
        await asyncio.to_thread(stream.readline)
        await user.post(f"/v1/runs/{run['run_id']}/answer", text="Yes")

        stored = [event for event in await user.finish(run) if "seq" in event]

        lines = await asyncio.to_thread(stream.readlines)
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]
    assert stored[-1]["status"] == "completed"
    assert [event for event in events if "seq" in event] == stored
