"""The indexes, web search and pages, through the gateway, against a server that stands in for them all."""

import json
from contextlib import aclosing

import psutil
import pytest
from aiohttp import web

from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1.research_sources_pb2 import FetchPageRequest, FetchPageResponse
from tests.support.indexes import BODIES, SEARCHES, arxiv_feed, crossref_work, openalex_work, serve_outside
from tests.support.stack import RESEARCH_KEYS

SEARCH, LOOK_UP, WEB, ADD = (
    f"/v1/research/{each}" for each in ("papers/search", "papers/lookup", "web/search", "sources")
)
PUMP = {"title": "A quiet pump", "abstract": "The pump moves 12 litres a minute.", "doi": "10.1234/Pump"}
PREPRINT = {"title": "Quiet pumps, a draft", "abstract": "It moves water.", "arxiv_id": "2401.00001"}
VALVE = {"title": "A loud valve", "doi": "10.1234/valve"}


@pytest.fixture
async def member(add_user):
    return await add_user("member")


def states(result):
    return {each["index"]: each["state"] for each in result["statuses"]}


async def session_of(user, provider, workspace, **fields):
    provider.always("Hello.")
    run = await user.start(workspace, "Hello.", **fields)
    await user.finish(run)
    return run["session_id"]


async def test_one_paper_from_four_indexes_is_one_result_and_is_then_cached(member, outside):
    outside.papers(VALVE, PUMP | {"retracted": True}, on=["openalex", "crossref"])
    outside.papers(PUMP | {"arxiv_id": "2401.00001"}, on=["semanticscholar"])
    outside.papers(PREPRINT, on=["arxiv"])

    result = await member.post(SEARCH, query="quiet pump")

    pump, valve = result["found"]
    assert pump["indexes"] == sorted(SEARCHES) and pump["work"]["title"] == "A quiet pump"
    assert (pump["work"]["doi"], pump["work"]["arxiv_id"]) == ("10.1234/pump", "2401.00001")
    assert pump["work"]["notices"] == [{"kind": "retraction", "doi": "10.1234/pump.r", "index": "crossref"}]
    assert valve["notices_checked"] and not valve["work"]["notices"]
    assert await member.post(SEARCH, query="Quiet, pump!") == result and len(outside.requests) == 4


async def test_a_query_stays_text_and_each_key_goes_to_its_own_service(member, outside):
    outside.configure(contact_email="lab@example.org")
    outside.papers()

    result = await member.post(SEARCH, query='ti:"pump*" ANDNOT (Ventil OR Größe~2) &rows=9|x')

    asked = {index: outside.asked(path)[0] for index, path in SEARCHES.items()}
    words = "ti pump ventil größe 2 rows 9 x"
    assert asked["openalex"].query["search"] == asked["semanticscholar"].query["query"] == words
    assert asked["arxiv"].query["search_query"] == " AND ".join(f"all:{word}" for word in words.split())
    assert asked["crossref"].query.getall("rows") == ["10"]
    assert asked["crossref"].headers["User-Agent"].endswith("(mailto:lab@example.org)")
    sent = {
        index: [name for name, key in RESEARCH_KEYS.items() if key in f"{each.raw_path}{each.headers}"]
        for index, each in asked.items()
    }
    assert sent == {
        "openalex": ["OPENALEX_API_KEY"],
        "semanticscholar": ["SEMANTIC_SCHOLAR_API_KEY"],
        "crossref": [],
        "arxiv": [],
    }
    assert set(states(result).values()) == {"answered"} and not result["found"]


def test_only_the_research_service_is_given_the_keys(stack):
    state = json.loads((stack.home / "run/state.json").read_text())
    members = state["services"] + state["servers"]

    holders = {each["name"] for each in members if set(RESEARCH_KEYS) & set(psutil.Process(each["pid"]).environ())}

    assert holders == {"research"}


async def test_a_key_follows_no_redirect_and_is_in_no_error_or_log(stack, member, outside):
    key = RESEARCH_KEYS["OPENALEX_API_KEY"]
    outside.answer("/openalex/works/doi:10.1234/pump", status=301, Location=f"/openalex/works/W2?api_key={key}")
    outside.answer("/openalex/works/W2", openalex_work(PUMP))
    outside.answer(SEARCHES["openalex"], {"error": "Unauthorized", "message": f"No key {key} here."}, 401)
    async with serve_outside() as elsewhere:
        outside.configure(internal_hosts=[outside.host, elsewhere.host], indexes=["openalex", "semanticscholar"])
        outside.answer("/semanticscholar/graph/v1/paper/DOI:10.1234/pump", status=302, Location=elsewhere.url)

        looked_up = await member.post(LOOK_UP, papers=["https://doi.org/10.1234/PUMP"])
        refused = await member.post(SEARCH, query="pump", indexes=["openalex"])

    assert looked_up["found"][0]["work"]["abstract"] == PUMP["abstract"]
    assert not outside.asked("/openalex/works/W2")[0].query and not elsewhere.requests
    assert states(looked_up) == {"openalex": "answered", "crossref": "skipped", "semanticscholar": "unavailable"}
    assert (
        refused["statuses"][0]["problem"]
        == "OpenAlex refuses the key in OPENALEX_API_KEY (HTTP 401: No key [key] here)."
    )
    assert not [log for log in (stack.home / "logs").iterdir() if key in log.read_text()]


async def test_a_long_retry_after_is_neither_waited_out_nor_tried_again(member, outside):
    for path in SEARCHES.values():
        outside.answer(path, "Slow down.", 429, Retry_After="50000")

    results = [await member.post(SEARCH, query=query) for query in ("pump", "valve")]

    assert len(outside.requests) == 4
    for status in (status for result in results for status in result["statuses"]):
        assert status["state"] == "unavailable" and "too many requests" in status["problem"]


async def test_a_spent_budget_stops_searches_but_not_free_look_ups(member, outside):
    outside.configure(indexes=["openalex"])
    outside.answer(SEARCHES["openalex"], {"error": "Rate limit exceeded"}, 429, X_RateLimit_Remaining="0")
    outside.answer("/openalex/works/doi:10.1234/pump", openalex_work(PUMP))

    first, second = [(await member.post(SEARCH, query=query))["statuses"][0] for query in ("pump", "valve")]

    assert "no allowance left" in first["problem"] and "00:00:00 UTC" in second["problem"]
    assert len(outside.requests) == 1 and (await member.post(LOOK_UP, papers=[PUMP["doi"]]))["found"]


async def test_an_answer_that_is_not_one_never_reads_as_nothing_found(member, outside):
    for bodies in (
        ["<html>Sign in to the Wi-Fi</html>"] * 4,
        [{}, {"message": {}}, {"message": "Hm"}, arxiv_feed([], 7)],
    ):
        outside.configure()
        for path, body in zip(SEARCHES.values(), bodies, strict=True):
            outside.answer(path, body)
        assert set(states(await member.post(SEARCH, query="pump")).values()) == {"unavailable"}
    outside.configure()
    outside.answers.clear()
    assert set(states(await member.post(SEARCH, query="pump")).values()) == {"unavailable"}


async def test_a_passing_failure_is_tried_once_more(member, outside):
    replies = [web.Response(status=503), web.json_response(BODIES["openalex"]([PUMP]))]
    outside.answer(SEARCHES["openalex"], lambda _: replies.pop(0))

    assert (await member.post(SEARCH, query="pump", indexes=["openalex"]))["found"]


async def test_each_index_goes_on_from_its_own_place(member, outside):
    def openalex(request):
        first = request.query["cursor"] == "*"
        meta = {"count": 2, "next_cursor": "IlsxNi4=" if first else None}
        return web.json_response({"meta": meta, "results": [openalex_work(PUMP if first else VALVE)]})

    outside.answer(SEARCHES["openalex"], openalex)
    items = {"message": {"total-results": 2, "items": [crossref_work(PUMP)]}}
    outside.answer(SEARCHES["crossref"], items, X_Rate_Limit_Limit="50", X_Rate_Limit_Interval="1s")
    outside.papers(on=["semanticscholar", "arxiv"])

    first = await member.post(SEARCH, query="pump", limit=1)
    second = await member.post(SEARCH, query="pump", limit=1, cursor=first["next_cursor"])

    assert set(states(second)) == {"openalex", "crossref"} and not second["next_cursor"]
    assert [each.query["cursor"] for each in outside.asked("/openalex")] == ["*", "IlsxNi4="]
    assert [each.query["offset"] for each in outside.asked("/crossref")] == ["0", "1"]
    await member.post(SEARCH, expect=400, query="pump", cursor="nonsense")


async def test_a_result_from_an_index_that_knows_no_retractions_is_checked_with_one_that_does(member, outside):
    outside.papers(PUMP, on=["semanticscholar"])
    outside.papers(PUMP | {"retracted": True}, on=["openalex"])
    outside.papers(PREPRINT | {"comment": "This paper has been withdrawn by the author"}, on=["arxiv"])

    pump, preprint = (await member.post(SEARCH, query="pump", indexes=["semanticscholar", "arxiv"]))["found"]

    assert outside.asked("/openalex")[0].query["filter"] == "doi:10.1234/pump"
    assert [each["work"]["notices"][0]["kind"] for each in (pump, preprint)] == ["retraction", "withdrawal"]
    outside.configure(indexes=["semanticscholar"])
    assert not (await member.post(SEARCH, query="pump"))["found"][0]["notices_checked"]


async def test_web_search(member, outside):
    page = {"url": "https://example.org/pump", "title": "Pumps", "content": "It moves 12 litres."}
    outside.web(page, {"url": "javascript:alert(1)", "title": "Not a page"})
    (found,) = (await member.post(WEB, query="!!g :fr pump site:example.org"))["found"]
    assert found["work"]["abstract"] == page["content"]
    assert dict(outside.requests[0].query) == {"q": "g fr pump site:example.org", "format": "json", "pageno": "1"}

    outside.configure()
    outside.answer("/searxng/search", {"results": [], "unresponsive_engines": [["brave", "timeout"]]})
    assert states(await member.post(WEB, query="pump")) == {"web": "unavailable"}

    outside.configure(web_search="tavily")
    outside.answer("/tavily/search", {"results": [page]})
    assert (await member.post(WEB, query="pump", limit=3))["found"] == [found]
    assert json.loads(outside.requests[-1].body) == {"query": "pump", "max_results": 3}
    assert outside.requests[-1].headers["Authorization"] == f"Bearer {RESEARCH_KEYS['TAVILY_API_KEY']}"

    outside.configure(web_search="tavily")
    outside.answer("/tavily/search", {"detail": {"error": "Over the plan's limit."}}, 432)
    problems = [(await member.post(WEB, query=query))["statuses"][0]["problem"] for query in ("pump", "valve")]
    assert all("no allowance left (HTTP 432: Over the plan's limit)" in each for each in problems)
    assert len(outside.asked("/tavily")) == 2


@pytest.fixture
async def fetch(stack, monkeypatch):
    """As agent-runtime asks for a page."""
    for name, value in stack.wiring().items():
        monkeypatch.setenv(name, value)
    async with aclosing(Peers()) as peers:
        yield lambda user, **fields: peers.call(FetchPageRequest(**fields), FetchPageResponse, Caller(user.name))


async def test_what_a_session_is_given_is_stored_but_stays_out_of_the_library(
    user, outside, provider, workspace, fetch
):
    session_id = await session_of(user, provider, workspace)
    outside.papers(PUMP)
    outside.page("/manual", text := "The zorblax valve opens at dawn. " * 300 + "End.")
    url = outside.answer("/old", status=301, Location="/manual")

    (found,) = (await user.post(SEARCH, query="pump", session_id=session_id))["found"]
    page = await fetch(user, url=url, session_id=session_id)
    away = await fetch(
        user, url=outside.answer("/away", status=302, Location=(far := url.replace("127.0.0.1", "localhost")))
    )

    stored = [
        await user.get(f"/v1/research/texts/{each}") for each in (found["passage"]["text_id"], page.passage.text_id)
    ]
    assert [each["passage"]["text"] for each in stored] == [f"{PUMP['title']}\n\n{PUMP['abstract']}", text]
    assert (page.characters, page.passage.source_id) == (len(text), f"{outside.url}/manual")
    assert away == FetchPageResponse(redirected_to=far) and len(outside.asked("/old")) == 1
    assert "zorblax" not in json.dumps((await user.post("/v1/research/search", query="zorblax valve"))["hits"])


async def test_nothing_leaves_for_local_only_work(user, outside, provider, workspace, fetch):
    async def nothing_is_asked(word, **session):
        results = [
            await user.post(SEARCH, query=word, **session),
            await user.post(LOOK_UP, papers=[f"10.1234/{word}"], **session),
            await user.post("/v1/research/papers/references", paper=f"10.1234/{word}", **session),
            await user.post(WEB, query=word, **session),
        ]
        with pytest.raises(TerretError) as refusal:
            await fetch(user, url=f"{outside.url}/{word}", **session)
        assert refusal.value.kind is Kind.FORBIDDEN and not outside.requests
        assert {state for result in results for state in states(result).values()} == {"skipped"}

    await nothing_is_asked("pump", session_id=await session_of(user, provider, workspace, local_only=True))
    for privacy in 'patterns = ["falcon"]', "local_only = true":
        outside.configure(f"[privacy]\n{privacy}\n")
        await nothing_is_asked("falcon")
        await user.post(ADD, expect=403, source=f"{outside.url}/falcon")


async def test_a_paper_and_a_page_are_added_to_the_library(member, outside):
    outside.configure(indexes=["openalex"])
    outside.answer("/openalex/works/doi:10.1234/pump", openalex_work(PUMP))
    outside.answer("/openalex/works/doi:10.1234/down", status=500)
    html = "<title>Ventile</title><article><p>Die Größe des Ventils bestimmt den Durchfluss.</p></article>"
    url = outside.page("/valves", html.encode("latin-1"), "text/html; charset=iso-8859-1")

    added = [
        await member.post(ADD, source=source) for source in ("doi:10.1234/pump", url, "https://doi.org/10.1234/pump")
    ]

    assert [(each["kind"], each["known"]) for each in added] == [("paper", False), ("page", False), ("paper", True)]
    for query, source_id in ("litres", "10.1234/pump"), ("Größe", url):
        hit = (await member.post("/v1/research/search", query=query))["hits"][0]
        assert hit["source_id"] == source_id and query in hit["text"]
    picture = outside.page("/cat", b"\x89PNG", "image/png")
    for source, status in {
        "10.1234/none": 404,
        "10.1234/down": 502,
        picture: 400,
        f"{url}/gone": 404,
        "pump": 400,
    }.items():
        await member.post(ADD, expect=status, source=source)


async def test_an_index_outside_the_reach_is_not_asked(member, outside):
    outside.configure(internal_hosts=[])

    assert set(states(await member.post(SEARCH, query="pump")).values()) == {"skipped"} and not outside.requests
