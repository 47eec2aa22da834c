"""A person's decision on a candidate, through the approval service."""

import asyncio
import hashlib
import shlex
import sys
from contextlib import aclosing
from pathlib import Path

import pytest

from terret.approval import store
from terret.client import Client
from terret.foundation.api import RPCS
from terret.foundation.db import open_database
from terret.foundation.rpc import Caller
from terret.foundation.wiring import POSTGRES_URL
from terret.v1.approvals_pb2 import APPROVAL_STATUS_APPROVED, APPROVAL_STATUS_PENDING
from tests.cli.terminal import Terminal
from tests.support.offers import DRAFT, Drafts
from tests.support.provider import call
from tests.support.skills import add_skills, skill, skill_text

EDITED = DRAFT.replace("slowly", "at 100 degrees an hour")


@pytest.fixture
async def user(add_user):
    return await add_user("admin")


@pytest.fixture
def drafts(stack, user):
    return Drafts(stack, user)


async def act(user, candidate, verb, /, **fields):
    return await user.post(f"/v1/candidates/{candidate['candidate_id']}/{verb}", **fields)


async def decide(user, candidate, verb, /, **fields):
    return await user.post(f"/v1/approvals/{candidate['approval_id']}/{verb}", **fields)


async def waiting(user):
    return (await user.get("/v1/approvals"))["approvals"]


async def library(user):
    return [each["name"] for each in (await user.get("/v1/skills", scope="user"))["skills"]]


async def body(user, name="fire-kiln"):
    return (await user.get(f"/v1/skills/{name}"))["content"]["body"]


async def test_a_draft_is_a_request_like_any_other_and_approving_it_promotes(stack, user, drafts, add_user):
    async with Client(stack.url, user.token) as client, aclosing(client.watch_all()) as feed:
        await anext(feed)
        candidate = await drafts.offer()
        told = (await anext(feed)).approval_changed.approval
        assert (told.approval_id, told.status) == (candidate["approval_id"], APPROVAL_STATUS_PENDING)
        (asked,) = await waiting(user)
        assert (asked["run_id"], asked["assessment"]["tier"], asked["proposal"]["text"]) == ("", "review", DRAFT)
        assert asked["digest"] == hashlib.sha256(DRAFT.encode()).hexdigest()
        assert [note["heading"] for note in asked["proposal"]["notes"]] == ["Evidence", "Trial"]
        assert await library(user) == []

        await decide(user, candidate, "approve")

        assert "Candle overnight" in await body(user)
        while (await anext(feed)).approval_changed.approval.status != APPROVAL_STATUS_APPROVED:
            pass
    await decide(user, candidate, "approve")
    await act(user, candidate, "reject", expect=409)
    shown = await user.get("/v1/skills/fire-kiln")
    assert (shown["skill"]["origin"], shown["skill"]["scope"], shown["version_count"]) == ("mined", "user", 1)
    (entry,) = (await user.get("/v1/audit", action="approval", user=user.name))["entries"]
    assert (entry["action"], entry["actor"], entry["detail"]) == (
        "approval.approved",
        user.name,
        "Add the skill fire-kiln",
    )
    assert await library(await add_user("admin")) == []


async def test_only_its_owner_in_person_decides(user, drafts, add_user, provider, workspace):
    await user.post("/v1/rules", verdict="allow", tool="shell")
    candidate = await drafts.offer()
    provider.script(call("write_file", path="a", content="1"), "Done.")
    assert (await user.run(workspace, mode="accept-all")).results == ["ok"]

    other = await add_user("admin")
    for verb in "promote", "reject", "rollback":
        await act(other, candidate, verb, expect=404)
    await decide(other, candidate, "approve", expect=404)
    await act(await add_user("viewer"), candidate, "promote", expect=403)
    await decide(user, candidate, "approve", remember="workspace", expect=400)
    await decide(user, candidate, "approve", arguments="{}", expect=400)

    assert (len(await waiting(user)), await waiting(other), await library(user)) == (1, [], [])
    deciding = [rpc for rpc in RPCS if rpc.name in ("Approve", "PromoteCandidate", "RejectCandidate", "Deny")]
    assert [rpc.action.agents for rpc in deciding] == [False] * 4


async def test_an_edit_is_checked_before_anything_is_decided(user, drafts):
    candidate = await drafts.offer()
    await add_skills(user, skill("glaze", "Mixes a glaze."))
    for text, status, cause in [
        ("Only prose.", 400, "front matter"),
        (DRAFT.replace("fire-kiln", "Fire Kiln"), 400, "lowercase"),
        (DRAFT.replace("Fires the kiln", "Kiln: fires it"), 400, "not a valid"),
        (skill_text("fire-kiln", "Fires.", ""), 400, "no instructions"),
        (DRAFT + "\0", 400, "NUL"),
        (DRAFT + "x" * 600_000, 413, "at most"),
        (DRAFT.replace("fire-kiln", "glaze"), 409, "already have a skill named glaze"),
    ]:
        assert cause in (await decide(user, candidate, "approve", text=text, expect=status))["error"]["message"]
    assert [each["approval_id"] for each in await waiting(user)] == [candidate["approval_id"]]

    promoted = await act(user, candidate, "promote", text="\ufeff" + EDITED.replace("\n", "\r\n"))

    assert (promoted["status"], promoted["edited"]) == ("promoted", True)
    assert await body(user) == "Candle overnight, then climb at 100 degrees an hour."
    assert "not tried" in (await user.get("/v1/skills/fire-kiln"))["skill"]["source"]
    await act(user, candidate, "promote", expect=409)


async def test_a_decision_is_bound_to_the_draft_that_was_read(user, drafts):
    first = await drafts.offer()
    assert (await drafts.offer(first, notes=[("Evidence", "6 runs")]))["approval_id"] == first["approval_id"]
    second = await drafts.offer(first, text=EDITED)

    await decide(user, first, "approve", expect=409)
    await act(user, first, "promote", draft_digest=first["draft_digest"], expect=409)

    assert [each["approval_id"] for each in await waiting(user)] == [second["approval_id"]]
    await act(user, second, "promote", draft_digest=second["draft_digest"])
    assert "100 degrees" in await body(user)


@pytest.mark.parametrize("ask", [True, False])
async def test_a_rejection_is_for_good(user, drafts, ask):
    candidate = await drafts.offer(ask=ask)
    if not ask:
        assert "trial" in (await act(user, candidate, "promote", expect=409))["error"]["message"]

    await act(user, candidate, "reject", reason="Too vague.")

    again = await drafts.offer(candidate, text=EDITED, ask=True)
    assert (again["status"], again["reason"], await waiting(user)) == ("rejected", "Too vague.", [])
    await act(user, candidate, "promote", expect=409)
    assert await library(user) == []


async def test_a_withdrawn_draft_leaves_no_text(user, drafts):
    candidate = await drafts.offer()
    assert (await drafts.withdraw(candidate))["draft"] == ""
    (closed,) = (await user.get("/v1/approvals", all="true"))["approvals"]
    assert (closed["status"], closed["proposal"]["text"], closed["proposal"]["notes"]) == ("withdrawn", "", [])
    await decide(user, candidate, "approve", expect=409)


async def test_rolling_back_a_new_skill_removes_it_and_the_candidate_stays_away(user, drafts):
    candidate = await drafts.offer()
    await act(user, candidate, "rollback", expect=409)
    await act(user, candidate, "promote")

    for _ in range(2):
        assert (await act(user, candidate, "rollback"))["status"] == "rolled_back"

    await drafts.offer(candidate, text=EDITED)
    await decide(user, candidate, "approve", expect=409)
    assert (await library(user), await waiting(user)) == ([], [])


async def test_a_new_version_keeps_the_files_and_rolls_back_in_order(user, drafts):
    def kiln(steps):
        return skill("Fire Kiln", "Fires the kiln.", steps, files={"cones.md": "Cone 6"})

    (old,) = await add_skills(user, kiln("Guess."))
    first = await drafts.offer(replaces=old["skill_id"])
    assert "-Guess." in (await waiting(user))[0]["intent"]["diff"]
    await add_skills(user, kiln("Guess again."))

    assert "has changed" in (await decide(user, first, "approve", expect=409))["error"]["message"]

    assert "-Guess again." in (await waiting(user))[0]["intent"]["diff"]
    assert (await act(user, first, "promote"))["skill_id"] == old["skill_id"]
    assert (await user.get(f"/v1/skills/{old['skill_id']}"))["content"]["files"] == ["cones.md"]
    second = await drafts.offer(replaces=old["skill_id"], text=EDITED)
    await act(user, second, "promote")
    assert "newer version" in (await act(user, first, "rollback", expect=409))["error"]["message"]
    for candidate, restored in (second, "Candle overnight, then climb slowly."), (first, "Guess again."):
        await act(user, candidate, "rollback")
        assert await body(user, old["skill_id"]) == restored


async def test_a_draft_never_overwrites_an_unrelated_skill_of_its_name(user, drafts):
    await add_skills(user, skill("fire-kiln", "Sacks the kiln's operator.", "Mine."))
    candidate = await drafts.offer()
    assert "renamed" in (await waiting(user))[0]["assessment"]["concerns"][0]
    await act(user, candidate, "promote", expect=409)

    await act(user, candidate, "promote", text=DRAFT.replace("fire-kiln", "fire-pots"))

    assert (await library(user), await body(user)) == (["fire-kiln", "fire-pots"], "Mine.")


@pytest.mark.parametrize("from_the_start", [True, False])
async def test_the_local_only_label_carries_over(user, drafts, from_the_start):
    candidate = await drafts.offer(local_only=from_the_start)
    await act(user, candidate, "promote")
    assert (await user.get("/v1/skills/fire-kiln"))["skill"]["local_only"] is from_the_start

    await drafts.offer(candidate, local_only=not from_the_start)

    assert (await user.get("/v1/skills/fire-kiln"))["skill"]["local_only"]


async def test_of_decisions_made_at_once_one_stands(user, drafts):
    candidate = await drafts.offer()

    async def send(verb):
        async with user.http.post(f"/v1/candidates/{candidate['candidate_id']}/{verb}", json={}) as reply:
            return reply.status

    statuses = await asyncio.gather(*map(send, ["promote", "promote", "promote", "reject"]))

    assert (statuses, await library(user)) in [([200, 200, 200, 409], ["fire-kiln"]), ([409, 409, 409, 200], [])]


async def test_an_approval_that_can_no_longer_be_carried_out_asks_again(stack, user, drafts):
    candidate = await drafts.offer()
    async with open_database(stack.wiring()[POSTGRES_URL], "approval") as pool:
        # As when the approval service is killed between the decision and its call to the skill service.
        await store.decide(pool, Caller(user.name), candidate["approval_id"], store.Choice("approved"))
    await add_skills(user, skill("fire-kiln", "Sacks the kiln's operator.", "Mine."))

    assert "Nothing was promoted" in (await decide(user, candidate, "approve", expect=409))["error"]["message"]

    await act(user, candidate, "promote", text=DRAFT.replace("fire-kiln", "fire-pots"))
    assert await library(user) == ["fire-kiln", "fire-pots"]


@pytest.mark.slow
async def test_the_commands_show_edit_promote_and_roll_back(stack, user, drafts):
    candidate = await drafts.offer(text=DRAFT + "\x1b[2J")

    def terret(*arguments, replacing=("", ""), **options):
        script = (
            f"import sys, pathlib; p = pathlib.Path(sys.argv[1]); p.write_text(p.read_text().replace(*{replacing!r}))"
        )
        env = {
            "TERRET_URL": stack.url,
            "TERRET_TOKEN": user.token,
            "VISUAL": shlex.join([sys.executable, "-c", script]),
        }
        return stack.terret(*arguments, env=env, **options)

    shown = terret("approvals", "show", candidate["approval_id"]).stdout
    assert all(text in shown for text in ("Candle overnight", "5 runs in 4 sessions", "It helps.", "\\x1b[2J"))
    refused = terret("skills", "promote", "--edit", "fire-kiln", replacing=("description", "about"), check=False)
    kept = Path(refused.stderr.split()[-1].removesuffix("."))
    assert (refused.returncode, "about: Fires" in kept.read_text()) == (1, True)
    kept.unlink()
    assert (
        "with edits"
        in terret("approvals", "approve", "--edit", candidate["approval_id"], replacing=("\x1b[2J", "")).stdout
    )
    assert await body(user) == "Candle overnight, then climb slowly."
    assert "Removed fire-kiln" in terret("skills", "rollback", "fire-kiln").stdout


async def test_the_chat_says_once_that_a_candidate_waits_and_asks_only_about_the_run(
    stack, user, drafts, provider, workspace
):
    candidate = await drafts.offer()
    provider.script(call("write_file", path="a", content="1"), "Written.")
    env = {"TERRET_URL": stack.url, "TERRET_TOKEN": user.token}
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    with Terminal(stack, workspace, "chat", "--workspace", workspace_id, env=env) as chat:
        chat.see(f"terret approvals show {candidate['approval_id']}")
        chat.say("Write it.")
        chat.question("Create a?")
        assert "more waiting" not in chat.screen
        chat.choose("Create a?", "y")
        chat.idle("Written.")
        chat.read(0.2)
        assert chat.text.count("waits for review") == 1
    assert [each["approval_id"] for each in await waiting(user)] == [candidate["approval_id"]]
