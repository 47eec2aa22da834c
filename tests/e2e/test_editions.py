"""Editions of the Atlas, through the gateway."""

import asyncio
import base64
import json
import secrets
from datetime import date

import aiohttp
import pytest

from terret.foundation.db import open_database
from terret.scientia_atlas.editions import manifest
from terret.scientia_atlas.editions.press import Press
from terret.scientia_atlas.editions.schedule import make_due
from terret.scientia_atlas.traits.store import Evidence
from tests.support import browser
from tests.support.editions import pdf_text, subject, window
from tests.support.findings import FRONT, atlas_database
from tests.support.observed import KEY, ask, fresh_endpoint, observed

EDITIONS = "/v1/atlas/editions"


@pytest.fixture
async def pool(stack):
    async with atlas_database(stack) as pool:
        yield pool


async def measured(pool, **windows):
    """A model that no provider serves, so that its evidence moves no routing."""
    model = f"e{secrets.token_hex(4)}/small"
    windows = {"json_mode_compliance": window("json_mode_compliance", [1] * 32 + [0] * 8)} | windows
    await Evidence(pool).record(subject(model), windows)
    return model


@pytest.fixture
async def model(pool):
    return await measured(pool, tool_choice_accuracy=window("tool_choice_accuracy", [1, 0, 1]))


def path_of(edition, rest=""):
    return f"{EDITIONS}/{edition['edition_id']}{rest}"


async def download(user, edition, name):
    return base64.b64decode((await user.get(f"{EDITIONS}/{edition['digest']}/files/{name}"))["data"])


async def edit(user, edition, expect=200, **body):
    return await user.request("PATCH", path_of(edition), expect, json=body)


async def test_an_edition_is_made_revised_and_verified(user, add_user, model, pool):
    viewer, provider = await add_user("viewer"), model.partition("/")[0]
    made = await user.post(EDITIONS, kind="candidate", models=[model])
    assert (made["model_count"], made["claim_count"], made["thin_count"]) == (1, 1, 1)
    assert manifest.sha3(await download(viewer, made, "manifest.json")) == made["digest"]

    edited = await edit(user, made, front=FRONT | {"title": "Autumn"})
    said = {"provider": provider, "author": "Support desk", "text": "It is fixed.", "disputes": True}
    replied = await user.post(path_of(made, "/replies"), **said)
    assert len({made["digest"], edited["digest"], replied["digest"]}) == 3
    # What changes nothing must not void an approval.
    assert (await edit(user, made, front={"title": "Autumn"}))["digest"] == replied["digest"]
    assert (await user.post(path_of(made, "/replies"), **said))["digest"] == replied["digest"]

    page = (await download(viewer, replied, "atlas.html")).decode()
    for words in "Autumn", "Test Author", "It is fixed.", "Support desk", "Tool choice (3 of 10 samples needed)":
        assert words in page
    assert f"JSON mode of {model}: " in page
    assert "Autumn" not in (await download(viewer, made, "atlas.html")).decode()
    gate = await viewer.get(path_of(made, "/gate"))
    assert "unresolved_contradiction" in [line["key"] for line in gate["red_lines"]]
    assert (await viewer.get(path_of(made, "/verification")))["verified"]

    await pool.execute(
        "UPDATE edition_files SET data = data || ' ' WHERE digest = $1 AND name = 'atlas.html'", replied["digest"]
    )
    checks = (await viewer.get(path_of(made, "/verification")))["checks"]
    assert [check["name"] for check in checks if not check["passed"]] == ["files", "rendering"]


async def test_bad_requests_change_nothing(user, model):
    made = await user.post(EDITIONS, kind="snapshot", models=[model])
    reply = {"provider": model.partition("/")[0], "author": "Desk", "text": "No."}

    assert "none/such" in (await user.post(EDITIONS, 409, models=["none/such"]))["error"]["message"]
    await edit(user, made, 400, clear=["title"])
    await edit(user, made, 400, clear=["digest"])
    await edit(user, made, 413, front={"summary": "x" * 20_001})
    for wrong in {"provider": "other"}, {"author": " "}, {"url": "javascript:alert(1)"}:
        await user.post(path_of(made, "/replies"), 400, **reply | wrong)
    await user.get(path_of(made, "/files/config.toml"), 404)
    await user.get(path_of(made, "/gate"), 409)
    assert (await user.get(path_of(made)))["digest"] == made["digest"]


async def test_edits_at_once_are_all_kept_and_can_be_copied(user, model):
    made = await user.post(EDITIONS, models=[model])
    await asyncio.gather(edit(user, made, front={"summary": "Ours."}), edit(user, made, front={"license": "MIT"}))

    front = (await user.post(EDITIONS, kind="candidate", models=[model], like=made["edition_id"]))["front"]
    assert (front["summary"], front["license"]) == ("Ours.", "MIT")


async def test_nothing_private_reaches_a_file(stack, add_user, config_file, pool):
    admin, member = await add_user("admin"), await add_user("member")
    sealed = {"seed": "sealed-seed", "probe_id": "prb_sealed", "suite_digest": "ab" * 32}
    with fresh_endpoint(stack, config_file) as endpoint:
        model = endpoint.model
        endpoint.always("A sealed answer.")
        for caller in [admin, member] * 10:
            await ask(caller, endpoint, "A sealed prompt.")
        await observed(member, endpoint, 10)
    known = (await Evidence(pool).profiles(model=model))[0].subject
    by_path = subject(f"{known.provider}//home/sealed/weights.gguf")
    await Evidence(pool).record(by_path, {"code_pass_rate": window("code_pass_rate", [1] * 10)})
    await Evidence(pool).record(
        known,
        {
            "private_pass_rate": window("private_pass_rate", [1, 0] * 6, **sealed),
            "planning_depth": window("planning_depth", [7] * 5, local_only=True, window_id="sealed"),
        },
    )

    made = await admin.post(EDITIONS, kind="candidate", models=[model, by_path.model])
    cited = [{"source": "file:///home/sealed/notes.md", "title": "Notes"}]
    edition = await edit(admin, made, front={"citations": cited})

    files = {each["name"]: await download(member, edition, each["name"]) for each in edition["files"]}
    everything = b"".join(files.values()).decode("latin-1") + pdf_text(files["atlas.pdf"])
    everything += json.dumps(await member.get(path_of(edition)))
    assert [word for word in ("sealed", admin.name, member.name, "127.0.0.1", KEY) if word in everything] == []
    data = json.loads(files["atlas.json"])
    evidence = {claim["evidence"]["profile"]["trait"]: claim["evidence"] for claim in data["claims"]}
    assert set(evidence) & {"error_rate", "private_pass_rate", "planning_depth"} == {"error_rate", "private_pass_rate"}
    assert "planning_depth" not in [gap["trait"] for gap in data["gaps"]] and data["unnamed"] == 1
    assert evidence["private_pass_rate"]["windows"][0]["samples"] == [0] * 6 + [1] * 6
    assert edition["front"]["citations"][0]["source"] == cited[0]["source"]
    assert (await member.get(path_of(edition, "/verification")))["verified"]


async def test_a_link_opens_one_file_for_as_long_as_its_token_lasts(stack, user, add_user, model):
    made, viewer = await user.post(EDITIONS, kind="snapshot", models=[model]), await add_user("viewer")
    url = (await viewer.get(path_of(made, "/links/atlas.html")))["url"]

    async with aiohttp.ClientSession(stack.url) as anyone:
        async with anyone.get(url) as page:
            assert await page.read() == await download(user, made, "atlas.html")
            assert {"sandbox", "default-src 'none'"} <= {*page.headers["Content-Security-Policy"].split("; ")}
        for wrong in url.replace("atlas.html", "atlas.json"), url[:-8], url.partition("?")[0], f"{url[:40]}é":
            assert (await anyone.get(wrong)).status == 401
        await user.post(f"/v1/users/{viewer.name}/disable")
        assert (await anyone.get(url)).status == 401


async def test_the_schedule_makes_each_period_once(empty_database, monkeypatch):
    async def no_findings(*_):
        return []

    # Findings are checked with the research service, which this database is not a part of.
    monkeypatch.setattr("terret.scientia_atlas.editions.gathering.current_findings", no_findings)
    async with open_database(empty_database, "scientia_atlas") as pool:
        replicas = [Press(Evidence(pool), None) for _ in range(2)]

        async def periods_after(day):
            await asyncio.gather(*(make_due(press, day) for press in replicas))
            return {row[0] for row in await pool.fetch("SELECT period FROM editions")}

        assert await periods_after(date(2031, 1, 1)) == set()
        await measured(pool)
        first = await periods_after(date(2031, 1, 2))
        assert first == {"2031-W01", "2031-01", "2031-Q1"} == await periods_after(date(2031, 1, 5))
        assert await periods_after(date(2031, 3, 31)) - first == {"2031-W14", "2031-03"}
        assert await pool.fetchval("SELECT count(*) FROM edition_revisions") == 5


@pytest.mark.slow
async def test_the_commands_and_a_browser(stack, user, model, tmp_path):
    def atlas(*arguments, **options):
        return stack.terret("atlas", *arguments, cwd=tmp_path, **options)

    made = json.loads(atlas("make", "candidate", "-m", model, "--json").stdout)["edition_id"]
    (tmp_path / "summary.md").write_bytes(b"\xef\xbb\xbfIt is **small**.\r\n")
    atlas("edit", made, "--summary", "@summary.md", "--author", "Test Author; Independent", "--license", "")
    shown = atlas("reply", made, model.partition("/")[0], "Thanks.", "--from", "Support desk").stdout
    assert "Test Author; Independent" in shown and "Licence" not in shown
    assert made in atlas("editions").stdout and "licence" in atlas("editions", made).stdout
    digest = (await user.get(f"{EDITIONS}/{made}"))["digest"]
    assert f"Verified: {digest}" in atlas("verify", made).stdout

    atlas("export", made, "out")
    atlas("export", made, "out.zip")
    assert "--force" in atlas("export", made, "out", check=False).stderr
    no_stack = {"TERRET_HOME": str(tmp_path / "none")}
    assert "Verified" in atlas("verify", "out.zip", "--digest", digest, env=no_stack).stdout
    assert atlas("verify", "out.zip", "--digest", "0" * 64, env=no_stack, check=False).returncode == 1
    (tmp_path / "out/feed.xml").write_text("")
    refused = atlas("verify", "out", env=no_stack, check=False)
    assert refused.returncode == 1 and "feed.xml is not" in refused.stdout

    url = stack.url + (await user.get(f"{EDITIONS}/{made}/links/atlas.html"))["url"]
    async with browser.browser() as chromium:
        async with browser.visit(chromium, url) as page:
            await browser.expect(page.locator("#summary strong")).to_have_text("small")
        # axe is a script, which the gateway's sandbox would not run.
        for device in {}, browser.PHONE:
            page = await chromium.new_page(**device)
            await page.goto((tmp_path / "out/atlas.html").as_uri())
            await browser.assert_accessible(page)
