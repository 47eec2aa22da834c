"""Private until shared, and then read-only, through the gateway."""

import asyncio
import base64
import io
import json
import threading
from contextlib import aclosing

import pytest
from PIL import Image

from terret.agent_runtime.sharing.guard import READS
from terret.agent_runtime.sharing.withholding import EVENT_FIELDS
from terret.foundation.api import PUBLIC_RPCS, RPC_FOR
from terret.v1.events_pb2 import Event
from terret.v1.options_pb2 import EFFECT_READS
from terret.v1.sharing_pb2 import ListSharedRequest, TakeSkillRequest
from tests.e2e.isolation.wire import open_wire
from tests.e2e.test_server_workspaces import make, remove
from tests.support.provider import Reply, call
from tests.support.skills import add_skills, skill


def picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (8, 8), colour).save(file, "png")
    return {"name": f"{colour}.png", "data": base64.b64encode(file.getvalue()).decode()}


def ids(event):
    return {"run_id": event["run_id"]}, {"session_id": event["session_id"]}


async def share(owner, *readers, **thing):
    return await owner.post("/v1/shares", users=[reader.name for reader in readers], **thing)


async def refusal(user, method, path, status, **body):
    return (await user.request(method, path, status, **({"json": body} if body else {})))["error"]["message"]


async def unknown_to(user, path, real_id):
    """The answer is word for word that for an id that never existed."""
    made_up = real_id[:-8] + "0" * 8
    said = await refusal(user, "GET", path.format(real_id), 404)
    return said.replace(real_id, made_up) == await refusal(user, "GET", path.format(made_up), 404)


@pytest.fixture
async def author(add_user):
    return await add_user("admin")


async def test_a_shared_session_is_read_and_never_changed(author, add_user, provider, workspace):
    viewer, member, stranger = [await add_user(role) for role in ("viewer", "member", "admin")]
    (workspace / "AGENTS.md").write_text("Never mention the walrus.")
    # Too many to list in a narrow window, so that the model can search them.
    others = [skill(f"other-{number}", "Something else. " * 60) for number in range(4)]
    await add_skills(author, skill("pricing", "Quote the narwhal rate.", "Charge a dugong."), *others)
    steps = call("search_skills", query="rate"), call("write_file", path="plan.txt", content="step one\n")
    provider.script(*steps, "Wrote the pelican plan.")
    events = await author.run(workspace, "Draft a plan", approve=True, skills=["pricing"], model="lab/narrow")
    run, session = ids(events[0])
    run_url, session_url = f"/v1/runs/{run['run_id']}", f"/v1/sessions/{session['session_id']}"
    assert await unknown_to(viewer, "/v1/sessions/{}", session["session_id"])

    shares = await share(author, viewer, member, **session)

    assert shares["readers"] == {"users": sorted([viewer.name, member.name]), "team": False}
    assert (await author.get("/v1/shares", **run))["inherited"] == shares["readers"]
    seen = await viewer.finish(run, approve=None)
    assert (seen.answer, seen.results) == ("Wrote the pelican plan.", ["ok", "ok"])
    assert [event["seq"] for event in seen] == [event["seq"] for event in events if "seq" in event]
    read = [await viewer.get(url) for url in (session_url, f"{session_url}/log", run_url, f"{run_url}/log")]
    assert [read[0]["shared_by"], read[2]["shared_by"]] == [author.name] * 2
    for private in "walrus", "narwhal", "dugong", str(workspace.parent):
        assert private in json.dumps(events) and private not in json.dumps([seen, read])
    await viewer.get(f"{run_url}/outputs/{seen.of('tool_called')[0]['call_id']}", 403)
    assert b"+step one" in base64.b64decode((await viewer.get(f"{run_url}/patch"))["data"])
    place = f"/v1/workspaces/{read[2]['workspace_id']}"
    assert [file["path"] for file in (await viewer.get(f"{place}/diff", **run))["files"]] == ["plan.txt"]
    assert await unknown_to(viewer, "/v1/workspaces/{}/file?path=AGENTS.md", read[2]["workspace_id"])
    assert await unknown_to(viewer, "/v1/workspaces/{}/diff", read[2]["workspace_id"])

    assert (await viewer.get("/v1/runs"))["runs"] == (await viewer.get("/v1/sessions"))["sessions"] == []
    (found,) = (await viewer.get("/v1/runs", shared="true", search="pelican"))["runs"]
    (listed,) = (await viewer.get("/v1/sessions", shared="true", search="draft"))["sessions"]
    assert (found["run_id"], found["shared_by"], listed["shared_by"]) == (run["run_id"], author.name, author.name)
    (entry,) = (await viewer.get("/v1/shared"))["shared"]
    assert (entry["title"], entry["owner"], entry["readers"]["users"]) == ("Draft a plan", author.name, [viewer.name])
    assert (await viewer.get("/v1/spend"))["runs"] == 0

    for method, path, body in [
        ("POST", "/v1/runs", {"prompt": "Go on", **session}),
        ("POST", f"{session_url}/fork", {}),
        ("POST", f"{run_url}/rating", {"rating": "bad"}),
        ("POST", f"{place}/undo", run),
        ("POST", "/v1/shares", {"team": True, **run}),
        ("POST", "/v1/rules", {"verdict": "allow", "tool": "shell", **session}),
        ("POST", "/v1/trials", {"text": "---\ndescription: Try.\n---\nTry.", "run_ids": [run["run_id"]]}),
        ("GET", f"{run_url}/sent", {}),
        ("DELETE", session_url, {}),
    ]:
        assert "read-only for you" in await refusal(member, method, path, 403, **body), path

    for path in "/v1/runs/{}", "/v1/runs/{}/events", "/v1/runs/{}/patch", "/v1/shares?run_id={}":
        assert await unknown_to(stranger, path, run["run_id"])
    assert (await stranger.get("/v1/runs", shared="true", search="pelican"))["runs"] == []
    assert (await stranger.get("/v1/runs", **session))["runs"] == (await stranger.get("/v1/shared"))["shared"] == []

    await author.request("DELETE", session_url)
    assert (await viewer.get("/v1/shared"))["shared"] == (await author.get("/v1/shared", by_me="true"))["shared"] == []


async def test_a_shared_run_tells_nothing_of_the_other_turns(author, add_user, provider, workspace):
    reader = await add_user("viewer")
    (workspace / "salaries.txt").write_text("the quokka earns most")
    provider.script(call("read_file", path="salaries.txt"), "The quokka does.", "They spoke of a quokka.", "Hello.")
    first = await author.run(workspace, "Who earns most, the quokka?", images=[picture("red")])
    _, session = ids(first[0])
    compaction = await author.finish(await author.post(f"/v1/sessions/{session['session_id']}/compact"))
    second = await author.run(workspace, "Say hello", images=[picture("blue")], **session)
    run, _ = ids(second[0])
    assert "quokka" in compaction.one("compacted")["summary"]

    await share(author, reader, **run)
    await share(author, reader, run_id=compaction[0]["run_id"])

    seen = [*await reader.finish(run), *await reader.finish(compaction[0])]
    assert "Hello." in json.dumps(seen) and "quokka" not in json.dumps(seen)
    assert (await reader.get(f"/v1/runs/{run['run_id']}"))["shared_alone"]
    assert await unknown_to(reader, "/v1/runs/{}", first[0]["run_id"])
    assert await unknown_to(reader, "/v1/sessions/{}/log", session["session_id"])
    await reader.get(f"/v1/runs/{run['run_id']}/sent", 403)
    earlier_output = f"/v1/runs/{run['run_id']}/outputs/{first.one('tool_called')['call_id']}"
    assert "quokka" in (await author.get(earlier_output))["text"]
    await reader.get(earlier_output, 404)
    red, blue = (events.one("run_started")["images"][0]["image_id"] for events in (first, second))
    assert (await reader.get(f"/v1/images/{blue}"))["media_type"] == "image/png"
    assert await unknown_to(reader, "/v1/images/{}", red)
    assert (await reader.get("/v1/runs", shared="true", search="quokka"))["runs"] == []
    page = await reader.get("/v1/shared", limit=1)
    rest = await reader.get("/v1/shared", cursor=page["next_cursor"])
    assert [each["id"] for each in page["shared"] + rest["shared"]] == [compaction[0]["run_id"], run["run_id"]]


async def test_a_reader_follows_live_until_the_share_is_taken_back(author, add_user, provider, workspace):
    reader, go_on = await add_user("viewer"), threading.Event()
    provider.script("First.", Reply(["So far", go_on, " and the rest."]))
    _, session = ids((await author.run(workspace))[0])
    await author.post("/v1/shares", team=True, **session)
    try:
        async with reader.http.get("/v1/events") as feed:
            run = await author.start(workspace, **session)
            await anext(line async for line in feed.content if b'"type":"changed"' in line)
        async with aclosing(reader.watch(run)) as events:
            assert await anext(event["text"] async for event in events if event["type"] == "text_delta") == "So far"
            await author.post("/v1/shares/remove", team=True, **session)
            # The run is still held, so only the share's end can end the stream.
            async with asyncio.timeout(30):
                assert [event async for event in events] == []
    finally:
        go_on.set()
        await author.post("/v1/shares/remove", all=True, **session)
    assert (await author.finish(run)).answer == "So far and the rest."
    assert await unknown_to(reader, "/v1/runs/{}/events", run["run_id"])


async def test_a_shared_workspace_shows_its_files_and_not_its_sessions(author, add_user, provider, workspace):
    reader = await add_user("member")
    for name in "README.md", ".env", "payroll.csv":
        (workspace / name).write_text(f"in {name}")
    provider.script("Done.")
    started = (await author.run(workspace)).one("run_started")
    place = {"workspace_id": started["workspace_id"]}
    url = f"/v1/workspaces/{place['workspace_id']}"
    await author.post("/v1/rules", verdict="deny", path="payroll*", **place)

    await share(author, reader, **place)

    shown = await reader.get(url)
    assert (shown["shared_by"], shown["path"], shown["sessions"]) == (author.name, "workspace", 0)
    assert (await reader.get(f"{url}/file", path="README.md"))["text"] == "in README.md"
    assert (await reader.get(f"{url}/checks"))["checks"] == []
    for name in ".env", "payroll.csv":
        assert "payroll*" not in await refusal(reader, "GET", f"{url}/file?path={name}", 403)
    assert "of your own" in await refusal(reader, "POST", "/v1/runs", 403, prompt="Work here", **place)
    await reader.get(f"{url}/operations", 403)
    assert (
        (await reader.get("/v1/sessions", **place))["sessions"] == (await reader.get("/v1/runs", **place))["runs"] == []
    )
    assert await unknown_to(reader, "/v1/runs/{}", started["run_id"])


async def test_a_reader_of_a_clone_learns_its_url_and_cannot_push(add_user, git_host):
    maker, reader = await add_user("member"), await add_user("member")
    clone = await make(maker, url=git_host.url("shop.git"))
    url = f"/v1/workspaces/{clone['workspace_id']}"

    await share(maker, reader, workspace_id=clone["workspace_id"])

    assert (await reader.get(url))["url"] == git_host.url("shop.git")
    assert (await reader.get(f"{url}/git"))["branch"] == "main"
    for method, path in ("POST", f"{url}/push"), ("POST", f"{url}/update"), ("DELETE", url):
        assert "read-only for you" in await refusal(reader, method, path, 403)
    await remove(maker, clone)
    assert (await reader.get("/v1/shared"))["shared"] == []


async def test_a_shared_skill_reaches_no_model_until_a_copy_is_taken(stack, author, add_user, provider, workspace):
    reader = await add_user("admin")

    def version(body):
        return skill("deploy", "Ship the ocelot service.", body, {"scripts/go.sh": "#!/bin/sh\n"})

    await add_skills(author, version("The password is hunter2."))
    (theirs,) = await add_skills(author, version("Run the canary first."))
    (mine,) = await add_skills(reader, skill("deploy", "My own way to ship."))
    url, take = f"/v1/skills/{theirs['skill_id']}", f"/v1/shared-skills/{theirs['skill_id']}/take"
    assert await unknown_to(reader, "/v1/skills/{}", theirs["skill_id"])

    await share(author, reader, skill_id=theirs["skill_id"])

    stranger = await add_user("admin")
    async with open_wire(stack) as wire:
        fields = {"skill_id": theirs["skill_id"], "digest": theirs["digest"]}
        assert [(await send(RPC_FOR[TakeSkillRequest], fields, stranger.token)).status for send in wire.both] == [
            404
        ] * 2
        assert theirs["skill_id"] in (await wire.grpc(RPC_FOR[ListSharedRequest], {}, reader.token)).text
    shown = await reader.get(url)
    assert (shown["skill"]["status"], shown["content"]["body"].strip()) == ("shared", "Run the canary first.")
    earlier = (await author.get(url))["versions"][1]["digest"]
    await reader.get(f"{url}/export", 409, version=earlier)
    assert "read-only for you" in await refusal(reader, "PATCH", url, 403, pinned=True)
    provider.script("One.", "Two.")
    await reader.run(workspace, "Ship the ocelot", skills=["deploy"])
    assert "ocelot service" not in json.dumps(provider.requests[0]) and "canary" not in json.dumps(provider.requests[0])

    await reader.post(take, 409, digest=earlier, replace=True)
    assert "--replace" in await refusal(reader, "POST", take, 409, digest=theirs["digest"])
    copy = await reader.post(take, digest=theirs["digest"], replace=True)
    assert (copy["skill_id"], copy["digest"]) == (mine["skill_id"], theirs["digest"])
    await add_skills(author, version("Skip the tests."))
    await reader.run(workspace, "Ship the ocelot", skills=["deploy"])
    assert "canary" in json.dumps(provider.requests[1]) and "Skip the tests" not in json.dumps(provider.requests[1])
    assert (await author.get(f"{url}/uses"))["uses"] == []

    await author.post("/v1/shares/remove", all=True, skill_id=theirs["skill_id"])
    await add_skills(author, version("Skip the tests."), local_only=True)
    assert await unknown_to(reader, "/v1/skills/{}", theirs["skill_id"])
    kept = await reader.get("/v1/skills/deploy")
    assert (kept["skill"]["local_only"], kept["content"]["files"]) == (True, ["scripts/go.sh"])


async def test_an_agent_sees_nothing_local_only(author, add_user, with_token, provider, workspace):
    reader = await add_user("member")
    await add_skills(author, skill("triage", "Sort patient records."), local_only=True)
    provider.script("Open.", "The tapir.")
    plain = await author.run(workspace, "An open task")
    local = await author.run(workspace, "A tapir's record", local_only=True, images=[picture("green")])
    run, session = ids(local[0])
    for events in plain, local:
        await share(author, reader, session_id=events[0]["session_id"])
    assert (await reader.get(f"/v1/runs/{run['run_id']}"))["local_only"]

    for user, lists in (author, {}), (reader, {"shared": "true"}):
        agent = await with_token(user, agent=True)
        assert (await agent.finish(plain[0])).answer == "Open."
        assert [each["prompt"] for each in (await agent.get("/v1/runs", **lists))["runs"]] == ["An open task"]
        assert [each["title"] for each in (await agent.get("/v1/sessions", **lists))["sessions"]] == ["An open task"]
        assert (await agent.get("/v1/runs", search="tapir", **lists))["runs"] == []
        assert (await agent.get("/v1/runs", **session))["runs"] == []
        for path in "/v1/runs/{}", "/v1/runs/{}/log", "/v1/runs/{}/events":
            assert await unknown_to(agent, path, run["run_id"])
        assert await unknown_to(agent, "/v1/sessions/{}/log", session["session_id"])
        assert await unknown_to(agent, "/v1/images/{}", local.one("run_started")["images"][0]["image_id"])
        await agent.post("/v1/runs", 404, prompt="Repeat it", **session)
        assert (await agent.get("/v1/spend"))["runs"] == (user is author)
        assert (await agent.post("/v1/skills/search", query="patient records", local_only=True))["skills"] == []
        said = await refusal(agent, "POST", "/v1/skill-names", 404, skills=["triage"], local_only=True)
        assert said.startswith("There is no skill triage.")


async def test_an_agents_stream_ends_before_what_makes_the_session_local_only(
    author, with_token, provider, workspace, config_file
):
    config_file.write_text(config_file.read_text() + '\n[privacy]\npatterns = ["MRN-[0-9]+"]\n')
    (workspace / "chart.txt").write_text("MRN-4471")
    agent, go_on = await with_token(author, agent=True), threading.Event()
    provider.script(Reply(["Looking.", go_on], [call("shell", command="cat chart.txt", read_only=True)]), "MRN-4471.")
    run, seen = await author.start(workspace, mode="accept-all"), []

    async for event in agent.watch(run):
        seen.append(event)
        go_on.set()

    assert (await author.finish(run)).of("made_local_only")
    assert seen and "4471" not in json.dumps(seen)
    await agent.get(f"/v1/runs/{run['run_id']}/events", 404)


async def test_bad_requests_say_what_is_wrong_and_change_nothing(author, add_user):
    reader = await add_user("viewer")
    (mine,) = await add_skills(author, skill("notes", "Write notes."))
    thing = {"skill_id": mine["skill_id"]}
    assert (await author.post("/v1/shares", users=[f" {reader.name.upper()} "], **thing))["readers"]["users"]

    for path, status, words, body in [
        ("/v1/shares", 400, "exactly one", {"team": True, "run_id": "run_1", **thing}),
        ("/v1/shares", 400, "Say whom", thing),
        ("/v1/shares", 400, "is you", {"users": [author.name], **thing}),
        ("/v1/shares", 400, "cannot be", {"users": ["-"], **thing}),
        ("/v1/shares", 404, "no user 'nobody'", {"users": ["nobody"], "team": True, **thing}),
        ("/v1/shares", 413, "at most 200", {"users": [f"u{number}" for number in range(201)], **thing}),
        ("/v1/shares", 404, "no session", {"team": True, "session_id": f"{mine['skill_id']}\0"}),
        ("/v1/shares/remove", 404, "no user 'nobody'", {"users": ["nobody", reader.name], **thing}),
    ]:
        assert words in await refusal(author, "POST", path, status, **body)

    assert (await author.get("/v1/shares", **thing))["readers"] == {"users": [reader.name], "team": False}
    await author.request("DELETE", "/v1/skills/notes")
    assert (await reader.get("/v1/shared"))["shared"] == []


def test_readers_have_only_rpcs_that_read_and_each_kind_of_event_is_decided_on():
    assert set().union(*READS.values()) <= {rpc.name for rpc in PUBLIC_RPCS if rpc.action.effect == EFFECT_READS}
    kinds = {field.name: field.message_type for field in Event.DESCRIPTOR.oneofs_by_name["body"].fields}
    assert set(kinds) - set(EVENT_FIELDS) == {"text_delta", "reasoning_delta", "tool_output"}, "see withholding.py"
    assert all(set(fields) <= set(kinds[kind].fields_by_name) for kind, fields in EVENT_FIELDS.items())
