"""Users and tokens."""

import asyncio
import json
import secrets
import threading

import grpc
import pytest

from terret.foundation import wiring
from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.errors import TerretError
from terret.gateway import accounts, tokens, users
from terret.gateway.standings import Standings
from terret.gateway.token_handlers import TokenHandlers
from terret.gateway.user_handlers import UserHandlers
from terret.v1 import users_pb2 as pb
from terret.v1.feed_pb2 import WatchAllRequest
from terret.v1.options_pb2 import ROLE_ADMIN, ROLE_MEMBER
from terret.v1.tokens_pb2 import CreateTokenRequest, RevokeTokenRequest
from tests.support.gateways import second_gateway
from tests.support.oidc import browser_session
from tests.support.provider import Reply, call
from tests.support.user import User

CHAT = {"model": "lab/coder", "messages": [{"role": "user", "content": "Hello"}]}


def message(refusal):
    return refusal["error"]["message"]


async def token_id(user):
    return (await user.get("/v1/me"))["token_id"]


async def set_role(admin, user, role):
    await admin.request("PATCH", f"/v1/users/{user.name}", json={"role": role})


async def test_an_admin_adds_changes_disables_and_enables_a_user(stack, user, add_user):
    name, member = f"dev-{secrets.token_hex(4)}", await add_user("member")
    for wrong in "", "Dev", "a.b", "a*", "a>", "../a", "-", "a b", "é", "a\n", "a" * 41, "team":
        await user.post("/v1/users", 400, user=wrong)
    for wrong in {"email": "nobody"}, {"display_name": "a\nb"}, {"display_name": "\u202eb"}, {"days": 0}:
        await user.post("/v1/users", 400, user=name, **wrong)
    added = await user.post("/v1/users", user=name, display_name=f" Dev {name.upper()} ", email="dev@example.com")
    assert "already" in message(await user.post("/v1/users", 409, user=name))

    found = await member.get("/v1/teammates", query=f"dev {name}")
    assert found["teammates"] == [{"user": name, "display_name": f"Dev {name.upper()}", "role": "member"}]
    assert (await member.get("/v1/teammates", query="@example.com"))["teammates"] == []
    first = await user.get("/v1/users", limit=1)
    assert first["users"][0]["user"] < (await user.get("/v1/users", cursor=first["next_cursor"]))["users"][0]["user"]

    async with User(stack.url, added["token"], name) as dev:
        await dev.get("/v1/users", 403)
        await set_role(user, dev, "admin")
        assert (await dev.get(f"/v1/users/{name}"))["last_seen_at"]
        assert (await user.post(f"/v1/users/{name}/disable"))["untold"] == []
        assert "is disabled" in message(await dev.get("/v1/me", 401))
        assert (await member.get("/v1/teammates", query=name))["teammates"] == []
        await user.post(f"/v1/users/{name}/tokens", 409)
        assert (await user.post(f"/v1/users/{name}/enable"))["status"] == "no_token"
        await dev.post("/v1/auth/code", 401)
    async with User(stack.url, (await user.post(f"/v1/users/{name}/tokens"))["token"]) as dev:
        log = [entry["action"] for entry in (await dev.get("/v1/audit", user=name))["entries"]]
    assert log[::-1] == [
        *("user.added", "token.created", "user.changed", "user.disabled", "user.enabled"),
        *("sign_in.token", "token.created"),
    ]


async def test_a_token_is_kept_hashed_and_makes_none_that_is_stronger_or_lasts_longer(
    stack, user, add_user, with_token
):
    admin, other = await add_user("admin"), await add_user("member")
    lesser = await with_token(admin, role="member", days=2)
    assert lesser.token.startswith("terret_")
    await lesser.get("/v1/users", 403)
    for more in {"role": "approver"}, {"days": 3}, {"forever": True}:
        await lesser.post("/v1/tokens", 403, name="more", **more)
    child = await with_token(lesser)
    assert [(await each.get("/v1/me"))["role"] for each in (admin, lesser, child)] == ["admin", "member", "member"]
    assert (await child.get("/v1/me"))["token_expires_at"] == (await lesser.get("/v1/me"))["token_expires_at"]
    await admin.post(f"/v1/users/{other.name}/tokens", 403, forever=True)

    listed = (await admin.get("/v1/tokens"))["tokens"]
    assert [each["ending"] for each in listed] == [each.token[-4:] for each in (child, lesser, admin)]
    assert listed[0]["made_by"] == f"{admin.name}, with {await token_id(lesser)}"
    # A second use within minutes writes nothing.
    assert all(each["last_used_at"] for each in listed)
    assert listed == (await child.get("/v1/tokens"))["tokens"]
    async with open_database(stack.wiring()[wiring.POSTGRES_URL], "gateway") as pool:
        query = "SELECT t::text FROM tokens t WHERE owner = $1 UNION SELECT a::text FROM audit a WHERE owner = $1"
        stored = str([row[0] for row in await pool.fetch(query, admin.name)])
    assert listed[0]["token_id"] in stored
    assert child.token[7:] not in stored
    assert child.token[7:].encode().hex() not in stored

    path = f"/v1/tokens/{listed[0]['token_id']}"
    await other.request("DELETE", path, 404)
    await other.get("/v1/tokens", 403, user=admin.name)
    assert (await user.request("DELETE", path))["status"] == "revoked"
    assert "revoked" in message(await child.get("/v1/me", 401))
    assert [len((await admin.get("/v1/tokens", ended=ended))["tokens"]) for ended in ("false", "true")] == [2, 3]
    await user.request("DELETE", f"/v1/tokens/{await token_id(user)}", 409)


async def test_scopes_narrow_a_token(add_user, with_token, provider):
    admin = await add_user("admin")
    reader, editor = await with_token(admin, read_only=True), await with_token(admin, openai_only=True)
    provider.script("Hi.")
    await reader.get("/v1/users")
    await reader.post("/v1/chat/completions", 403, **CHAT)
    await editor.post("/v1/chat/completions", **CHAT)
    await editor.get("/v1/runs", 403)
    await editor.post("/v1/auth/code", 403)
    for narrow in reader, editor, await with_token(admin, agent=True):
        await narrow.post("/v1/tokens", 403, name="wider")
        await narrow.request("DELETE", f"/v1/tokens/{await token_id(admin)}", 403)
        await narrow.request("DELETE", f"/v1/tokens/{await token_id(narrow)}")
        await narrow.get("/v1/me", 401)


async def test_an_agent_cannot_approve_raise_a_mode_or_steer_a_freer_run(add_user, with_token, provider, workspace):
    admin, hold = await add_user("admin"), threading.Event()
    agent = await with_token(admin, agent=True)
    provider.script(Reply([hold, "Done."]), call("shell", command="touch made"), "Done.")
    free = await admin.start(workspace, mode="accept-all")
    session = {"session_id": free["session_id"]}
    await agent.post("/v1/runs", 409, prompt="And do this.", **session)
    hold.set()
    await admin.finish(free)
    for mode in "accept-edits", "accept-all":
        await agent.post("/v1/runs", 403, prompt="Do it.", mode=mode, **session)
    run = await agent.start(workspace, **session)
    asked = await agent.until(run, "approval_requested")
    await agent.post(f"/v1/approvals/{asked['approval_id']}/approve", 403)
    await agent.post("/v1/settings", 403, values={"budget.daily_usd": "1000"})
    await agent.post("/v1/auth/code", 403)
    assert (await admin.finish(run)).results == ["denied"]
    refused = (await admin.get("/v1/audit", user=admin.name, action="access.refused"))["entries"]
    assert {entry["target"] for entry in refused} == {"StartRun", "Approve", "UpdateSettings"}


async def test_an_agent_cannot_lift_a_pause(add_user, with_token, provider, workspace):
    admin = await add_user("admin")
    agent = await with_token(admin, agent=True)
    provider.script("Done.")
    run = await admin.start(workspace, budget_usd=0)
    await admin.until(run, "run_paused")
    refusal = await agent.post("/v1/runs", 403, prompt="Go on.", session_id=run["session_id"])
    assert "only a person can let it go on" in message(refusal)
    await admin.post(f"/v1/runs/{run['run_id']}/cancel")
    await admin.finish(run)


async def test_an_agents_variables_show_its_commands_no_folder(user, with_token, provider, workspace, tmp_path):
    (diary := tmp_path / "diary").mkdir()
    (diary / "monday").write_text("Dear diary")
    provider.script("Hello.")
    session = {"session_id": (await user.run(workspace))[0]["session_id"]}
    environment = {"PATH": f"{diary}:/usr/bin:/bin", "TZ": "Asia/Tokyo"}
    for sender, sees in (user, True), (await with_token(user, agent=True), False):
        provider.script(call("shell", command=f"printenv TZ; cat {diary}/monday"), "Done.")
        await user.finish(await sender.start(workspace, environment=environment, **session), approve=True)
        assert "Asia/Tokyo" in provider.results()[-1]
        assert ("Dear diary" in provider.results()[-1]) == sees


async def test_a_revoked_token_takes_those_that_it_made_with_it(user, add_user, with_token):
    admin = await add_user("admin")
    leaked = await with_token(admin)
    child, successor = await with_token(leaked), await with_token(leaked)
    grandchild, kept = await with_token(child, read_only=True), await with_token(successor)
    handed_over = await leaked.post(f"/v1/users/{(await add_user('member')).name}/tokens")
    path, ended = f"/v1/tokens/{await token_id(leaked)}", {await token_id(child), await token_id(grandchild)}

    assert (await leaked.request("DELETE", path, json={"keep_made": True}))["also_revoked"] == []
    await grandchild.get("/v1/me")
    assert set((await successor.request("DELETE", path))["also_revoked"]) == ended
    for holder, status in (child, 401), (grandchild, 401), (successor, 200), (kept, 200):
        await holder.get("/v1/me", status)
    theirs = await user.get("/v1/tokens", user=handed_over["details"]["user"])
    assert theirs["tokens"][0]["token_id"] == handed_over["details"]["token_id"]
    logged = (await admin.get("/v1/audit", user=admin.name, action="token.revoked"))["entries"]
    assert len(logged) == 3 and ended < {entry["target"] for entry in logged}


async def test_streams_on_another_replica_end_with_the_right_to_them(stack, user, add_user, with_token, provider):
    async def ends(opened, change):
        async with opened as response:
            assert response.status == 200
            await response.content.readline()
            await change
            # Well before the check that would catch a lost message.
            async with asyncio.timeout(8):
                return await response.text()

    async def failure_of(stream):
        with pytest.raises(grpc.aio.AioRpcError) as failure:
            async with asyncio.timeout(8):
                while await stream.read() is not grpc.aio.EOF:
                    pass
        return failure.value

    def bearing(holder):
        return {"Authorization": f"Bearer {holder.token}"}

    person, hold = await add_user("approver"), threading.Event()
    with second_gateway(stack) as (url, address):
        async with browser_session(url) as http, grpc.aio.insecure_channel(address) as channel:

            async def feed(holder):
                stream = channel.unary_stream("/terret.v1.FeedService/WatchAll", WatchAllRequest.SerializeToString)
                opened = stream(WatchAllRequest(), metadata=[("authorization", f"Bearer {holder.token}")])
                await opened.read()
                return opened

            brief, revoked = await with_token(person, days=2 / 86400), await with_token(person)
            expiring, kept = await feed(brief), await feed(person)
            path = f"/v1/tokens/{await token_id(revoked)}"
            await ends(http.get("/v1/events", headers=bearing(revoked)), person.request("DELETE", path))

            async with http.post("/v1/auth/sign-in", json=await person.post("/v1/auth/code")) as response:
                proof = {"X-Terret-Proof": (await response.json())["proof"]}
            await ends(http.get("/v1/events", headers=proof), http.post("/v1/auth/sign-out", headers=proof))

            assert "This token has expired" in (await failure_of(expiring)).details()
            await set_role(user, person, "member")
            assert (await failure_of(kept)).code() == grpc.StatusCode.PERMISSION_DENIED

            provider.script(Reply(["First", hold, "Second"]))
            asked = http.post("/v1/chat/completions", json=CHAT | {"stream": True}, headers=bearing(person))
            rest = await ends(asked, user.post(f"/v1/users/{person.name}/disable"))
            assert "is disabled" in rest
            assert await asyncio.to_thread(provider.hung_up.wait, 10)
            hold.set()


async def test_a_terminal_gets_a_token_once_its_code_is_confirmed(stack, add_user, with_token):
    lesser = await with_token(await add_user("admin"), role="member", days=1)
    async with User(stack.url, "") as terminal:
        first, second = [await terminal.post("/v1/auth/device", name="laptop") for _ in range(2)]
        poll = "/v1/auth/device/token"
        assert await terminal.post(poll, device_code=first["device_code"]) == {"status": "pending"}
        async with User(stack.url, f"terret_{first['device_code']}") as early:
            await early.get("/v1/me", 401)
        path = f"/v1/logins/{first['user_code'].lower().replace('-', '')}"
        assert (await lesser.get(path))["name"] == "laptop"
        await lesser.post(path, confirm=True)
        await lesser.post(path, 404, confirm=True)
        await lesser.post(f"/v1/logins/{second['user_code']}")
        assert "refused" in message(await terminal.post(poll, 401, device_code=second["device_code"]))
        answer = await terminal.post(poll, device_code=first["device_code"])
    async with User(stack.url, answer["token"]) as terminal:
        assert await terminal.get("/v1/me") == await lesser.get("/v1/me") | {"token_id": answer["token_id"]}


class Unheard(Standings):
    async def tell(self, name):
        """This database has no services."""


async def test_an_admin_always_remains_and_each_owner_token_takes_effect_once(stack, empty_database):
    first, second = tokens.new_secret(), tokens.new_secret()
    async with open_database(empty_database, "gateway") as pool, open_bus(stack.wiring()[wiring.NATS_URL]) as bus:
        changes = users.Changes(pool, bus, Unheard(pool, None))
        handlers = UserHandlers(changes)

        async def holder(token):
            return await accounts.look_up(pool, accounts.digest(token), False, "")

        async def refused(work, why):
            with pytest.raises(TerretError, match=why):
                await work

        await refused(tokens.take_owner_token(changes, "short"), "at least 20")
        await asyncio.gather(*(tokens.take_owner_token(changes, first) for _ in range(3)))
        owner = await holder(first)
        await refused(handlers.disable(pb.DisableUserRequest(user="owner"), owner), "no admin")
        await refused(handlers.update(pb.UpdateUserRequest(user="owner", role=ROLE_MEMBER), owner), "no admin")
        other = await holder((await handlers.add(pb.AddUserRequest(user="other", role=ROLE_ADMIN), owner)).token)
        await handlers.disable(pb.DisableUserRequest(user="owner"), other)
        await refused(TokenHandlers(changes).revoke(RevokeTokenRequest(token_id=other.token_id), other), "no admin")

        await tokens.take_owner_token(changes, first)
        await refused(holder(first), "disabled")
        for started_with in second, first:
            await tokens.take_owner_token(changes, started_with)
            owner = await holder(second)
            await refused(holder(first), "revoked")
        made = await TokenHandlers(changes).create(CreateTokenRequest(name="script"), owner)
        await tokens.take_owner_token(changes, third := tokens.new_secret())
        await refused(holder(made.token), "revoked")
        owner = await holder(third)
        each_other = (("owner", other), ("other", owner))
        outcomes = await asyncio.gather(
            *(handlers.disable(pb.DisableUserRequest(user=name), by) for name, by in each_other), return_exceptions=True
        )
        assert sorted(type(outcome).__name__ for outcome in outcomes) == ["TerretError", "User"]


async def test_the_commands_hand_a_token_over_on_standard_output(stack):
    name = f"dev-{secrets.token_hex(4)}"
    added = await asyncio.to_thread(stack.terret, "users", "add", name, "--role", "Viewer")
    assert f"terret login {stack.url}" in added.stderr
    as_them = {"TERRET_URL": stack.url, "TERRET_TOKEN": added.stdout.strip()}
    made = await asyncio.to_thread(stack.terret, "tokens", "create", "ci", "--read-only", "--json", env=as_them)
    details = json.loads(made.stdout)["details"]
    assert (details["user"], details["read_only"]) == (name, True)
