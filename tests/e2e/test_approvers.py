"""Requests that need approvers other than their requester."""

import asyncio
import json
from contextlib import AsyncExitStack, aclosing

import pytest

from terret.approval.handlers import ApprovalHandlers
from terret.approval.proposals import Proposals
from terret.client import Client
from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.errors import TerretError
from terret.foundation.rpc import Caller
from terret.foundation.wiring import NATS_URL
from terret.v1 import approvals_pb2 as pb
from terret.v1.options_pb2 import ROLE_APPROVER


async def next_change(feed):
    async with asyncio.timeout(10):
        async for update in feed:
            if update.HasField("approval_changed"):
                return update.approval_changed.approval
    raise AssertionError("the feed ended")


async def test_an_approver_hears_of_a_request_and_sees_nothing_else(stack, team, add_user, provider, workspace):
    user, approver, member = team.requester, await add_user("approver"), await add_user("member")
    await team.rule("ask", "touch release", approvers=1)
    async with Client(stack.url, approver.token) as client, aclosing(client.watch_all()) as feed:
        assert not (await anext(feed)).snapshot.approvals
        own, own_url = await team.ask("touch mine")
        asked, url = await team.ask("touch release", mode="accept-all")
        assert (await next_change(feed)).approval_id == asked["approval_id"]

        (seen,) = (await approver.get("/v1/approvals"))["approvals"]
        assert (seen["requester"], seen["workspace_name"]) == (user.name, "workspace")
        assert (seen["intent"]["command"], seen["waits_for_others"]) == ("touch release", False)
        assert not any(secret in json.dumps(seen) for secret in (asked["session_id"], asked["run_id"], "private"))
        assert not (await approver.get("/v1/approvals", run_id=asked["run_id"]))["approvals"]
        await approver.get(f"/v1/runs/{asked['run_id']}", 404)
        for stranger, hidden in (approver, own_url), (member, url):
            await stranger.get(hidden, 404)
            await stranger.post(f"{hidden}/approve", 404)
            await stranger.post(f"{hidden}/deny", 404)

        assert (await user.get(url))["waits_for_others"]
        assert "needs an approver other than you" in str(await user.post(f"{url}/approve", 403))
        await approver.post(f"{url}/approve", 400, remember="session")
        await approver.post(f"{url}/approve")
        assert (await next_change(feed)).status == pb.APPROVAL_STATUS_APPROVED
        assert (await user.finish(asked, approve=None)).one("approval_decided")["decided_by"] == approver.name

        # An edit of one's own request does not make it the approvers'.
        provider.script("Done.")
        (workspace / "release").unlink()
        await user.post(f"{own_url}/approve", arguments='{"command": "touch release"}')
        assert (await user.finish(own, approve=None)).results == ["denied"]
        assert "more approvers than this call had" in provider.results()[0]

        asked, url = await team.ask("touch release")
        await next_change(feed)
        await user.post(f"/v1/runs/{asked['run_id']}/cancel")
        assert (await next_change(feed)).status == pb.APPROVAL_STATUS_WITHDRAWN
    assert not any(workspace.iterdir())


async def test_two_approvers_must_approve_the_same_call(team, add_user, provider, workspace):
    user, first, second = team.requester, await add_user("approver"), await add_user("approver")
    await team.rule("ask", "touch *", approvers=1)
    await team.rule("ask", "touch release*", approvers=2)
    asked, url = await team.ask("touch other && touch release")

    for _ in range(2):
        once = await first.post(f"{url}/approve")
        assert (once["status"], once["approved_by"], once["waits_for_others"]) == ("pending", [first.name], True)
    edited = await second.post(f"{url}/approve", arguments='{"command": "touch release-2"}')
    assert (edited["status"], edited["approved_by"]) == ("pending", [second.name])
    assert f"{second.name} has edited this request" in str(await first.post(f"{url}/approve", 409))
    await first.post(f"{url}/approve", 409, digest=once["current_digest"])
    done = await first.post(f"{url}/approve", digest=edited["current_digest"][:12])
    assert (done["status"], done["approved_by"]) == ("approved", [second.name, first.name])
    assert (await user.finish(asked, approve=None)).results == ["ok"]
    assert f"{second.name} changed the arguments" in provider.results()[0]

    for denier in second, user:
        asked, url = await team.ask("touch release")
        await first.post(f"{url}/approve")
        await denier.post(f"{url}/deny", reason="Not today.")
        await team.admin.post(f"{url}/approve", 409)
        assert (await user.finish(asked, approve=None)).results == ["denied"]
        assert f"{denier.name} denied this call. They said: Not today." in provider.results()[0]
    assert [path.name for path in workspace.iterdir()] == ["release-2"]


async def test_a_disabled_approvers_approval_and_edit_no_longer_count(team, add_user, workspace):
    gone, second = await add_user("approver"), await add_user("approver")
    await team.rule("ask", "touch *", approvers=2)
    asked, url = await team.ask("touch release")
    await gone.post(f"{url}/approve", arguments='{"command": "touch other"}')
    await team.admin.post(f"/v1/users/{gone.name}/disable")

    once = await second.post(f"{url}/approve")
    assert (once["status"], once["approved_by"]) == ("pending", [second.name])
    await team.admin.post(f"{url}/approve")
    assert (await team.requester.finish(asked, approve=None)).results == ["ok"]
    assert [path.name for path in workspace.iterdir()] == ["release"]
    (entry,) = (await team.admin.get("/v1/audit", action="approval.voided", target=asked["approval_id"]))["entries"]
    assert gone.name in entry["detail"]


class Proposer:
    """No service proposes with approvers yet, so this takes the calls that one would get."""

    def __init__(self):
        self.carried_out = []

    async def call(self, request, _response, caller):
        if request.approval.status == pb.APPROVAL_STATUS_APPROVED:
            self.carried_out.append((caller.owner, request.approval.edited_text, [*request.approval.approved_by]))


async def test_a_proposal_counts_approvers_at_two_replicas_at_once(stack, empty_database):
    proposer, owner = Proposer(), Caller("author", role=ROLE_APPROVER)
    first, second = (Caller(name, role=ROLE_APPROVER) for name in ("first", "second"))
    async with AsyncExitStack() as opened:
        bus = await opened.enter_async_context(open_bus(stack.wiring()[NATS_URL]))
        pools = [await opened.enter_async_context(open_database(empty_database, "approval")) for _ in range(2)]
        here, there = (ApprovalHandlers(pool, bus, proposer, 60) for pool in pools)

        async def propose(text):
            request = pb.ProposeRequest(proposal=pb.Proposal(kind="skill", subject_id="one", text=text), approvers=2)
            proposed = await Proposals(pools[0], bus, 60).propose(request, owner)
            return pb.ApproveRequest(approval_id=proposed.approval_id)

        yes = await propose("A draft.")
        with pytest.raises(TerretError, match="two approvers other than you"):
            await here.approve(yes, owner)
        with pytest.raises(TerretError, match="There is no approval"):
            await here.approve(yes, Caller("robot", role=ROLE_APPROVER, agent=True))
        twice = await asyncio.gather(here.approve(yes, first), there.approve(yes, first))
        assert [[*each.approved_by] for each in twice] == [["first"], ["first"]]

        yes = await propose("Another draft.")
        both = await asyncio.gather(here.approve(yes, first), there.approve(yes, second))
        assert sorted(each.status for each in both) == [pb.APPROVAL_STATUS_PENDING, pb.APPROVAL_STATUS_APPROVED]
        assert [(name, edit, sorted(by)) for name, edit, by in proposer.carried_out] == [
            ("author", "", ["first", "second"])
        ]
        assert len((await here.list_decisions(pb.ListDecisionsRequest(kind="skill"), owner)).decisions) == 1
