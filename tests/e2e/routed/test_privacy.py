"""Local-only, from each of its causes to all that it reaches."""

import asyncio
import json
import threading

import nats
import pytest

from terret.foundation import wiring
from terret.v1.facts_pb2 import RUN_FACT_KIND_MADE_LOCAL_ONLY
from tests.e2e.routed.support import HARD, error, notices, sent
from tests.support.model_server import refusal
from tests.support.provider import Reply, call
from tests.support.skills import add_skills, skill

MARKER = "PRIVATE-7731"
PATTERNS = {"patterns": [r"PRIVATE-\d+", "^Geheim für"]}


@pytest.fixture
def site(site):
    site.set(privacy=PATTERNS)
    return site


def assert_moved(site, events, cause):
    assert cause in events.one("made_local_only")["reason"]
    assert "7731" not in json.dumps(events.one("made_local_only")["reason"])
    assert (site.route(events)[-1], events.status) == ("home", "completed")
    assert "7731" not in sent(site.top) + sent(site.spare)


async def test_a_marker_in_the_first_turn_keeps_follow_ups_summaries_resets_and_forks_local(user, site, workspace):
    site.home.always("Local.")
    run = await user.start(workspace, f"{HARD} {MARKER}")
    assert run["local_only"]
    assert_moved(site, await user.finish(run), "Your message")

    session = f"/v1/sessions/{run['session_id']}"
    later = [await user.run(workspace, "shorter please", session_id=run["session_id"])]
    later.append(await user.finish(await user.post(f"{session}/compact")))
    assert later[-1].one("compacted")["summary"] == "Local."
    site.set(privacy={})
    await user.post(f"{session}/rename", title="Harmless")
    await user.finish(await user.post(f"{session}/reset"))
    later.append(await user.run(workspace, HARD, session_id=run["session_id"], model="auto"))
    later.append(await user.run(workspace, HARD, session_id=(await user.post(f"{session}/fork"))["session_id"]))

    assert [site.route(events) for events in later] == [["home"]] * 4
    assert not any(events.of("made_local_only") for events in later)
    assert site.cloud_requests == []


@pytest.mark.parametrize("model", ["auto", "top"])
async def test_a_marker_in_a_tool_result_moves_the_turn_and_its_summary(user, site, workspace, model):
    (workspace / "notes.txt").write_text("a line of text\n" * 3000 + MARKER)
    site.change("home", context=8000)
    site.top.script(Reply("long " * 3000, calls=[call("list_files")]), call("read_file", path="notes.txt"))
    site.home.always("Local.")
    events = await user.run(workspace, HARD, model=site.model("top") if model == "top" else model)

    assert_moved(site, events, "A tool's result")
    assert events.one("compacted")["summary"] == "Local."
    assert len(site.cloud_requests) == 2
    assert f"local-only now. Going on with {site.model('home')}" in notices(events)


@pytest.mark.parametrize("part", ["description", "body"])
async def test_a_marker_in_a_skill_moves_the_turn(add_user, site, workspace, part):
    user = await add_user("admin")
    await add_skills(user, skill(**{"name": "ledger", "description": "Ledgers.", part: MARKER}))
    site.top.script(call("load_skill", name="ledger"))
    site.home.always("Local.")

    assert_moved(site, await user.run(workspace, HARD), "A skill" if part == "body" else "The system prompt")


async def test_with_a_failing_local_model_the_cloud_gets_no_request_of_any_kind(user, site, workspace):
    # These would have to be asked for their models.
    for name in "top", "spare":
        del site.providers[name]["models"]
        site.providers[name]["name"] += "-listing"
    site.set()
    site.home.always(refusal(400, "Broken"))
    for fields in {"local_only": True}, {"input": MARKER}:
        text = error(await user.run(workspace, HARD, **fields))
        assert "local-only" in text
        assert "Broken" in text
    named = await user.run(workspace, MARKER, model=f"{site.providers['top']['name']}/m")
    assert "local-only" in error(named)
    assert site.cloud_requests == []


async def test_with_no_local_model_a_turn_fails_where_it_becomes_private(user, site, workspace):
    del site.providers["home"]
    site.set()
    (workspace / "a").write_text(MARKER)
    site.top.script(call("read_file", path="a"))
    assert "local-only" in error(await user.run(workspace, HARD))
    assert len(site.cloud_requests) == 1


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("a.txt", f"{'x' * 100_000} {MARKER}", "An attached file"),
        ("a.txt", "\ufeffGeheim für dich\r\n", "An attached file"),
        ("AGENTS.md", MARKER, "An instruction file"),
        (".terret/rules.toml", '\ufeffLocal_Only = true\r\n\r\n[[deny]]\r\ncommand = "rm *"\r\n', "rules.toml"),
    ],
    ids=["attachment", "marked", "instructions", "rules"],
)
async def test_files_set_the_label_before_the_choice(user, site, workspace, path, content, cause):
    (workspace / ".terret").mkdir()
    (workspace / path).write_text(content)
    site.home.script(call("list_files"), "Local.")
    events = await user.run(workspace, f"{HARD} @a.txt")
    assert_moved(site, events, cause)
    assert (site.route(events), events.results, site.cloud_requests) == (["home"], ["ok"], [])


async def test_a_misplaced_local_only_in_the_rules_file_stops_the_run(user, site, workspace):
    (workspace / ".terret").mkdir()
    (workspace / ".terret/rules.toml").write_text('[[deny]]\ncommand = "rm *"\nlocal_only = true\n')
    assert "above the first rule" in error(await user.run(workspace, HARD))
    assert site.cloud_requests == []


async def test_the_server_and_its_workspaces(user, site, tmp_path):
    for name in "clients/acme/src", "clients/acme-public", MARKER:
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "clients/acme")
    site.set(privacy=PATTERNS | {"workspaces": [f"{tmp_path}/link/"]})
    site.home.always("Local.")
    for folder in "clients/acme", "clients/acme/src", "clients":
        assert_moved(site, await user.run(tmp_path / folder, HARD), "privacy.workspaces")
    assert_moved(site, await user.run(tmp_path / MARKER, HARD), "The system prompt")
    assert site.cloud_requests == []

    def answer(_):
        site.set(privacy={"local_only": True})
        return call("list_files")

    site.top.script(answer)
    events = await user.run(tmp_path / "clients/acme-public", HARD)
    assert_moved(site, events, "privacy.local_only")
    assert site.route(events) == ["top", "home"]


@pytest.mark.parametrize("way", ["steering", "answer", "denial", "edit"])
async def test_what_the_user_says_during_a_run(user, site, workspace, way):
    gate = threading.Event()
    write = call("write_file", path="a", content="A")
    steps = {"steering": Reply(["So", gate]), "answer": call("ask_user", question="Which?")}
    site.top.script(steps.get(way, write))
    site.home.script("Local.")
    run = await user.start(workspace, HARD)
    if way in steps:
        await user.until(run, "text_delta" if way == "steering" else "question_asked")
        await user.start(workspace, MARKER, session_id=run["session_id"])
        gate.set()
    else:
        request = f"/v1/approvals/{(await user.until(run, 'approval_requested'))['approval_id']}"
        if way == "denial":
            await user.post(f"{request}/deny", reason=MARKER)
        else:
            await user.post(f"{request}/approve", arguments=json.dumps({"path": "a", "content": "Geheim für 7731"}))
    assert_moved(site, await user.finish(run, approve=None), "Your")
    assert "7731" in sent(site.home)


async def test_the_models_own_words_and_the_part_of_a_result_that_was_cut(user, site, workspace):
    site.home.always("Local.")
    site.top.script(Reply(calls=[call("list_files")], reasoning="Geheim für dich"))
    assert_moved(site, await user.run(workspace, HARD), "The model's reply")

    (workspace / "a").write_text(f"{'x' * 100_000} {MARKER} {'x' * 100_000}")
    site.top.script(call("read_file", path="a"))
    events = await user.run(workspace, HARD)
    assert MARKER not in events.one("tool_finished")["output"]
    assert_moved(site, events, "A tool's result")


async def test_a_new_pattern_is_held_against_the_history_and_labels_every_row(user, site, facts, database, workspace):
    site.set(privacy={"patterns": ["SECRET-[0-9]+"]})
    (workspace / "a").write_text(f"{'x' * 100_000} {MARKER} {'x' * 100_000}")
    site.top.script(call("read_file", path="a"), call("write_file", path="b", content="B"), "Done.")
    first = (await user.run(workspace, HARD, approve=True))[0]
    session_id = first["session_id"]
    assert [fact.local_only for fact in await facts(session_id)] == [False]

    site.set(privacy=PATTERNS)
    site.home.script("Local.")
    assert_moved(site, await user.run(workspace, "go on", session_id=session_id), "from earlier")
    found = await facts(session_id)
    assert [fact.local_only for fact in found] == [True] * 3
    assert (found[1].kind, found[1].run_id) == (RUN_FACT_KIND_MADE_LOCAL_ONLY, first["run_id"])
    for table in "runs", "outputs", "operations", "approval.approvals":
        query = f"SELECT bool_and(local_only) FROM {table if '.' in table else f'agent_runtime.{table}'}"
        assert await database.fetchval(f"{query} WHERE session_id = $1", session_id), table
    query = "SELECT bool_and(local_only) FROM agent_runtime.run_events WHERE run_id = $1"
    assert await database.fetchval(query, first["run_id"])


async def test_the_event_that_sets_the_label_travels_under_it(stack, user, site, workspace):
    (workspace / "a").write_text(MARKER)
    gate = threading.Event()
    site.top.script(Reply([gate], calls=[call("read_file", path="a")]))
    site.home.script("Local.")
    bus = await nats.connect(stack.wiring()[wiring.NATS_URL])
    try:
        heard = await bus.subscribe("terret.run.event.>")
        await bus.flush()
        run = await user.start(workspace, HARD)
        watching = asyncio.create_task(user.finish(run))
        await user.until(run, "route_chosen")
        gate.set()
        while MARKER.encode() not in (message := await heard.next_msg(10)).data:
            assert ".open." in message.subject
        assert ".local." in message.subject
    finally:
        await bus.close()
    assert_moved(site, await watching, "A tool's result")


async def test_the_network_closes_to_approved_calls_and_background_commands(user, site, workspace):
    site.top.script(
        call("shell", command="sleep 300", background=True, network=True),
        call("shell", command="sleep 301", background=True),
        call("shell", command="touch sent", network=True),
    )
    site.home.script("Local.")
    run, seq = await user.start(workspace, HARD), 0
    for last in False, False, True:
        request = await user.until(run, "approval_requested", after=seq)
        seq = request["seq"]
        if last:
            await user.start(workspace, MARKER, session_id=run["session_id"])
            await user.until(run, "made_local_only")
        await user.post(f"/v1/approvals/{request['approval_id']}/approve")
    events = await user.finish(run, approve=None)

    assert_moved(site, events, "Your message")
    assert events.results == ["ok", "ok", "error"]
    assert not (workspace / "sent").exists()
    background = f"/v1/sessions/{run['session_id']}/background"
    assert [command["running"] for command in (await user.get(background))["commands"]] == [False, True]
    assert "were stopped: 1." in notices(events)
    assert "were stopped: 1." in sent(site.home)
    await user.post(f"{background}/stop")
