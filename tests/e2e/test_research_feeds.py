"""Feeds are followed through the gateway, from a server that the test starts."""

from datetime import datetime, timedelta
from pathlib import Path
from xml.etree import ElementTree

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from tests.support.offers import eventually

RECORDED = Path(__file__).parents[3] / "shared/data/research/api"
FEEDS, ITEMS = "/v1/research/feeds", "/v1/research/feed-items"
CORAL = "<title>Coral reefs bleach as oceans warm</title><description>Heat kills the algae in corals.</description>"
CAKE = "<title>A lemon cake</title><description>Whisk the eggs with sugar, and bake.</description>"
TRAIN = "<description>The night train to Vienna has new sleeping cars.</description>"


def rss(*items):
    inner = "".join(f"<item>{item}</item>" for item in items)
    return f'<rss version="2.0"><channel><title>News</title><link>https://news.test/</link>{inner}</channel></rss>'


class Site:
    def __init__(self):
        # By path: a body, or a whole response.
        self.pages = {}
        self.requests = []

    async def answer(self, request):
        self.requests.append(request)
        page = self.pages[request.path]
        if isinstance(page, dict):
            return web.Response(**page)
        tag = f'"{hash(page)}"'
        if request.headers.get("If-None-Match") == tag:
            return web.Response(status=304)
        headers = {"ETag": tag, "Last-Modified": "Mon, 11 Oct 2021 16:02:29 GMT", "Content-Type": "text/xml"}
        return web.Response(body=page if isinstance(page, bytes) else page.encode(), headers=headers)


@pytest.fixture
async def site(config_file):
    site = Site()
    async with RawTestServer(site.answer) as server:
        site.url = f"http://127.0.0.1:{server.port}"
        research = f'[research]\ninternal_hosts = ["127.0.0.1:{server.port}"]\narxiv_url = "{site.url}"\n'
        config_file.write_text(config_file.read_text() + research)
        yield site


@pytest.fixture
async def pool(stack):
    async with open_database(stack.wiring()[POSTGRES_URL], "research") as pool:
        yield pool


@pytest.fixture
async def member(add_user, pool):
    member = await add_user("member")
    yield member
    await pool.execute("DELETE FROM feeds WHERE owner = $1", member.name)


async def settled(user):
    async def look():
        feeds = (await user.get(FEEDS))["feeds"]
        return all(feed["state"] != "polling" for feed in feeds) and feeds

    return await eventually(look)


async def follow(user, site, path, page, **terms):
    site.pages[path] = page
    await user.post(FEEDS, url=site.url + path, **terms)
    return (await settled(user))[-1]


async def poll(user):
    await user.post(f"{FEEDS}/poll")
    return await settled(user)


async def set_topics(user, *topics, **terms):
    await user.request("PUT", "/v1/research/topics", json={"topics": topics, **terms})


async def titles(user):
    return sorted(each["work"]["title"] for each in (await user.get("/v1/research/documents"))["documents"])


async def test_items_near_a_topic_join_the_library_and_the_rest_can_be_kept(member, site):
    await set_topics(member, "ocean warming")
    feed = await follow(member, site, "/news", rss(CAKE, CORAL, TRAIN))

    assert (feed["title"], feed["state"], feed["items"], feed["kept"]) == ("News", "ok", 3, 1)
    page = await member.get(ITEMS, limit=1)
    (coral,), rest = page["items"], (await member.get(ITEMS, cursor=page["next_cursor"]))["items"]
    assert (coral["state"], coral["topic"]) == ("kept", "ocean warming")
    assert [(each["state"], each["score"] < 0.3 <= coral["score"]) for each in rest] == [("passed_over", True)] * 2
    (hit,) = (await member.post("/v1/research/search", query="algae", limit=5))["hits"]
    assert (hit["kind"], hit["document_id"]) == ("feed_item", coral["document_id"])

    await member.request("DELETE", f"/v1/research/documents/{coral['document_id']}")
    await set_topics(member, "ocean warming", "night trains")
    await settled(member)
    assert await titles(member) == [""]
    await set_topics(member)
    await settled(member)
    (cake,) = (await member.get(ITEMS, state="passed_over"))["items"]
    assert (await member.post(f"{ITEMS}/{cake['item_id']}/keep"))["state"] == "kept"
    await member.request("DELETE", f"{FEEDS}/{feed['feed_id']}")
    assert await titles(member) == ["", "A lemon cake"] and (await member.get(ITEMS))["total"] == 0


async def test_without_topics_all_is_kept_and_each_item_is_seen_once(member, site):
    same_link = "<link>https://news.test/today</link>"
    assert (await follow(member, site, "/news", rss(CORAL + same_link, TRAIN)))["kept"] == 2

    (unchanged,) = await poll(member)
    assert {"If-None-Match", "If-Modified-Since"} <= set(site.requests[-1].headers)
    assert (unchanged["state"], unchanged["new_items"]) == ("ok", 0)

    site.pages["/news"] = rss(CAKE + same_link, TRAIN, CORAL + same_link, TRAIN)
    (feed,) = await poll(member)
    assert (feed["new_items"], feed["items"], len(await titles(member))) == (1, 3, 3)


async def test_a_broken_feed_says_why_backs_off_and_stops_no_other(member, site):
    pages = {
        "/down": {"status": 500},
        "/busy": {"status": 429, "headers": {"Retry-After": "36000"}},
        "/page": "<html><body>Welcome</body></html>",
        "/cut": rss(CORAL, CAKE)[:-50],
        # feedparser would open a file of this name.
        "/name": __file__,
        "/good": rss(CORAL),
    }
    for path, page in pages.items():
        await follow(member, site, path, page)

    *broken, good = feeds = await poll(member)

    reasons = "status 500", "status 429", "not an RSS or Atom feed", "cut off", "not an RSS or Atom feed"
    for feed, reason in zip(broken, reasons, strict=True):
        assert (feed["state"], feed["items"]) == ("broken", 0) and reason in feed["problem"]
    waits = [datetime.fromisoformat(feed["next_poll_at"]) - datetime.fromisoformat(feed["polled_at"]) for feed in feeds]
    assert [wait // timedelta(hours=1) for wait in waits] == [2, 10, 2, 2, 2, 1] and good["kept"] == 1
    site.pages["/down"] = rss(CAKE)
    mended = (await poll(member))[0]
    assert (mended["state"], mended["problem"], mended["kept"]) == ("ok", "", 1)


async def test_a_due_feed_is_polled_unless_its_owner_is_disabled_or_all_is_local(
    user, member, add_user, site, pool, config_file
):
    leaver = await add_user("member")
    await follow(leaver, site, "/theirs", rss())
    await follow(member, site, "/mine", rss())
    await user.post(f"/v1/users/{leaver.name}/disable")
    await eventually(lambda: pool.fetchval("SELECT true FROM paused_owners WHERE owner = $1", leaver.name))
    site.requests.clear()

    await pool.execute("UPDATE feeds SET next_poll_at = now() WHERE owner = ANY ($1)", [leaver.name, member.name])
    # Any request has the service look for what is due.
    await user.post(f"{FEEDS}/poll")
    await settled(member)
    assert [request.path for request in site.requests] == ["/mine"]

    config_file.write_text(config_file.read_text() + "[privacy]\nlocal_only = true\n")
    (feed,) = await poll(member)
    await member.post(FEEDS, 403, url=f"{site.url}/theirs")
    assert feed["state"] == "paused" and "privacy.local_only" in feed["problem"] and len(site.requests) == 1
    await pool.execute("DELETE FROM feeds WHERE owner = $1", leaver.name)


async def test_a_feed_on_a_host_that_is_not_allowed_is_never_asked(member, site):
    other = Site()
    async with RawTestServer(other.answer) as server:
        address = f"http://127.0.0.1:{server.port}/feed"
        await member.post(FEEDS, 403, url=address)
        feed = await follow(member, site, "/moved", {"status": 302, "headers": {"Location": address}})

    assert (feed["state"], other.requests) == ("broken", []) and "research.internal_hosts" in feed["problem"]


async def test_arxiv_is_followed_by_category_or_by_its_daily_feed(member, site):
    item = """<title>When a &lt;b holds</title><guid isPermaLink="false">oai:arXiv.org:2401.00001v2</guid>
        <description>arXiv:2401.00001v2 Announce Type: new \nAbstract: We show $a&lt;b$ and $c&gt;d$.</description>
        <dc:creator xmlns:dc="http://purl.org/dc/elements/1.1/">A. One (Lab, City), B. Two</dc:creator>"""
    site.pages["/api/query"] = rss(item)
    await member.post(FEEDS, url="arxiv:cs.CL")

    assert (await settled(member))[0]["every_minutes"] == 1440
    assert site.requests[0].query["search_query"] == "cat:cs.CL"
    (work,) = (each["work"] for each in (await member.get(ITEMS))["items"])
    assert (work["arxiv_id"], work["abstract"]) == ("2401.00001", "We show $a<b$ and $c>d$.")
    assert work["authors"] == ["A. One (Lab, City)", "B. Two"]


def letters(text):
    return "".join(filter(str.isalnum, text))


# The newest item's date and first author, and the number of items, as each file has them.
EXPECTED = {
    "atom_example_6": ("2020-01-19", "markpritchard", 4),
    "atom_example_7": ("2020-04-04", "", 1),
    "rss_1.0_biorxiv": ("2023-12-16", "LAPALU, N.", 1),
    "rss_1.0_iso8859": ("2023-01-25", "Achim Sawall", 1),
    "rss_2.0_bbc": ("2021-02-25", "BBC Radio 4", 1),
    "rss_2.0_cloudflare": ("2021-10-14", "Luke Valenta", 1),
    "rss_2.0_element_io": ("2021-10-11", "Steve Loynes", 1),
    "rss_2.0_spiegel": ("2021-02-06", "DER SPIEGEL", 1),
}


@pytest.mark.skipif(not RECORDED.is_dir(), reason="the recordings are not here")
async def test_every_recorded_feed_is_read_as_another_parser_reads_it(member, site, pool):
    # Nothing reaches this threshold, so nothing is embedded for the library.
    await set_topics(member, "zzz", threshold=1)
    files = sorted((RECORDED / "feeds").iterdir())
    assert [file.stem for file in files] == [*EXPECTED]
    for file in files:
        feed = await follow(member, site, f"/{file.name}", file.read_bytes())
        items = (await member.get(ITEMS, feed_id=feed["feed_id"]))["items"]
        works = {item["work"]["title"]: item["work"] | {"id": item["item_id"]} for item in items}
        root = ElementTree.parse(file).getroot()
        entries = root.findall(".//{*}item") + root.findall("{*}entry")
        date, author, number = EXPECTED[file.stem]
        assert (feed["state"], feed["title"], len(works)) == ("ok", root.findtext(".//{*}title").strip(), number)
        for entry in entries:
            work, link = works[" ".join(entry.findtext("{*}title").split())], entry.find("{*}link")
            assert work["url"] == ("" if link is None else link.get("href") or link.text.strip())
            body = await pool.fetchval("SELECT body FROM feed_items WHERE id = $1", work["id"])
            parts = (entry.find(f"{{*}}{name}") for name in ("encoded", "content", "description"))
            source = next(text for part in parts if part is not None and (text := "".join(part.itertext()).strip()))
            plain = [piece for run in source.split("<") if "&" not in (piece := run.rpartition(">")[2])]
            assert all(letters(piece) in letters(body) for piece in plain) and "</" not in body, file.name
            if entry is entries[0]:
                assert work["published"] == date and "".join(work["authors"]).startswith(author)
                assert work["doi"] == ("10.1101/2023.12.16.571984" if "biorxiv" in file.name else "")

    refusal = await follow(member, site, "/refusal", (RECORDED / "arxiv/400.xml").read_bytes())
    assert "incorrect id format" in refusal["problem"]
    await follow(member, site, "/old", (RECORDED / "arxiv/old_style_id.xml").read_bytes())
    assert "astro-ph/0601001" in [item["work"]["arxiv_id"] for item in (await member.get(ITEMS))["items"]]
