import os
import sys
import tarfile
from contextlib import closing

import pytest

from terret.foundation import wiring
from terret.foundation.following import looks
from tests.deploy.composed import Composed
from tests.deploy.names import name_server
from tests.deploy.support import Checkout
from tests.support.provider import call
from tests.support.stack import LAB_KEY, lab_config
from tests.support.user import User

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the namespaces and the addresses.")
SERVER = "python3 -m http.server 8000 --bind 127.0.0.1"
FETCH = (
    "for try in $(seq 100); do (exec 3<>/dev/tcp/127.0.0.1/8000) 2>/dev/null && echo reached && break; sleep 0.1; done"
)


@pytest.fixture
def checkout(tmp_path, provider):
    checkout = Checkout(tmp_path).set_up()
    # Only root's files can be written from root's namespaces.
    os.chown(checkout.projects, os.getuid(), -1)
    os.chown(checkout.home / ".config/terret", os.getuid(), -1)
    (checkout.home / ".config/terret/config.toml").unlink()
    (checkout.home / ".config/terret/config.toml").write_text(lab_config(provider))
    checkout.add(".env", "TERRET_PUBLIC_URL=http://127.0.0.2\n")
    checkout.add(".env.router", f"LAB_KEY={LAB_KEY}\n")
    return checkout


@pytest.fixture
def composed(checkout, empty_database, tmp_path):
    names = {}
    with name_server(names) as server, closing(Composed(checkout, tmp_path, empty_database, names, server)) as composed:
        yield composed


@pytest.mark.timeout(300)
@pytest.mark.slow
async def test_two_replicas_of_each_start_together_and_either_half_completes_a_run(checkout, composed, provider):
    for store in "redis", "nats":
        composed.start(store)
    # Unlike compose, this does not hold the services back until the migration is done.
    migration = composed.start("migrate")
    replicas = [(name, replica) for name in wiring.SERVICES for replica in (0, 1)]
    assert not composed.is_healthy("gateway")
    for each in replicas:
        composed.start(*each)
    for each in ("redis", 0), *replicas:
        await composed.healthy(*each)
    assert migration.wait() == 0 and "agent-runtime: at version" in composed.log("migrate")
    token, project = composed.exec("gateway", "terret", "token"), checkout.projects / "site"
    project.mkdir()
    # The docs' way to a first chat.
    composed.exec("gateway", "terret", "workspaces", "add", str(project))
    assert composed.exec("gateway", "terret", "open", "--print").startswith(composed.url(0))
    provider.script("Hello there.")
    assert "Hello there." in composed.exec("gateway", "terret", "run", "--workspace", "site", "Say hello.")

    async with User(composed.url(0), token) as first, User(composed.url(1), token) as second:

        async def write_a_file(starter, watcher, name):
            provider.script(
                call("write_file", path=name, content="Hello"), call("shell", command=f"cat {name}; id -u"), "Done."
            )
            events = await watcher.finish(await starter.start(project, environment={}), approve=True)
            assert (events.status, events.results) == ("completed", ["ok", "ok"]), events
            assert events.of("approval_requested") and "Hello10001" in provider.results()[-1]
            assert (project / name).read_text() == "Hello"

        await write_a_file(first, second, "one.txt")
        assert LAB_KEY in provider.headers[0]["Authorization"]

        # Another user's commands have a second sandbox inside the first.
        added = await first.post("/v1/users", user="ada", role="admin")
        async with User(composed.url(1), added["token"]) as member:
            theirs = await member.post("/v1/workspaces", path=str(project))
            provider.script(call("shell", command="cat one.txt"), "Done.")
            run = await member.post("/v1/runs", prompt="Read it.", workspace_id=theirs["workspace_id"])
            assert (await member.finish(run, approve=True)).results == ["ok"] and "Hello" in provider.results()[0]

        # A command that one replica started is seen, reached and stopped, whichever takes the request.
        provider.script(call("shell", command=SERVER, background=True), "Started.")
        run = await first.start(project, environment={})
        assert (await first.finish(run, approve=True)).results == ["ok"]
        commands = f"/v1/sessions/{run['session_id']}/background"
        for _ in range(4):
            assert [each["running"] for each in (await second.get(commands))["commands"]] == [True]
        for _ in range(3):
            provider.script(call("shell", command=FETCH), "It is up.")
            await first.run(project, session_id=run["session_id"], environment={}, approve=True)
            assert "reached" in provider.results()[-1]
        (stopped,) = (await second.post(f"{commands}/stop"))["commands"]
        assert (stopped["running"], stopped["ending"]) == (False, "it was stopped")

        # A setting that one gateway changes reaches the other.
        await first.post("/v1/settings", values={"budget.daily_usd": "20"})
        settings = {each["key"]: each["value"] for each in (await second.get("/v1/settings"))["settings"]}
        assert float(settings["budget.daily_usd"]) == 20

        for name in wiring.SERVICES:
            composed.kill(name, 0)
        await write_a_file(second, second, "two.txt")

        # With no replica, a service has no name. One that comes back has another address.
        composed.kill("approval", 1)
        async for _ in looks():
            services = {each["name"]: each for each in (await second.get("/v1/system"))["services"]}
            if services["approval"]["condition"] == "down":
                break
        assert "docker compose logs approval" in services["approval"]["problem"]
        composed.start("approval", 2)
        await write_a_file(second, second, "three.txt")
    assert not composed.errors()

    composed.exec("backup", "terret", "backup", str(backup := checkout.home / "terret.tar.gz"))
    with tarfile.open(backup) as archive:
        assert all(any(part in name for name in archive.getnames()) for part in ("config.toml", "snapshots/"))
