"""Research runs and the research tools, through the gateway."""

import asyncio
import base64
import json

import pytest

from tests.support.indexes import SEARCHES, serve_outside
from tests.support.judging import judge
from tests.support.offers import eventually
from tests.support.provider import call
from tests.support.stack import TERRET

PUMP = "The Varn pump moves 12 litres a minute."
MANUAL = f"# Varn pump\n\n{PUMP} It weighs 9 kg."
CITED = f'The pump moves 12 litres a minute [1: "{PUMP}"].'
PAPER = {"title": "Noise of cellar pumps", "abstract": "Cellar pumps reach 58 dB under load.", "doi": "10.1000/noise"}
OUTSIDE = {"search_papers", "search_web", "fetch_page"}


@pytest.fixture
async def member(add_user):
    return await add_user("member")


@pytest.fixture
async def person(add_user):
    """Someone who may work in a folder."""
    return await add_user("admin")


async def add_document(user, text=MANUAL, path="pump.md", **fields):
    file = {"path": path, "data": base64.b64encode(text.encode()).decode()}
    (added,) = (await user.post("/v1/research/files", files=[file], **fields))["files"]
    assert added["change"] == "added", added


async def research(user, prompt="How fast is the pump?", approve=False, **fields):
    run = await user.post("/v1/runs", prompt=prompt, **{"research": True} | fields)
    return run, await user.finish(run, approve)


def tools(request):
    return [tool["function"]["name"] for tool in request["tools"]]


async def reports(user):
    return (await user.get("/v1/research/reports"))["reports"]


async def test_a_whole_research_run_ends_in_a_report_that_goes_with_its_session(
    stack, member, provider, outside, with_token
):
    await add_document(member)
    outside.papers(PAPER | {"retracted": True})
    outside.answer(SEARCHES["arxiv"], status=429, Retry_After="50000")
    page = outside.page("/review", "A review. The pump ran for 300 hours without a fault.")
    answer = (
        f'# The Varn pump\n\n{CITED} Such pumps reach 58 dB [2: "reach 58 dB under load"]. '
        'It ran for 300 hours [3: "ran for 300 hours without a fault"].\n\n## References\n\n[1] Invented, A. (1999).'
    )
    provider.script(
        call("todo", items=[{"text": "Flow", "status": "in_progress"}]),
        call("search_library", query="pump flow"),
        [call("search_papers", query="pump noise"), call("write_file", path="a.txt", content="a")],
        call("fetch_page", url=page),
        call("read_source", number=1),
        'The pump moves 40 litres a minute [1: "moves 40 litres a minute"], and is silent [7].',
        answer,
        judge(),
    )
    run = await member.post("/v1/runs", prompt="How good is the Varn pump?", research=True)
    # The run is given up while the fetch waits for approval, and claimed again.
    events = await member.finish(run, approve=True)

    assert events.status == "completed", events[-1]
    assert (run["workspace_id"], (await member.get("/v1/workspaces"))["workspaces"]) == ("", [])
    assert set(tools(provider.requests[0])) == {"search_library", "read_source", "todo", "read_output", *OUTSIDE}
    assert events.one("approval_requested")["intent"]["host"] == outside.host
    assert [each["action"] for each in events.of("answer_checked")] == ["sent_back", "passed"]
    _, library, papers, write, fetched, read = provider.results(5)
    assert all('<source number="1"' in text and PUMP in text for text in (library, read))
    assert 'notice="RETRACTION"' in papers
    assert "Source unavailable, so what it has is unknown. arxiv" in papers
    assert "There is no tool named 'write_file'" in write
    assert '<source number="3"' in fetched

    report = await member.get(f"/v1/research/reports/{run['run_id']}")
    assert report["report_id"] == events.one("research_ended")["report_id"]
    assert "The pump moves 12 litres a minute [1]. Such pumps reach 58 dB [2]." in report["markdown"]
    assert "<https://doi.org/10.1000/noise> **Notice: retraction.**" in report["markdown"]
    assert "arxiv **unavailable**" in report["markdown"]
    assert "Invented" not in report["markdown"] + report["bibtex"]
    assert [each["quotes"] for each in report["references"]][1] == ["reach 58 dB under load"]
    assert all(f"{{{each['key']}," in report["bibtex"] for each in report["references"])
    assert PAPER["abstract"] in report["grounding"]["claims"][1]["citations"][0]["passage"]["text"]
    assert (await member.get("/v1/research/documents"))["total"] == 1

    # A fork has its sources' numbers from the log alone, and their texts outlive its origin. Its turns are research.
    fork = await member.post(f"/v1/sessions/{run['session_id']}/fork")
    (others := stack.home / "snapshots" / "wsp_another").mkdir(parents=True)
    (others / "latest").touch()
    await member.request("DELETE", f"/v1/sessions/{run['session_id']}")
    assert (others / "latest").exists()

    async def gone():
        return not await reports(member)

    await eventually(gone)
    provider.script('Pumps reach 58 dB [2: "reach 58 dB under load"].', judge())
    _, events = await research(member, "How loud?", session_id=fork["session_id"], research=False)
    assert events.status == "completed", events[-1]
    agent = await with_token(member, agent=True)
    assert [each["question"] for each in await reports(agent)] == ["How loud?"]

    provider.script("I could not find more.")
    await research(member, "And privately?", session_id=fork["session_id"], local_only=True)

    async def hidden():
        return not await reports(agent)

    await eventually(hidden)
    assert [each["local_only"] for each in await reports(member)] == [True]


@pytest.mark.parametrize("refusing", [False, True], ids=["nothing found", "source unavailable"])
async def test_with_no_sources_there_is_no_answer_and_an_outage_is_not_nothing(member, provider, outside, refusing):
    outside.papers()
    outside.web()
    for path in [*SEARCHES.values(), "/searxng/search"] * refusing:
        outside.answer(path, status=429, Retry_After="50000")
    provider.script(call("search_papers", query="pump"), *["Pumps move 40 litres [1].\n\n[1] Smith (2020)."] * 2)

    _, events = await research(member)

    error = events.one("run_finished")["error"]
    assert events.status == "failed"
    assert ("source unavailable" in error, "nothing found" in error) == (refusing, not refusing)
    assert events.one("research_ended")["outcome"] == ("source_unavailable" if refusing else "nothing_found")
    # What the model left untried was searched for it.
    assert sorted(each["tool"] for each in events.of("searched")) == ["search_library", "search_papers", "search_web"]
    assert len(outside.requests) == 5
    assert not await reports(member)


async def test_a_model_that_finds_no_answer_in_weak_hits_does_not_hide_an_outage(member, provider, outside):
    await add_document(member)
    outside.papers()
    outside.answer(SEARCHES["arxiv"], status=429, Retry_After="50000")
    searches = [call("search_library", query="pump noise"), call("search_papers", query="pump noise")]
    provider.script(searches, "I could not find how loud it is.")

    _, events = await research(member)

    error = events.one("run_finished")["error"]
    assert "unavailable" in error and "arxiv" in error and "Nothing was found" not in error
    assert events.one("research_ended")["outcome"] == "source_unavailable"


async def test_a_reader_of_the_session_gets_no_more_of_the_library_than_the_model_wrote(member, add_user, provider):
    await add_document(member, "# Ledger\n\nThe pump moves 12 litres a minute, and Ingrid stole it.", "theft.md")
    cited = 'It moves 12 litres a minute [1: "{} 12 litres a minute"]. The pump was taken [1].'
    steps = call("search_library", query="pump"), call("read_source", number=1)
    provider.script(*steps, cited.format("lifts"), judge(taken="contradicted"), cited.format("moves"), judge())
    run, events = await research(member)
    reader = await add_user("member")
    await member.post("/v1/shares", session_id=run["session_id"], users=[reader.name])

    shared = await reader.finish(run)

    assert shared.of("answer_checked")[1]["grounding"]["claims"][0]["citations"][0]["verified"]
    for word in "Ingrid", "theft.md", "Ledger":
        assert word in json.dumps(events) and word not in json.dumps(shared)


async def test_the_command_gets_a_report_from_a_model_without_tool_calls(stack, member, provider, tmp_path):
    await add_document(member)
    provider.script(json.dumps({"answer": "The Varn pump moves 12 litres a minute [1]."}), judge())
    token = member.http.headers["Authorization"].split()[1]
    command = await asyncio.create_subprocess_exec(
        *(TERRET, "research", "ask", "How fast is the pump?", "--model", "lab/plain", "--output", tmp_path / "pump.md"),
        env=stack.env | {"TERRET_URL": stack.url, "TERRET_TOKEN": token},
        stdin=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    _, progress = await command.communicate()

    assert command.returncode == 0, progress.decode()
    assert b"Search library How fast is the pump?" in progress
    assert PUMP in provider.requests[0]["messages"][-1]["content"]
    assert f"“{PUMP}”" in (tmp_path / "pump.md").read_text()
    assert "title = {{Varn pump}}" in (tmp_path / "pump.bib").read_text()


async def test_a_chat_has_the_tools_that_can_work_and_keeps_them(person, provider, workspace, outside):
    async def offered(**fields):
        provider.script("Hello.")
        events = await person.run(workspace, **fields)
        names = set(tools(provider.requests[0])) & {"search_library", "read_source", *OUTSIDE}
        return names, len(events.of("epoch_started")), events[0]["session_id"]

    outside.configure(internal_hosts=[])
    await add_document(person, "A private diary.", "diary.md", local_only=True)
    names, _, session_id = await offered()
    assert not names
    await add_document(person)
    outside.configure(web_search="off")
    expected = {"search_library", "read_source", "search_papers", "fetch_page"}
    assert await offered(session_id=session_id) == (expected, 1, session_id)
    outside.configure(internal_hosts=[])
    assert await offered(session_id=session_id) == (expected, 0, session_id)

    provider.script(call("search_library", query="pump diary"), call("read_source", number=1), CITED)
    assert (await person.run(workspace, session_id=session_id)).results == ["ok", "ok"]
    assert all(PUMP in text and "private diary" not in text for text in provider.results())


async def test_a_chat_asks_before_a_search_and_for_each_host(person, provider, workspace, outside):
    outside.papers(PAPER)
    async with serve_outside() as other:
        outside.configure(internal_hosts=[outside.host, other.host])
        elsewhere = other.page("/far", "The far page.")
        pages = outside.page("/one", "Page one."), outside.answer("/two", status=302, Location=elsewhere), elsewhere
        provider.script(call("search_papers", query="pump"), *(call("fetch_page", url=url) for url in pages), "Done.")
        run, asked = await person.start(workspace), []
        async for event in person.watch(run):
            if event["type"] == "approval_requested":
                asked.append(host := event["intent"]["host"])
                place = f"/v1/approvals/{event['approval_id']}"
                await (
                    person.post(f"{place}/approve", remember="session")
                    if host == outside.host
                    else person.post(f"{place}/deny")
                )

    assert asked == ["", outside.host, other.host]
    assert ([request.path for request in outside.requests], other.requests) == (["/one", "/two"], [])
    assert "Page one." in provider.results()[1]
    assert elsewhere in provider.results()[2]


async def test_a_team_rule_holds_in_research_and_an_agent_cannot_consent(team, member, provider, outside, with_token):
    outside.papers(PAPER)
    outside.web()
    await team.rule("deny", tool="search_papers")
    provider.script([call("search_papers", query="pump"), call("search_web", query="pump")], "None.", "None.")

    run = await (await with_token(member, agent=True)).post("/v1/runs", prompt="How loud?", research=True)
    events = await member.finish(run, approve=False)

    assert events.one("approval_requested")["intent"]["tool"] == "search_web"
    assert "not allowed to run: search_papers, search_web" in events.one("run_finished")["error"]
    assert not outside.requests


async def test_a_private_pattern_stays_in_and_opens_local_only_documents(member, provider, outside):
    outside.configure('[privacy]\npatterns = ["Project Heron"]\n')
    await add_document(member, local_only=True)
    provider.script(
        call("search_library", query="pump"),
        call("fetch_page", url=outside.page("/find", "A page.") + "?q=Project%20Heron"),
        call("search_papers", query="pump"),
        call("search_library", query="pump"),
        CITED,
        judge(),
    )

    run, events = await research(member, approve=True)

    before, fetched, searched, after = provider.results(4)
    assert (PUMP in before, PUMP in after) == (False, True)
    assert all("local-only, so nothing was sent" in text for text in (fetched, searched))
    assert not (outside.requests or events.of("approval_requested"))
    assert (await member.get(f"/v1/research/reports/{run['run_id']}"))["local_only"]
