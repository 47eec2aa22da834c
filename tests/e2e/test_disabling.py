"""What happens to the work of a user who may no longer have any done."""

import os
import secrets
import signal
import threading
from contextlib import asynccontextmanager

from terret.foundation import wiring
from terret.gateway.standings import LISTENERS
from tests.agent_runtime.tools.support import running, until
from tests.support.mining import DRAFT, mined_candidate
from tests.support.offers import eventually
from tests.support.provider import Reply, call
from tests.support.trials import draft, start_trial, verdict_of
from tests.support.user import User


def test_every_service_hears_of_a_users_standing():
    assert set(LISTENERS) == set(wiring.SERVICES) - {"gateway"}, "add its RPC to standing.proto"


@asynccontextmanager
async def enabled_again(stack, admin, person):
    await admin.post(f"/v1/users/{person.name}/enable")
    async with User(stack.url, (await admin.post(f"/v1/users/{person.name}/tokens"))["token"]) as again:
        yield again


async def test_runs_approvals_commands_and_checks_end_and_other_users_work_goes_on(
    stack, user, add_user, provider, tmp_path
):
    person, other, hold = await add_user("admin"), await add_user("admin"), threading.Event()
    command, check = (f"sleep 300.{secrets.randbelow(10**9)}" for _ in range(2))
    folders = [tmp_path / name for name in "abcd"]
    for folder in folders:
        folder.mkdir()
    provider.script(call("shell", command=command, background=True), "Done.", *[call("shell", command="touch x")] * 2)
    done = await person.start(folders[0], mode="accept-all")
    await person.finish(done)
    await person.post(f"/v1/workspaces/{done['workspace_id']}/check-command", command=check)
    await person.post(f"/v1/workspaces/{done['workspace_id']}/checks")
    waiting, others = await person.start(folders[1]), await other.start(folders[2])
    asked = await person.until(waiting, "approval_requested")
    await other.until(others, "approval_requested")
    provider.script(Reply(["Half", hold]), "Done.")
    talking = await person.start(folders[3])
    await until(lambda: provider.requests and running(command) and running(check))

    await user.post(f"/v1/users/{person.name}/disable")
    await until(lambda: provider.hung_up.is_set() and not running(command) and not running(check))
    hold.set()
    assert (await other.finish(others, approve=True)).results == ["ok"]
    async with enabled_again(stack, user, person) as again:
        assert [(await again.finish(run, approve=None)).status for run in (waiting, talking)] == ["cancelled"] * 2
        assert (await again.get(f"/v1/approvals/{asked['approval_id']}"))["status"] == "withdrawn"
        provider.script("Back.")
        assert (await again.run(folders[3])).answer == "Back."


async def test_a_service_that_was_down_hears_later_and_spends_no_more(stack, user, add_user, provider, workspace):
    person, hold, asked = await add_user("admin"), threading.Event(), []
    candidate = await mined_candidate(person, provider, workspace, runs=3)

    def model(body):
        asked.append(body)
        return Reply([hold, DRAFT])

    provider.always(model)
    path = f"/v1/candidates/{candidate['candidate_id']}"
    await person.post(f"{path}/develop")
    await until(lambda: asked)
    trial = await start_trial(person, draft(), *candidate["evidence"])
    await until(lambda: len(asked) == 2)

    os.kill(stack.pid("skill"), signal.SIGKILL)
    demoted = await user.request("PATCH", f"/v1/users/{person.name}", json={"role": "viewer"})
    assert "skill" in demoted["untold"]

    async def told():
        return not (await user.get(f"/v1/users/{person.name}"))["untold"]

    await eventually(told)
    assert (await verdict_of(person, trial))["verdict"] == "could_not_be_tried"
    assert not (await person.get(path))["working"]
    assert len(asked) == 2
    hold.set()
