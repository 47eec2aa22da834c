"""Publishing, through the gateway, to local servers that follow the channels' specifications."""

import asyncio
import base64
import json
import re
import time
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path

import pytest
from aiohttp import web

from tests.support.channels import JWT, NAMES, SECRETS, serving
from tests.support.findings import atlas_database, rewrite
from tests.support.offers import eventually
from tests.support.publishing import open_press, statuses

ONCE, NEVER = dict.fromkeys(NAMES, 1), dict.fromkeys(NAMES, 0)
MODELS = []


@pytest.fixture
async def press(add_user, config_file):
    async with open_press(add_user, config_file, MODELS) as press:
        yield press


def answer(status, body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda _: web.json_response(body or {}, status=status, headers=headers)


def complaint(refusal):
    return json.dumps(refusal)


async def test_from_a_dry_run_to_five_channels(press, with_token):
    channels, (first, second) = press.channels, press.approvers
    await press.new_edition(title="Atlas für @everyone 🧭 <b>", summary="It concerns @octocat & *others*.")
    press.configure(armed=False, mastodon_account="")

    dry = await press.ask(send=False)
    assert dry["dry_run"] and dry["missing"] == [
        "Publishing is not armed: atlas.armed is false.",
        "Mastodon: Set atlas.mastodon_account.",
    ]
    assert "not armed" in complaint(await press.ask(expect=409))
    press.configure()
    dry = await press.admin.post(f"{press.path}/publish")
    planned = {each["channel"]: each for each in dry["deliveries"]}
    assert (dry["missing"], list(planned), await press.deliveries()) == ([], NAMES, {})
    await press.ask(digest="0" * 12, expect=409)

    asked = await press.ask(digest=dry["digest"][:12])
    inbox = (await first.get("/v1/approvals", kind="publication"))["approvals"]
    (text,) = (each["proposal"]["text"] for each in inbox if each["approval_id"] == asked["approval_id"])
    for each in planned.values():
        assert all(part in text for part in (dry["digest"], each["destination"], *each["text"].splitlines()))
    await press.approve(asked, press.admin, await with_token(second, agent=True), expect=403)
    await first.post(f"/v1/approvals/{asked['approval_id']}/approve", text=text + "More.", expect=400)
    assert (await press.approve(asked, first, first))["status"] == "pending"
    assert (await press.ask())["approval_id"] == asked["approval_id"]
    assert statuses(await press.deliveries()) == dict.fromkeys(NAMES, "awaiting_approval") and not channels.steps

    await press.approve(asked, second)
    sent = await press.at_rest()

    assert statuses(sent) == dict.fromkeys(NAMES, "delivered") and channels.published() == ONCE
    assert sent["zenodo"]["approved_by"] == [first.name, second.name] and not channels.mentioned
    (deposit,), (release,), (record,) = (
        each.values() for each in (channels.deposits, channels.releases, channels.records)
    )
    doi = f"https://doi.org/10.5072/zenodo.{deposit['id']}"
    assert sent["zenodo"]["url"] == doi == record["facets"][0]["features"][0]["uri"]
    texts = [release["body"], channels.statuses[0]["text"], record["text"], *channels.messages]
    assert texts == [f"{planned[name]['text']}\n\n{doi}" for name in NAMES[1:]]
    assert deposit["metadata"]["description"] == planned["zenodo"]["text"] and "&amp;" in planned["zenodo"]["text"]
    own = {
        each["name"]: base64.b64decode((await first.get(f"{press.path}/files/{each['name']}"))["data"])
        for each in press.edition["files"]
    }
    assert deposit["files"] == own == {name: data for name, (_, data) in release["assets"].items()} and own

    await rewrite(press.admin, press.edition, title="Revised")
    assert "has gone" in complaint(await press.ask(expect=409))


async def test_a_reply_is_lost_at_every_step(press):
    channels = press.channels
    channels.lose_each_first_reply()

    def half_an_upload(request):
        (release,) = channels.releases.values()
        release["assets"][request.query["name"]] = 1, b""
        return web.Response(status=502)

    def a_stray_file(_):
        next(iter(channels.deposits.values()))["files"]["stray.txt"] = b"Not the edition's."

    channels.before = {"POST asset": [half_an_upload], "PUT file": [a_stray_file]}
    # The status is not listed yet, so only its key prevents a second.
    channels.before["GET status_list"] = [lambda _: web.json_response([])]

    sent = await press.publish()

    assert statuses(sent) == dict.fromkeys(NAMES, "delivered") | {"discord": "unknown"}
    assert channels.published() == ONCE and len(channels.deposits) == len(channels.releases) == 1
    names = {each["name"] for each in press.edition["files"]}
    (deposit,), (release,) = channels.deposits.values(), channels.releases.values()
    assert set(deposit["files"]) == {name for name, (_, data) in release["assets"].items() if data} == names
    assert {"DELETE old_asset", "DELETE old_file"} <= set(channels.steps) and channels.steps.count("POST status") == 2
    assert "Settle that first" in complaint(await press.ask("discord", expect=409))
    settled = await press.settle(sent["discord"], "arrived")
    assert (settled["status"], settled["settled_by"]) == ("delivered", press.admin.name)
    await press.settle(sent["discord"], "not_arrived", expect=409)


async def test_any_change_voids_the_approvals(press):
    first, second = press.approvers

    async def half_approved(**more):
        press.configure()
        asked = await press.ask("mastodon", **more)
        assert (await press.approve(asked, first))["approved_by"] == [first.name]
        return asked

    async def is_void(asked, reason):
        await press.approve(asked, second, expect=409)
        assert reason in (await press.deliveries())["mastodon"]["problem"]

    asked = await half_approved()
    press.configure(mastodon_account="other")
    await is_void(asked, "destination on mastodon has changed")
    asked = await half_approved()
    await rewrite(press.admin, press.edition, title="Another title")
    await is_void(asked, "edition has changed")
    asked = await half_approved()
    press.configure(armed=False)
    await is_void(asked, "not armed")
    asked = await half_approved()
    other = await press.ask("mastodon", post="Other words.")
    await press.approve(asked, second, expect=409)
    assert (await press.approve(other, second))["status"] == "pending"
    await first.post(f"/v1/approvals/{other['approval_id']}/deny", reason="Too early.")

    delivery = (await press.deliveries())["mastodon"]
    assert (delivery["status"], delivery["problem"]) == ("stopped", f"{first.name} denied it. Too early.")
    assert not press.channels.steps


async def test_disarming_or_disabling_stops_what_has_not_gone(press, user):
    channels = press.channels
    channels.before["PUT metadata"] = [lambda _: press.configure(armed=False)]

    assert statuses(await press.publish()) == dict.fromkeys(NAMES, "stopped")
    assert channels.published() == NEVER

    async def disable_for_a_moment(_):
        for verb in "disable", "enable":
            await user.post(f"/v1/users/{press.admin.name}/{verb}")

    press.configure()
    channels.before["POST draft"] = [disable_for_a_moment]
    sent = await press.publish()

    assert channels.published() == NEVER | {"zenodo": 1} and len(channels.deposits) == 1
    assert {sent[name]["problem"] for name in NAMES[1:]} == {"The user who asked for it was disabled."}


async def test_the_gate_is_asked_again_and_limits_are_checked_first(press):
    assert (await press.ask("bluesky", "mastodon", post="👩‍🔬" * 301, send=False))["missing"] == [
        "Bluesky: The text has 301 characters, and the limit is 300."
    ]
    await press.ask("myspace", expect=400)
    await press.ask(post="Hidden \u202e words", expect=400)

    async def dispute(_):
        reply = {"provider": press.model.split("/")[0], "author": "Its support", "text": "No.", "disputes": True}
        await press.admin.post(f"/v1/atlas/editions/{other}/replies", **reply)

    other = press.edition["edition_id"]
    await press.new_edition()
    press.channels.before["POST status"] = [dispute]
    # The next test needs a model that nobody disputes.
    MODELS.clear()
    sent = await press.publish("mastodon", "discord")

    assert statuses(sent) == {"mastodon": "delivered", "discord": "stopped"} and not press.channels.messages
    assert "gate does not pass" in sent["discord"]["problem"]
    assert "gate does not pass" in complaint(await press.ask("discord", expect=409))
    draft = await press.admin.post("/v1/atlas/editions", kind="draft", models=[press.model])
    refusal = await press.admin.post(f"/v1/atlas/editions/{draft['edition_id']}/publish", send=True, expect=409)
    assert "Only a candidate" in complaint(refusal)


async def test_refusals_redirects_and_rates(press, stack):
    channels, elsewhere, times = press.channels, [], []

    async def record(request):
        elsewhere.append(request)
        return web.json_response({})

    async with serving([web.route("*", "/{any:.*}", record)]) as url:
        foreign = {"id": 1, "draft": True, "assets": [], "upload_url": f"{url}/assets{{?name}}"}
        slow_down = answer(429, {"retry_after": 0.3})
        channels.before = {"POST deposit": [answer(307, Location=url)], "POST draft": [answer(201, foreign)]}
        channels.before["POST post"] = [answer(400, {"message": f"Not {JWT} or {SECRETS['bluesky']}"})]
        channels.before["POST message"] = [
            lambda request: times.append(time.monotonic()) or slow_down(request),
            lambda _: times.append(time.monotonic()),
        ]
        channels.max_characters = 50
        sent = await press.publish()

        assert (sent["zenodo"]["status"], sent["discord"]["problem"]) == (
            "failed",
            "It waits for its link from zenodo.",
        )
        await press.settle(sent["zenodo"], "arrived", url=url, expect=400)
        await press.settle(sent["zenodo"], "not_arrived")
        sent = await press.at_rest()

    assert channels.published() == NEVER | {"zenodo": 1, "discord": 1} and not elsewhere
    assert times[1] - times[0] >= 0.3
    assert "another server" in sent["github"]["problem"] and "the limit is 50" in sent["mastodon"]["problem"]
    assert sent["bluesky"]["problem"] == "Bluesky answered with status 400. Not [key] or [key]"
    told = json.dumps([sent, await press.admin.get("/v1/settings"), await press.admin.get("/v1/audit")])
    told += "".join(each.read_text() for each in (stack.home / "logs").glob("*.log"))
    assert not [secret for secret in (JWT, *SECRETS.values()) if secret in told]
    names = ("gateway", "agent-runtime", "router", "approval", "skill", "research", "scientia-atlas")
    holders = [name for name in names if SECRETS["zenodo"] in environment_of(stack.pid(name))]
    assert holders == ["scientia-atlas"]


def environment_of(pid):
    return Path(f"/proc/{pid}/environ").read_text()


async def test_an_expired_key_is_unknown_until_a_person_settles_it(press, stack):
    async def fail_an_hour_ago(_):
        async with atlas_database(stack) as pool:
            then, edition_id = datetime.now(UTC) - timedelta(hours=1), press.edition["edition_id"]
            await pool.execute("UPDATE deliveries SET risked_at = $1 WHERE edition_id = $2", then, edition_id)
        return web.Response(status=504)

    press.channels.before["POST status"] = [fail_an_hour_ago]

    sent = await press.publish("mastodon")

    assert statuses(sent) == {"mastodon": "unknown"} and press.channels.steps.count("POST status") == 1
    await press.settle(sent["mastodon"], "not_arrived")
    assert statuses(await press.at_rest()) == {"mastodon": "delivered"} and len(press.channels.statuses) == 1


@pytest.mark.parametrize("backed_up", ["before the request", pytest.param("once approved", marks=pytest.mark.slow)])
async def test_a_restored_backup_sends_nothing_twice(press, stack, backed_up):
    await press.publish()
    press.channels.keys.clear()
    script = re.sub("--.*", "", files("terret.launcher.backup").joinpath("settle.sql").read_text())
    ours = [
        each for each in script.split(";") if re.search(r"scientia_atlas\.(publications|deliveries|restores)", each)
    ]
    forget = {
        "before the request": "DELETE FROM deliveries",
        "once approved": "UPDATE deliveries SET status = 'queued', risked_at = NULL, draft = '', url = ''",
    }[backed_up]

    async with atlas_database(stack) as pool:
        await pool.execute(";".join([f"{forget} WHERE edition_id = '{press.edition['edition_id']}'", *ours]))
        try:
            assert set(statuses(await press.deliveries()).values()) <= {"stopped"}
            sent = await press.publish()
        finally:
            await pool.execute("DELETE FROM restores")

    assert statuses(sent) == dict.fromkeys(NAMES, "delivered") | {"discord": "unknown"}
    assert press.channels.published() == ONCE


async def test_an_earlier_revision_never_passes_for_the_approved_one(press, stack):
    author = {"name": "Test Author", "orcid": "https://orcid.org/0000-0000-0000-0001"}
    await rewrite(press.admin, press.edition, authors=[author])
    assert set(statuses(await press.publish("zenodo", "github", "bluesky")).values()) == {"delivered"}
    await rewrite(press.admin, press.edition, title="Revised")
    assert "earlier revision on Zenodo" in complaint(await press.ask("mastodon", expect=409))

    # As a backup from before it was published has it.
    async with atlas_database(stack) as pool:
        await pool.execute("DELETE FROM deliveries WHERE edition_id = $1", press.edition["edition_id"])
    for name in "bluesky", "github":
        assert "as a new edition" in (await press.publish(name))[name]["problem"]
    sent = await press.publish("zenodo", "mastodon")

    assert "another revision" in sent["zenodo"]["problem"] and "delivered" not in statuses(sent).values()
    assert press.channels.published() == ONCE | {"mastodon": 0, "discord": 0}


async def test_packages_link_to_the_record_once_there_is_one(press):
    async def packages():
        return {each["venue"]: each for each in (await press.admin.post(f"{press.path}/packages"))["packages"]}

    assert [venue for venue, each in (await packages()).items() if not each["missing"]] == [
        "arxiv",
        "openreview",
        "researchgate",
    ]
    doi = (await press.publish("zenodo"))["zenodo"]["url"]

    written = await packages()
    assert len(written) == 8 and not any(each["missing"] for each in written.values())
    assert {"name": "url.txt", "text": doi} in written["hackernews"]["files"]
    assert press.model in written["arxiv"]["files"][0]["text"]

    await rewrite(press.admin, press.edition, authors=[])
    assert all(each["missing"] and not each["files"] + each["edition_files"] for each in (await packages()).values())


@pytest.mark.slow
async def test_the_commands(press, stack, tmp_path):
    async def terret(*arguments, **options):
        done = await asyncio.to_thread(stack.terret, "atlas", *arguments, **options)
        return done.stdout + done.stderr

    edition_id = press.edition["edition_id"]
    press.channels.before["POST message"] = [answer(500)]
    shown = await terret("publish", edition_id)
    assert "evidence.\n  |\n  | (its address on zenodo)" in shown and "This was a dry run" in shown
    assert not await press.deliveries()
    asked = json.loads(await terret("publish", edition_id, "--send", "--json"))
    for approver in press.approvers:
        theirs = {"TERRET_URL": stack.url, "TERRET_TOKEN": approver.token}
        await asyncio.to_thread(stack.terret, "approvals", "approve", asked["approval_id"], env=theirs)
    sent = await press.at_rest()
    assert re.search("discord +unknown", await terret("deliveries"))
    await terret("settle", sent["discord"]["delivery_id"], "--not-arrived")
    await eventually(lambda: asyncio.sleep(0, press.channels.messages))

    await terret("packages", edition_id, tmp_path / "out")
    assert (tmp_path / "out/arxiv/anc/manifest.json").is_file()
    assert (tmp_path / "out/openreview/atlas.pdf").read_bytes().startswith(b"%PDF")
    assert "may hold your changes" in await terret("packages", edition_id, tmp_path / "out", check=False)
