"""Adding providers, editing them and watching their health, as a user does."""

import json
import subprocess

import pytest

from terret.foundation.presets import PRESETS
from tests.support.model_server import ModelServer, refusal, unserved_socket
from tests.support.stack import Stack
from tests.support.user import User

KEY = "sk-added-0123456789abcdef"


def provider_table(name, server):
    return f'[[providers]]\nname = "{name}"\ndialect = "openai-chat"\nbase_url = "{server.url}"\nlocality = "local"\n'


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        pricing = {"prompt": "0.000002", "completion": "0.00001"}
        server.listed = [{"id": "org/coder", "context_length": 64000, "pricing": pricing}, {"id": "other"}]
        yield server


@pytest.fixture(scope="module")
def own(server, tmp_path_factory):
    with unserved_socket() as held:
        # Without providers in its settings, it would look for this machine's own.
        nothing_to_find = {preset.variable: "" for preset in PRESETS.values() if preset.variable}
        nothing_to_find["OLLAMA_HOST"] = f"127.0.0.1:{held.getsockname()[1]}"
        with Stack(tmp_path_factory.mktemp("catalog") / "home", provider_table("lab", server), nothing_to_find) as own:
            yield own


@pytest.fixture
async def owner(own):
    config = own.home / "config.toml"
    original = config.read_text()
    async with User(own.url, own.token) as owner:
        # A command holds up the event loop, which would not see the gateway close an idle connection meanwhile.
        owner.http.headers["Connection"] = "close"
        yield owner
    config.write_text(original)


@pytest.mark.slow
async def test_add_list_show_use_and_remove(own, owner, server, workspace):
    server.script("Hello.")
    arguments = server.url, "--name", "box", "--key-env", "MINE", "--header", "X-Team: blue"
    added = own.terret("models", "add", *arguments, env={"MINE": KEY})
    assert "Added box (cloud, openai-chat" in added.stdout
    assert "$2 in, $10 out" in added.stdout
    assert "--local" in added.stderr

    events = await owner.run(workspace, model="box/org/coder")
    assert events.answer == "Hello."
    assert (server.headers[0]["Authorization"], server.headers[0]["X-Team"]) == (f"Bearer {KEY}", "blue")
    listed = json.loads(own.terret("models", "list", "CODER", "--provider", "box", "--json").stdout)
    assert [(model["name"], model["calls"]) for model in listed] == [("box/org/coder", 1)]
    shown = " ".join(own.terret("models", "show", "box/org/coder").stdout.split())
    for words in "64,000 tokens (from the provider)", "native (assumed)", "no known problem", "1 call, $0.0003":
        assert words in shown

    assert "Models 2." in " ".join(own.terret("models", "show", "box").stdout.split())
    seen = [added.stdout, added.stderr, str(events), str(await owner.get("/v1/catalog/models"))]
    assert not [text for text in seen if KEY in text]
    assert subprocess.run(["grep", "-rlF", KEY, own.home], capture_output=True).stdout == b""  # noqa: ASYNC221
    assert "Removed box" in own.terret("models", "remove", "box").stdout
    await owner.get("/v1/catalog/model", 404, name="box/org/coder")


async def test_only_an_admin_changes_the_catalog(add_user, server):
    member = await add_user("approver")
    await member.post("/v1/catalog/providers", 403, url=server.url)
    await member.request("DELETE", "/v1/catalog/providers/lab", 403)
    assert (await member.get("/v1/catalog/model", name="lab/coder"))["model"]["calls"] == 0


@pytest.mark.slow
def test_a_key_given_in_place_of_its_variable_is_not_echoed(own, server):
    done = own.terret("models", "add", server.url, "--key-env", KEY, check=False)
    assert done.returncode == 1
    assert "takes the name of an exported variable" in done.stderr
    assert KEY not in done.stderr


@pytest.mark.slow
async def test_edits_apply_without_a_restart_and_a_wrong_one_is_reported(own, owner, server):
    config = own.home / "config.toml"
    config.write_text(config.read_text() + provider_table("more", server))
    assert [each["name"] for each in (await owner.get("/v1/catalog/models"))["providers"]] == ["lab", "more"]
    assert own.terret("status").stderr == ""

    config.write_text(config.read_text() + "locallity = 1\n")
    listed = own.terret("models", "list")
    assert "more/other" in listed.stdout
    assert "Did you mean locality?" in listed.stderr
    assert "keeps its earlier settings" in own.terret("doctor", check=False).stdout


@pytest.mark.slow
async def test_a_failing_model_is_avoided_until_it_answers_again(own, owner, server, workspace):
    server.script(refusal(429, "Slow down", Retry_After="900"), "From the other.", "Back.")
    assert (await owner.run(workspace, model="lab/org/coder")).status == "failed"
    assert "PROBLEM lab/org/coder: The provider lab is limiting" in own.terret("doctor", check=False).stdout
    assert (await owner.run(workspace)).one("route_chosen")["model"] == "lab/other"
    assert (await owner.run(workspace, model="lab/org/coder")).answer == "Back."
    assert (await owner.get("/v1/catalog/model", name="lab/org/coder"))["model"]["problem"] == ""


@pytest.mark.slow
def test_a_home_with_only_added_providers_starts_again_with_their_keys(own, server, workspace):
    own.terret("models", "add", server.url, "--local", "--key-stdin", "--model", "other", input=f"\ufeff{KEY}\r\n")
    own.down()
    (own.home / "config.toml").write_text("[gateway]\nport = 0\n")
    own.up()
    assert "ollama" not in [each["name"] for each in own.status()["servers"]]
    server.script("Still here.")
    assert "Still here." in own.terret("run", "--workspace", workspace, "Hello.").stdout
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
