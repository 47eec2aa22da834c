"""Tries every public RPC, over HTTP and gRPC, with no token, a token that is too weak, and another user's objects.

The requests come from the proto descriptors, so a new RPC is tried without a change here.
"""

import asyncio
import inspect
import json
import re
from contextlib import AsyncExitStack
from unittest.mock import MagicMock

import pytest

from terret.foundation.api import PUBLIC_RPCS
from terret.foundation.codec import enum_number
from terret.foundation.manifest import describe
from terret.gateway.http import build_app
from terret.v1.options_pb2 import EFFECT_DESTROYS, EFFECT_READS, Role
from tests.e2e.isolation.cases import NUMBERED, Kind, absent, cases, unmarked
from tests.e2e.isolation.wire import open_wire
from tests.e2e.isolation.world import MARK, WORD, build_world, clear_away, small_world
from tests.support.offers import eventually

# All that anyone may see of another user's private things, or do to them.
ALLOWED = {
    "admin": {"ListAudit", "ExportAudit", "GetServerUsage", "ListTokens", "RevokeToken"},
    "approver": set(),
    "member": set(),
}
# What an admin with whom things are shared may do to them: leave the share, and revoke anyone's token.
BY_A_READER = {"Unshare", "RevokeToken"}

# Where an example does not reach the owner's object as it stands. See `cases`.
ADJUSTED = {
    "ListApprovals": {"all": True},
    "GetAgentTree.task_id": {"run_id": None},
    "ListRuns": {"unfinished": None},
    "StartRun.skills": {"workspace_id": Kind("workspace")},
    "DropSkill.session_id": {"name": Kind("other_skill_name")},
    "SearchSkills": {"query": WORD},
    "SearchMemories": {"query": WORD},
    "ListDocuments": {"search": None},
    "RemoveOrigin.document_id": {"origin_id": Kind("spare_origin")},
    "ListMemories": {"kind": None},
    "TrustSkills": {"skills": [{"skill_id": Kind("workspace_skill"), "digest": "9f2c41d7"}]},
    "ResolveSkills.workspace_id": {"skills": Kind("workspace_skill_name")},
    "ImportSkillUses.workspace_id": {"uses": [{"request": "Land.", "skill": Kind("workspace_skill_name")}]},
    **{
        f"{verb}.workspace_id": {"skill": Kind("workspace_skill_name")}
        for verb in ("GetSkill", "ExportSkill", "ArchiveSkill", "UpdateSkill", "RemoveSkill", "ForgetSkillUses")
    },
    **{
        name: {"workspace_id": Kind("managed_workspace")}
        for name in ("UpdateWorkspace", "PushWorkspace", "GetWorkspacePatch")
    },
    "SubmitTask": {"after": Kind("task"), "workspace_id": Kind("workspace")},
    "SubmitTasks": {"tasks": [{"prompt": "Wait.", "after": Kind("task")}], "workspace_id": Kind("workspace")},
    "DecideApprovals.deny.approval_id": {"approve": None, "deny": [{"digest": "9f86d081884c"}]},
    "Share": {"users": None, "team": True},
    "Unshare": {"users": None, "all": True},
}
# They are for what is the team's or is shared, so a private object's id does nothing even for its owner.
FOR_SHARED = {"UpdateTeamSkill", "RemoveTeamSkill", "RemoveTeamRule", "RemoveSharedImport", "TakeSkill", "TakeMemory"}

# Routes that are written by hand, with the weakest role for each. None needs no token.
ROUTES = {
    "POST /v1/chat/completions": "member",
    "GET /v1/models": "viewer",
    "GET /v1/models/{name:path}": "viewer",
    **dict.fromkeys(("POST /mcp", "GET /mcp", "DELETE /mcp"), "viewer"),
    "GET /openapi.json": None,
    "GET /healthz": None,
}

SEARCHES = ("search", "query", "prompt")
ROLES = ("viewer", "member", "approver", "admin")


@pytest.fixture
async def wire(stack):
    async with open_wire(stack) as wire:
        yield wire


@pytest.fixture
async def add_admin(add_user):
    admins = []

    async def add():
        admins.append(await add_user("admin"))
        return admins[-1]

    yield add
    for admin in admins:
        await clear_away(admin)


async def gathered(work):
    """A few at a time."""
    room = asyncio.Semaphore(8)

    async def one(each):
        async with room:
            return await each

    return await asyncio.gather(*map(one, work))


async def let_in(wire, rpcs, token, status):
    """Those of `rpcs` that are not refused with this status."""
    tries = [(rpc, send) for rpc in rpcs for send in wire.both]
    answers = await gathered(send(rpc, {}, token) for rpc, send in tries)
    assert answers
    return [(rpc.name, got) for (rpc, _), got in zip(tries, answers, strict=True) if got.status != status]


@pytest.mark.parametrize("token", ["", "trt_wrong"])
async def test_every_rpc_needs_a_token(wire, token):
    assert await let_in(wire, PUBLIC_RPCS, token, 401) == []


@pytest.mark.parametrize("role", ROLES[:-1])
async def test_every_rpc_needs_its_role(wire, add_user, role):
    beyond = [rpc for rpc in PUBLIC_RPCS if rpc.action.role > enum_number(Role, role)]

    assert await let_in(wire, beyond, (await add_user(role)).token, 403) == []


@pytest.mark.parametrize(
    ("limit", "is_beyond"),
    [
        ({"agent": True}, lambda action: not action.agents),
        ({"read_only": True}, lambda action: action.effect != EFFECT_READS),
        ({"role": "member"}, lambda action: action.role > enum_number(Role, "member")),
    ],
    ids=["agent", "read_only", "role"],
)
async def test_a_limited_token_of_an_admin_keeps_to_its_limit(wire, add_user, with_token, limit, is_beyond):
    limited = await with_token(await add_user("admin"), **limit)

    assert await let_in(wire, [rpc for rpc in PUBLIC_RPCS if is_beyond(rpc.action)], limited.token, 403) == []


async def test_the_routes_that_are_written_by_hand_need_their_role(wire, add_user):
    app = build_app(*(MagicMock() for _ in inspect.signature(build_app).parameters))
    mounted = {
        f"{method} {route.path}" for route in app.routes for method in getattr(route, "methods", ()) if method != "HEAD"
    }
    assert mounted - {rpc.action.http for rpc in PUBLIC_RPCS} == set(ROUTES), "Give each its role in ROUTES."
    viewer = await add_user("viewer")

    for route, role in (ROUTES | {"POST /v1/auth/code": "viewer", "GET /v1/no-such-route": "viewer"}).items():
        method, path = re.sub("{.*}", "lab/coder", route).split()
        if role:
            assert [(await wire.route(method, path, token)).status for token in ("", "trt_wrong")] == [401, 401], route
            status = (await wire.route(method, path, viewer.token)).status
            assert status != 401 and (status == 403) == (role != "viewer"), route
    # The rest of /v1/auth/ is there for those who have no token yet, and takes a secret in its place.
    for path, field in ("sign-in", "code"), ("device/token", "device_code"):
        assert (await wire.route("POST", f"/v1/auth/{path}", viewer.token, json={field: "wrong"})).status == 401


def masked(answer, *ids):
    """Without the ids that were asked for, which an answer may repeat."""
    text = answer.text
    for each in ids:
        for kind, value in each.items():
            text = text if kind in NUMBERED else text.replace(value, "<id>")
    return answer._replace(text=text)


def lists(rpc):
    """Requests that name no object: an example without its ids, with each search and each grouping or filter."""
    action, named = describe(rpc), {case.tried[0] for case in cases(rpc, {})}
    arguments = {each["name"]: each for each in action["arguments"]}
    required = {name for name, each in arguments.items() if each["required"]}
    # Of those that change something, only one that sweeps could reach another's things.
    if named & required or rpc.action.effect not in (EFFECT_READS, EFFECT_DESTROYS) or rpc.path_fields:
        return
    bare = {name: value for name, value in action["examples"][0].items() if name in required}
    bare |= {name: WORD for name in SEARCHES if name in required}
    yield bare
    for name, argument in arguments.items():
        values = [WORD] if name in SEARCHES else [True] if argument["type"] == "boolean" else argument.get("values", [])
        yield from (bare | {name: value} for value in values if "repeated" not in argument)


async def test_another_users_objects_are_as_if_they_did_not_exist(stack, wire, add_user, add_admin, provider, tmp_path):
    owner, reader, strangers = await add_admin(), await add_admin(), {role: await add_user(role) for role in ALLOWED}
    theirs = await small_world(strangers["admin"], provider, tmp_path / "theirs")
    async with AsyncExitStack() as streams:
        feeds = [await streams.enter_async_context(each.http.get("/v1/events")) for each in strangers.values()]
        ids = await build_world(stack, owner, reader, provider, tmp_path / MARK)
        heard = b"".join(feed.content.read_nowait() for feed in feeds).decode()
    provider.always("Done.")
    none, private = absent(ids), [MARK, *(value for kind, value in ids.items() if kind not in {*NUMBERED, "user"})]
    every = [case for rpc in PUBLIC_RPCS for case in cases(rpc, ADJUSTED)]
    unfilled = {f"{case}: {kind}" for case in every for kind in case.named.values() if kind not in ids}
    assert not unfilled, "Make one of each in world.py, or say what the field names with `refers_to`."
    assert not [(rpc.name, unmarked(rpc)) for rpc in PUBLIC_RPCS if unmarked(rpc)], "Give each a `refers_to`."
    assert "snapshot" in heard and not [word for word in private if word in heard]
    faults = []

    def tell_of_leak(what, answer):
        if answer.status >= 500 or any(word in answer.text for word in private):
            faults.append(f"{what} gives {answer}")

    async def compare(case, role, send, others):
        """`others` are the caller's own objects, for the fields that are not being tried."""
        real, missing = [
            masked(await send(case.rpc, case.fields(each, each | others), strangers[role].token), each)
            for each in (ids, none)
        ]
        tell_of_leak(f"{case}, for the {role} over {send.__name__},", real)
        if real != missing:
            faults.append(f"{case} gives the {role} {real} over {send.__name__}, but for no object {missing}")

    async def sweep(rpc, fields, role, send):
        tell_of_leak(f"{rpc.name} {fields}, for the {role},", await send(rpc, fields, strangers[role].token))

    async def owners_view():
        # Reading adds to the audit log, and an archive holds the time.
        steady = [case for case in every if case.rpc.name not in ("ListAudit", "ExportAudit", "ArchiveSkill")]
        reads = [case for case in steady if case.rpc.action.effect == EFFECT_READS and case.tried != ("user",)]
        requests = [(case.rpc, case.fields(ids, ids)) for case in reads]
        requests += [(rpc, fields) for rpc, fields in sweeps if rpc.name in showing]
        answers = await gathered(wire.http(rpc, fields, owner.token) for rpc, fields in requests)
        return {f"{rpc.name} {json.dumps(fields)}": each for (rpc, fields), each in zip(requests, answers, strict=True)}

    sweeps = [(rpc, fields) for rpc in PUBLIC_RPCS for fields in lists(rpc)]
    showing = {
        rpc.name
        for rpc, fields in sweeps
        if rpc.action.effect == EFFECT_READS and MARK in (await wire.http(rpc, fields, owner.token)).text
    } - {"ListAudit", "ExportAudit"}
    assert showing >= {"ListRuns", "ListSessions", "ListApprovals", "ListRules", "SearchSkills", "WatchAll"}
    before = await owners_view()
    # Both transports lead to the same handlers, so each role takes one.
    ways = [("member", wire.http), ("approver", wire.grpc), ("admin", wire.http)]
    # First, since what they try next is in their own audit logs.
    await gathered(
        sweep(rpc, fields, *way) for way in ways for rpc, fields in sweeps if rpc.name not in ALLOWED[way[0]]
    )
    await gathered(compare(case, *way, {}) for way in ways for case in every if case.rpc.name not in ALLOWED[way[0]])
    for case in every:
        beside = {kind for path, kind in case.named.items() if path != case.tried}
        if beside & set(theirs) and case.named[case.tried] not in NUMBERED and case.rpc.name not in ALLOWED["admin"]:
            await compare(case, "admin", wire.http, theirs)
    # What is shared can be read, and copied, but not changed.
    assert MARK in json.dumps(await reader.get(f"/v1/sessions/{ids['session']}"))
    changes = [case for case in every if case.rpc.action.effect != EFFECT_READS and case.rpc.name not in BY_A_READER]
    await gathered(wire.http(case.rpc, case.fields(ids, ids), reader.token) for case in changes)
    faults += [
        f"{what} was {before[what]}, and is {now}" for what, now in (await owners_view()).items() if now != before[what]
    ]

    async def is_idle():
        runs = (await owner.get("/v1/runs", unfinished="true", session_id=ids["session"]))["runs"]
        return all(run["status"] == "waiting" for run in runs)

    # None of that would show anything, if a request failed before its object was looked up.
    for case in sorted(every, key=least_harm_first):
        missing, real = [
            masked(await wire.http(case.rpc, case.fields(each, ids), owner.token), ids, none) for each in (none, ids)
        ]
        if case.rpc.action.effect != EFFECT_READS and case.rpc.response.DESCRIPTOR.name == "Run":
            await eventually(is_idle)
        if real == missing and case.rpc.name not in FOR_SHARED:
            faults.append(f"{case} gives its owner {real} too. Mend its example, the world, or ADJUSTED.")
    assert not faults, "\n".join(fault[:1000] for fault in faults)


def least_harm_first(case):
    """So that each object is still there when it is asked for."""
    deletes = case.rpc.http[0] == "DELETE"
    holds = ["session", "workspace"]
    kind = case.named[case.tried]
    return case.rpc.action.effect, deletes, deletes and kind in holds and holds.index(kind) + 1, -len(case.named)
