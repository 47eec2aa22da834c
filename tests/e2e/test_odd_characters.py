"""NUL, half of a surrogate pair and a terminal's escapes break neither Postgres, protobuf nor the terminal."""

import asyncio
import json
import os
import re
from contextlib import asynccontextmanager

import pytest

from tests.cli.terminal import Terminal
from tests.support.indexes import SEARCHES
from tests.support.offers import eventually
from tests.support.provider import Reply, call

ESCAPES = "a\x1b]0;title\x07\x1b[9Z\x9b9Zb"
WITH_NUL = f"{ESCAPES}\0c"
BROKEN = f"{WITH_NUL}\ud800"
STORED = f"{WITH_NUL}\ufffd"
OBEYED = re.compile(r"\x1b\]0;title|\x1b\[9Z|\x9b|\0")
FILE_NAME = os.fsdecode(ESCAPES.encode() + b"\xff")
PRINT = r"printf 'a\033]0;title\007\0\377' | tee $'new\033[9Z\377'"


def working():
    calls = [
        call("shell", command=PRINT),
        call("glob", pattern="*"),
        call("todo", items=[{"text": WITH_NUL, "status": "pending"}]),
    ]
    wrong = [call(BROKEN) | {"id": BROKEN}, call("read_file", path=WITH_NUL), call("read_file", path=BROKEN)]
    return Reply(BROKEN, calls + wrong, reasoning=BROKEN)


async def test_a_run_keeps_them_and_its_session_goes_on(user, provider, workspace):
    (agents := workspace / ".claude/agents").mkdir(parents=True)
    (agents / f"{FILE_NAME}.md").write_bytes(b"---\nname: odd\ndescription: caf\xe9\n---\n")
    (agents / f"empty{FILE_NAME}.md").touch()
    provider.script(working(), BROKEN, "Still here.")

    run = await user.start(workspace, WITH_NUL, input=WITH_NUL, mode="accept-all")
    events = await user.finish(run)
    later = await user.run(workspace, session_id=run["session_id"])

    assert (events.status, events.answer, later.answer) == ("completed", STORED, "Still here.")
    assert sorted(events.results) == ["error"] * 3 + ["ok"] * 3
    assert "a\x1b]0;title\x07\u2400\ufffd" in provider.results()[0] and "new\x1b[9Z" in provider.results()[1]
    assert any(
        WITH_NUL in message["content"] for message in provider.requests[-1]["messages"] if message["role"] == "user"
    )
    listed = await user.get("/v1/agents", workspace_id=run["workspace_id"])
    assert f".claude/agents/{ESCAPES}\ufffd.md" in [agent["source"] for agent in listed["agents"]]
    assert len(listed["problems"]) == 1


async def test_the_openai_route_passes_them_on(user, provider):
    provider.script(Reply(BROKEN, [call("f", v=BROKEN)]))
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]

    async def ask(text, expect):
        messages = [{"role": "user", "content": text}]
        return await user.post("/v1/chat/completions", expect, model="lab/coder", tools=tools, messages=messages)

    message = (await ask(WITH_NUL, 200))["choices"][0]["message"]

    assert provider.requests[0]["messages"][-1]["content"] == WITH_NUL
    assert message["content"] == STORED
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == {"v": BROKEN}
    assert "surrogate" in (await ask(BROKEN, 400))["error"]["message"]


def plain(value):
    return not re.search(r"\\u00(00|1b|07|9b)", json.dumps(value))


async def test_searches_keep_a_result_that_has_them(user, provider, outside):
    paper = {"title": f"Pumps {BROKEN}", "abstract": f"Quiet {BROKEN} ones", "doi": "10.1234/pump"}
    hidden = {"title": "Valves", "doi": "10.1234/valve%00%1b"}
    outside.papers(paper, hidden, on=SEARCHES.keys() - {"arxiv"})
    outside.answer(SEARCHES["arxiv"], BROKEN.encode(errors="surrogatepass"), 400)
    results = [{"url": f"{outside.url}/{end}", "title": paper["title"], "content": BROKEN} for end in ("a", "\x9b")]
    outside.web(*results)
    provider.script([call("search_papers", query="pump"), call("search_web", query="pump")], "Done.")

    found = await user.post("/v1/research/papers/search", query="pump")
    added = [await user.post("/v1/research/papers/lookup", papers=["Valves"])]
    events = await user.finish(await user.post("/v1/runs", prompt="Pumps?", research=True))

    assert [each["index"] for each in found["statuses"] if each["state"] != "answered"] == ["arxiv"]
    assert events.results == ["ok", "ok"] and all("Pumps a" in result for result in provider.results()[:2])
    assert plain([found, added, provider.results()])


@asynccontextmanager
async def raw_site(outside, answers):
    """No HTTP library would send such headers. Each answer is a status with its headers, and a body."""

    async def answer(reader, writer):
        head, body = answers[int((await reader.readuntil(b"\r\n\r\n")).split()[1][1:2])]
        writer.write(b"HTTP/1.1 %b\r\nContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        outside.configure(internal_hosts=[host := f"127.0.0.1:{server.sockets[0].getsockname()[1]}"])
        yield [f"http://{host}/{number}" for number in range(len(answers))]


ENTITIES = b"a&#27;]0;title&#7;&#0;&#xD800;&#x9b;b"
TYPED = b"200 OK\r\nContent-Type: "


async def test_a_page_that_has_them_is_read_or_refused_with_the_cause(user, provider, outside):
    page = b'<title>%b</title><meta name="citation_doi" content="https://doi.org/10.1234/a%%00">' % ENTITIES
    page += b"<p>Pumps a<sup>%b</sup>%b" % (ENTITIES, ESCAPES.encode())
    pages = [
        (TYPED + b"text/html", page, "Pumps a"),
        (TYPED + b"text/html; charset=\xff", page, "Pumps a"),
        (TYPED + b"text/plain; charset=\xff", b"Pumps " + ESCAPES.encode(), "Pumps a"),
        (b"302 Found\r\nLocation: /2\xff", b"", "Pumps a"),
        (TYPED + b"text/plain", WITH_NUL.encode(), "NUL"),
        (TYPED + b"text/plain", b"\xed\xa0\x80", "not UTF-8"),
        (TYPED + b"image/\xff\xc2\x9b", b"a", "Terret reads HTML"),
    ]
    async with raw_site(outside, [each[:2] for each in pages]) as urls:
        provider.script([call("fetch_page", url=url) for url in urls], *["Done."] * 4)
        events = await user.finish(await user.post("/v1/runs", prompt="Pumps?", research=True), approve=True)
        added = await user.post("/v1/research/sources", source=urls[0])
        await user.request("DELETE", f"/v1/research/documents/{added['document_id']}")

    assert sorted(events.results) == ["error"] * 3 + ["ok"] * 4
    told = provider.results()[: len(pages)]
    assert [(each[0], result) for each, result in zip(pages, told, strict=True) if each[2] not in result] == []
    assert plain([told, added])


async def test_a_feed_that_has_them_is_read(add_user, outside):
    member = await add_user("member")
    item = b"<title>Pumps %b</title><link>http://a.test/%b</link><guid>%b</guid><author>%b</author>"
    item += b"<description>&lt;p&gt;&amp;#27;&amp;#0;&amp;#xD800; %b</description>"
    feed = b'<rss version="2.0"><channel><title>%b</title><item>' + item + b"</item></channel></rss>"
    odd = [ENTITIES, WITH_NUL.encode() + b"\xed\xa0\x80"]
    doi = b"Pumps</title><dc:identifier>https://doi.org/10.1234/a%00</dc:identifier><title>"
    bodies = [*(feed % ((each,) * 6) for each in odd), feed % (b"News", doi + b"Pumps", *[b"a"] * 4)]
    head = TYPED + b"text/xml; charset=\xff\r\nETag: \xff"

    async def polled():
        feeds = (await member.get("/v1/research/feeds"))["feeds"]
        return all(each["state"] != "polling" for each in feeds) and feeds

    async with raw_site(outside, [(head, body) for body in bodies]) as urls:
        for url in urls:
            await member.post("/v1/research/feeds", url=url)
        feeds = await eventually(polled)
    items = (await member.get("/v1/research/feed-items"))["items"]
    for each in feeds:
        await member.request("DELETE", f"/v1/research/feeds/{each['feed_id']}")

    assert [each["problem"] for each in feeds] == [""] * 3
    assert [each["work"]["title"][:5] for each in items] == ["Pumps"] * 3 and plain([feeds, items])


@pytest.mark.slow
async def test_no_command_lets_them_reach_the_terminal(stack, user, provider, workspace):
    provider.script(working(), f"{BROKEN}\n\n&#27;[9Z Finished.")
    with Terminal(stack, workspace, "chat", "--mode", "accept-all", ESCAPES) as chat:
        chat.idle("Finished.")
        chat.say("/diff")
        chat.see("Changed by this session")
    assert not OBEYED.search(chat.raw.decode(errors="replace"))

    run = (await user.get("/v1/runs", limit=1))["runs"][0]
    provider.script(working(), BROKEN)
    for line in (
        ["runs", "list"],
        ["runs", "list", "--json"],
        *(["runs", verb, run["run_id"]] for verb in ("show", "follow", "sent", "files", "patch")),
        ["sessions", "show", run["session_id"]],
        ["run", ESCAPES, "--mode", "accept-all"],
        ["runs", "list", f"--{ESCAPES}"],
        ["status", ESCAPES],
        ["call", "ListRuns", f"--{ESCAPES}"],
    ):
        with Terminal(stack, workspace, *line) as terminal:
            assert terminal.exit_status() == (2 if ESCAPES in line[-1] else 0), terminal.text
        assert not OBEYED.search(terminal.raw.decode(errors="replace")), line
