"""A server that one run starts and later ones use."""

import os
import signal
import sys
from contextlib import aclosing

import pytest

from terret.client import Client
from tests.agent_runtime.tools.support import running, until
from tests.support.provider import call

SERVE = f"{sys.executable} -m http.server 18461 --bind 127.0.0.1"
FETCH = "exec 3<>/dev/tcp/127.0.0.1/18461 && printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&3 && tail -n 1 <&3"
PATH = {"PATH": f"{os.path.dirname(sys.executable)}:/usr/bin:/bin", "HOME": os.environ["HOME"]}


@pytest.fixture
def do(user, provider, workspace):
    async def do(*calls, **fields):
        """One run, and its events and results."""
        provider.script(*calls, "Done.")
        run = await user.start(workspace, environment=PATH, **fields)
        return run, await user.finish(run, approve=True), provider.results()[-len(calls) :]

    return do


async def test_a_server_outlives_its_worker_and_only_its_session_reaches_it(stack, user, do, workspace):
    (workspace / "page").write_text("served")
    first, events, _ = await do(call("shell", command=SERVE, background=True))
    assert events.one("approval_requested")["intent"]["background"]
    session, fetch = first["session_id"], f"for _ in $(seq 200); do ({FETCH}) 2>/dev/null && break; sleep 0.05; done"

    again, _, results = await do(call("shell", command=f"{fetch}; echo; tail -n +3 /proc/net/dev"), session_id=session)
    page, *interfaces = results[0].splitlines()
    assert page == "served"
    assert not any(line.split()[0].startswith(("eth", "en", "wl")) for line in interfaces)
    assert "Connection refused" in (await do(call("shell", command=FETCH)))[2][0]

    for pid in {stack.holder(first), stack.holder(again)}:
        os.kill(pid, signal.SIGKILL)
    await until(lambda: stack.holder(first) not in stack.pids("agent-runtime"))
    calls = call("shell", command=FETCH), call("shell", command=FETCH, read_only=True), call("background_output", id=1)
    _, _, (page, unasked, output) = await do(*calls, session_id=session)
    assert page == "served"
    assert "leave out read_only" in unasked
    assert output.count("GET /page") == 2

    path = f"/v1/sessions/{session}/background"
    assert [(c["command"], c["running"]) for c in (await user.get(path))["commands"]] == [(SERVE, True)]
    assert "GET /page" in (await user.get(f"{path}/output", command_id=1))["text"]
    _, _, (_, listing) = await do(call("background_stop", id=1), call("background_list"), session_id=session)
    assert "it was stopped" in listing
    assert not running(SERVE)


async def test_the_end_of_a_listed_command_is_pushed(stack, add_user, provider, workspace):
    user = await add_user("admin")
    provider.script(call("shell", command="until [ -e go ]; do sleep 0.05; done", background=True), "Done.")
    path = f"/v1/sessions/{(await user.run(workspace, mode='accept-all'))[0]['session_id']}/background"
    async with Client(stack.url, user.token) as client, aclosing(client.watch_all()) as feed:
        await anext(feed)
        assert (await user.get(path))["commands"][0]["running"]
        (workspace / "go").touch()
        while not (await anext(feed)).HasField("changed") or (await user.get(path))["commands"][0]["running"]:
            pass


@pytest.mark.parametrize("ending", ["stop", "delete", pytest.param("down", marks=pytest.mark.slow)])
async def test_it_ends_with_its_session_or_with_terret(stack, user, add_user, do, ending):
    run, _, _ = await do(call("shell", command="sleep 600.7701", background=True))
    path = f"/v1/sessions/{run['session_id']}"
    assert running("sleep 600.7701")
    if ending == "stop":
        await (await add_user("member")).post(f"{path}/background/stop", expect=404)
        assert (await user.post(f"{path}/background/stop"))["commands"][0]["ending"] == "it was stopped"
    elif ending == "delete":
        await user.request("DELETE", path)
        assert not (stack.home / "background" / run["session_id"]).exists()
    else:
        stack.down()
        assert (stack.home / "background" / run["session_id"] / "1" / "ended.json").exists()
        stack.up()
    assert not running("sleep 600.7701")
