"""`terret up` and its supervisor, with real servers and services."""

import asyncio
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import asyncpg
import psutil
import pytest

from terret.foundation import wiring
from terret.launcher.processes import family
from terret.launcher.servers import server_problem
from tests.launcher.support import alive, closed_port, eventually
from tests.support.provider import call
from tests.support.stack import LAB_KEY, TERRET, Stack, lab_config
from tests.support.user import User

SERVER_URLS = {"postgres_url": wiring.POSTGRES_URL, "redis_url": wiring.REDIS_URL, "nats_url": wiring.NATS_URL}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")


@pytest.fixture(scope="module")
def awkward_stack(shared_provider, tmp_path_factory):
    home = tmp_path_factory.mktemp("own") / 'a "long" päth [1]' / ("x" * 150) / "my home"
    stack = Stack(home, lab_config(shared_provider), {"OTHER_SECRET": "hunter2hunter2"})
    yield stack
    stack.down()


@pytest.fixture
def own(awkward_stack):
    """A running stack with managed servers, which tests may disturb."""
    awkward_stack.up()
    return awkward_stack


def secrets_of(stack):
    return json.loads((stack.home / "run" / "wiring.json").read_text())


def members(stack):
    status = json.loads((stack.home / "run" / "state.json").read_text())
    return {member["name"]: member for member in status["services"] + status["servers"]}


def processes_of(stack):
    return family(psutil.Process(stack.status()["pid"]))


async def ask(stack, provider, workspace):
    provider.script("Hello.")
    async with User(stack.url, stack.token) as user:
        return (await user.run(workspace)).answer


async def start_long_command(stack, provider, workspace):
    """Its first `sleep` leaves the command's session and loses its parent."""
    provider.script(call("shell", command="(setsid sleep 601 &); sleep 602"), "Done.")
    async with User(stack.url, stack.token) as user:
        approval = await user.until(await user.start(workspace), "approval_requested")
        await user.post(f"/v1/approvals/{approval['approval_id']}/approve")
    supervisor = psutil.Process(stack.status()["pid"])

    def sleepers():
        found = [each for each in alive(family(supervisor)) if each.as_dict(["name"])["name"] == "sleep"]
        return len(found) == 2 and found

    return eventually(sleepers)


def test_two_ups_at_once_start_one_stack(awkward_stack):
    awkward_stack.down()
    log = awkward_stack.home / "logs" / "supervisor.log"
    log.unlink(missing_ok=True)
    with ThreadPoolExecutor() as pool:
        ups = list(pool.map(lambda _: awkward_stack.terret("up", "--detach", timeout=900), range(2)))
    status = awkward_stack.status()
    assert all(status["url"] in up.stdout for up in ups)
    assert log.read_text().count('"ready"') == 1
    assert [service["name"] for service in status["services"]] == [
        *("gateway", "agent-runtime", "agent-runtime", "router", "approval", "skill", "research", "scientia-atlas")
    ]
    assert len({status["pid"], *(member["pid"] for member in members(awkward_stack).values())}) == 11


@linux_only
def test_everything_listens_on_loopback_alone(own):
    sockets = [each for process in family_of_members(own) for each in process.net_connections("all")]
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    assert len(listening) == 11
    assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    assert not [each for each in sockets if each.family == socket.AF_UNIX and each.laddr]


def family_of_members(stack):
    return [psutil.Process(member["pid"]) for member in members(stack).values()]


@pytest.mark.parametrize("key", SERVER_URLS)
async def test_each_server_needs_its_secret(own, key):
    url = secrets_of(own)[SERVER_URLS[key]]
    assert await server_problem(key, url) == ""
    for wrong in (
        url.replace(urlsplit(url).password, "guess"),
        url.replace(url.partition("//")[2].split("@")[0] + "@", ""),
    ):
        assert re.search("(?i)auth|password", await server_problem(key, wrong))


def test_secrets_reach_only_those_who_need_them(own):
    shared = secrets_of(own)
    assert own.terret("token").stdout.strip() == own.token
    secrets = [own.token, LAB_KEY, shared[wiring.SERVICE_TOKEN]]
    secrets += [urlsplit(shared[variable]).password for variable in SERVER_URLS.values()]
    in_view = json.dumps([process.as_dict(["cmdline"]) for process in processes_of(own)])
    in_view += json.dumps(own.status()) + own.terret("logs", "--lines", "100000").stdout
    assert not [secret for secret in secrets if secret in in_view]

    environments = {name: psutil.Process(own.pid(name)).environ().values() for name in wiring.SERVICES}
    for secret, holder in (LAB_KEY, "router"), ("hunter2hunter2", "router"), (own.token, "gateway"):
        assert [name for name, values in environments.items() if secret in values] == [holder]

    assert own.home.stat().st_mode & 0o777 == 0o700
    for file in own.home / "token", own.home / "postgres" / "password", *(own.home / "run").glob("*.*"):
        assert file.stat().st_mode & 0o777 == 0o600


async def test_someone_alone_may_work_above_terrets_home_which_stays_hidden(own, provider):
    stack, name = own, own.home.name
    listing = call("shell", command=f"ls -A {shlex.quote(name)} | wc -l")
    provider.script(call("read_file", path=f"{name}/token"), call("grep", pattern="."), listing, "Done.")
    async with User(stack.url, stack.token) as user:
        run = await user.start(stack.home.parent, mode="accept-all")
        assert (await user.finish(run)).results == ["error", "ok", "ok"]
        url = f"/v1/workspaces/{run['workspace_id']}"
        assert name not in [entry["name"] for entry in (await user.get(f"{url}/folder"))["entries"]]
        assert "hidden" in (await user.get(f"{url}/file", 403, path=f"{name}/config.toml"))["error"]["message"]
    assert provider.results()[-1] == "0\n"
    assert stack.token not in json.dumps(provider.requests)


@pytest.mark.slow
async def test_whatever_dies_comes_back_on_its_address(own, provider, workspace):
    for names in wiring.SERVICES, ("postgres", "redis", "nats"):
        before = members(own)
        for name in names:
            os.kill(before[name]["pid"], signal.SIGKILL)
        for name in names:
            eventually(lambda name=name, old=before[name]["pid"]: members(own)[name]["pid"] != old)
        for name, member in members(own).items():
            assert (member["address"], member["ready"]) == (before[name]["address"], True)
            assert member["restarts"] == before[name]["restarts"] + (name in names)
        assert await ask(own, provider, workspace) == "Hello."


@linux_only
@pytest.mark.slow
async def test_a_dead_service_leaves_no_command_running(own, provider, workspace):
    sleepers = await start_long_command(own, provider, workspace)
    provider.script("Done.")
    for worker in own.pids("agent-runtime"):
        os.kill(worker, signal.SIGKILL)
    eventually(lambda: not alive(sleepers))
    eventually(lambda: provider.requests)


@pytest.mark.slow
def test_doctor_checks_a_running_stack_and_changed_settings_are_pointed_out(own):
    report = own.terret("doctor", check=False).stdout
    for name in *wiring.SERVICES, "postgres", "redis", "nats", "models":
        assert f"ok      {name}: " in report
    config = own.home / "config.toml"
    original = config.read_text()
    try:
        config.write_text(original + "\n[agent]\nmax_stepz = 3\n")
        assert "terret restart" in own.terret("up", "--detach").stderr
        assert "agent.max_stepz" in own.terret("doctor", check=False).stdout
        supervisor = own.status()["pid"]
        assert "agent.max_stepz" in own.terret("restart", check=False).stderr
        assert own.status()["pid"] == supervisor
        config.write_text(original + "\n[agent]\nmax_steps = 300\n")
        own.terret("restart")
        assert own.status()["pid"] != supervisor
        assert own.terret("up", "--detach").stderr == ""
    finally:
        config.write_text(original)


@pytest.mark.slow
def test_settings_that_a_relative_path_names_are_the_ones_in_use(shared_provider, tmp_path):
    stack = Stack(tmp_path / "home", lab_config(shared_provider), {"TERRET_CONFIG": "config.toml"})
    # Commands run in this folder, and the stack's processes in the home.
    named = tmp_path / "elsewhere" / "config.toml"
    named.write_text((stack.home / "config.toml").read_text().replace("narrow", "slender"))
    with stack:
        assert "lab/slender" in stack.terret("models", "list").stdout
        assert stack.terret("up", "--detach").stderr == ""
        named.write_text(named.read_text() + "\n[agent]\nmax_steps = 300\n")
        assert f"{named} has changed" in stack.terret("up", "--detach").stderr


@linux_only
@pytest.mark.parametrize("ending", ["down", "ctrl-c", "kill", "kill its child", "kill both"])
@pytest.mark.slow
async def test_no_process_is_left_behind(awkward_stack, provider, workspace, ending):
    """`terret down` sends SIGTERM."""
    stack = awkward_stack
    stack.down()
    command = [TERRET, "up"]
    up = await asyncio.to_thread(
        subprocess.Popen, command, env=stack.env, stderr=subprocess.PIPE, text=True, process_group=0
    )
    with up:
        try:
            assert any("is ready" in line for line in up.stderr)
            stack.up()
            assert stack.status()["pid"] == up.pid
            await start_long_command(stack, provider, workspace)
            everything = processes_of(stack)
            (child,) = everything[0].children()
            if ending in ("down", "kill both"):
                # A frozen process does not act on a polite signal.
                os.kill(stack.pid("approval"), signal.SIGSTOP)
            if ending == "down":
                stack.down()
                assert not alive(everything)
            elif ending == "ctrl-c":
                os.killpg(up.pid, signal.SIGINT)
            elif ending == "kill":
                up.kill()
            elif ending == "kill its child":
                child.kill()
            else:
                os.killpg(up.pid, signal.SIGKILL)
                up.wait()
                stack.up()
                assert not alive(everything)
                stack.down()
            eventually(lambda: not alive(everything))
            assert up.wait() == 0 or ending.startswith("kill")
            assert "Traceback" not in up.stderr.read()
            assert stack.terret("status", "--json", check=False).returncode == 1
        finally:
            stack.down()
    # The next stack would take up the unfinished run, and play the next test's script to it.
    shutil.rmtree(stack.home / "postgres")


@pytest.mark.slow
async def test_urls_replace_the_managed_servers(own, provider, workspace, tmp_path):
    shared = secrets_of(own)
    urls = {key: shared[variable] for key, variable in SERVER_URLS.items()}
    admin = await asyncpg.connect(urls["postgres_url"])
    await admin.execute("CREATE DATABASE guest")
    await admin.close()
    urls["postgres_url"] = urls["postgres_url"].replace("/postgres?", "/guest?")
    config = "[servers]\n" + "".join(f'{key} = "{url}"\n' for key, url in urls.items()) + lab_config(provider)
    with Stack(tmp_path / "guest", config) as guest:
        assert guest.status()["servers"] == []
        assert await ask(guest, provider, workspace) == "Hello."

    # The same database shows how a service that cannot start is reported.
    database = await asyncpg.connect(urls["postgres_url"])
    await database.execute("INSERT INTO approval.migrations VALUES (9999)")
    await database.close()
    failed = await asyncio.to_thread(guest.terret, "up", "--detach", check=False)
    assert failed.returncode == 1
    assert "approval could not start: A newer Terret wrote the approval data" in failed.stderr
    assert guest.terret("down").stdout == "Terret is not running.\n"


@pytest.mark.slow
def test_a_stack_whose_home_is_removed_stops(own):
    everything, redis = processes_of(own), members(own)["redis"]["pid"]
    own.home.rename(moved := own.home.with_name("moved"))
    # Postgres notices too, and exits, but only within a minute.
    os.kill(redis, signal.SIGKILL)
    eventually(lambda: not alive(everything))
    moved.rename(own.home)


def test_unreachable_servers_are_reported_with_their_keys(provider, tmp_path):
    with closed_port() as port:
        urls = "".join(f'{key} = "{key[:-4]}://me:s3cret@127.0.0.1:{port}"\n' for key in SERVER_URLS)
        stack = Stack(tmp_path / "home", f"[servers]\n{urls}{lab_config(provider)}")
        for done in stack.terret("up", "--detach", check=False), stack.terret("doctor", check=False):
            output = done.stdout + done.stderr
            assert done.returncode == 1
            assert all(f"servers.{key}: the server at 127.0.0.1:{port} cannot be used" in output for key in SERVER_URLS)
            assert "s3cret" not in output and "Traceback" not in output


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("setpriv"), reason="needs root and setpriv")
@pytest.mark.slow
async def test_root_needs_no_user_namespace_for_postgres(awkward_stack, provider, workspace, tmp_path):
    """As in a container. A data folder can move between the two ways of running."""
    awkward_stack.down()
    (tmp_path / "unshare").symlink_to(shutil.which("false"))
    awkward_stack.terret("up", "--detach", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    awkward_stack.up()
    assert psutil.Process(members(awkward_stack)["postgres"]["pid"]).uids().real != 0
    assert await ask(awkward_stack, provider, workspace) == "Hello."
