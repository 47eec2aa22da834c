"""The managed Ollama, which is real here. The sites that models come from are stand-ins."""

import os
import signal

import psutil
import pytest

from terret.launcher.local import DEFAULT_MODEL, TOY_MODEL
from terret.launcher.processes import family
from tests.launcher.support import alive, blobs_of, eventually, hub, no_network, scratch_cache, site, toy_model
from tests.support.stack import Stack, lab_config
from tests.support.user import User

pytestmark = pytest.mark.real_model


@pytest.fixture(scope="module")
def manifest(stack):
    """The shared stack has installed the programs."""
    return toy_model()


@pytest.fixture
def proxy():
    with no_network() as proxy:
        yield proxy


async def chosen_model(stack, workspace, **fields):
    async with User(stack.url, stack.token) as user:
        run = await user.start(workspace, **fields)
        model = (await user.until(run, "route_chosen"))["model"]
        await user.request("POST", f"/v1/runs/{run['run_id']}/cancel", json={})
        return model


def ollama_of(stack):
    return next((server for server in stack.status()["servers"] if server["name"] == "ollama"), None)


async def answers_in_each_dialect(stack, model):
    """Ollama serves four. They are added to the settings, which apply at once."""
    url, dialects = f"http://{ollama_of(stack)['address']}", ["ollama", "openai-chat", "openai-responses", "anthropic"]
    with (stack.home / "config.toml").open("a") as settings:
        for dialect in dialects:
            settings.write(
                f'\n[[providers]]\nname = "as-{dialect}"\ndialect = "{dialect}"\nbase_url = "{url}"\n'
                f'locality = "local"\nmodels = [{{ id = "{model}", context = 4096 }}]\n'
            )
    messages = [
        {"role": "system", "content": "Answer in one sentence."},
        {"role": "user", "content": "What is the capital of Italy?"},
        {"role": "assistant", "content": "The capital of Italy is Rome."},
        {"role": "user", "content": "What is the capital of France?"},
    ]
    async with User(stack.url, stack.token) as user:
        for dialect in dialects:
            request = {"model": f"as-{dialect}/{model}", "messages": messages, "max_tokens": 16, "temperature": 0}
            reply = await user.post("/v1/chat/completions", **request)
            assert "Paris" in reply["choices"][0]["message"]["content"], dialect
            assert reply["usage"]["completion_tokens"] <= 16 and not reply["terret"]["estimated"], dialect


@pytest.mark.slow
async def test_a_first_start_falls_back_to_the_toy_and_a_pull_replaces_it(manifest, proxy, workspace, tmp_path):
    env = proxy.env | {"TERRET_CACHE": str(scratch_cache(tmp_path / "cache", manifest))}
    stack = Stack(tmp_path / "home", "", env)
    try:
        first = stack.terret("up", "--detach").stderr
        assert f"could not get {DEFAULT_MODEL}" in first
        assert "is a toy" in first and "terret models pull" in first
        assert proxy.requests
        proxy.requests.clear()
        assert "Downloading" not in stack.terret("restart").stderr
        assert not proxy.requests
        stack.up()
        assert await chosen_model(stack, workspace) == f"local/{TOY_MODEL}:latest"

        folder = tmp_path / "My Weights"
        folder.mkdir()
        (folder / "tuned.gguf").symlink_to(blobs_of(manifest)["model"])
        pulled = stack.terret("models", "pull", "My Weights", cwd=tmp_path).stdout
        assert pulled.startswith("local/My-Weights:") and "now the default" in pulled
        assert await chosen_model(stack, workspace) == pulled.split()[0]

        # Ollama runs a loaded model in a process of its own.
        async with User(stack.url, stack.token) as user:
            await user.start(workspace)
        server = psutil.Process(ollama_of(stack)["pid"])
        runners = eventually(server.children)
        os.kill(server.pid, signal.SIGKILL)
        eventually(lambda: not alive(runners))
        eventually(lambda: ollama_of(stack)["pid"] != server.pid)
        everything = family(psutil.Process(stack.status()["pid"]))
    finally:
        stack.down()
    assert not alive(everything)


@pytest.mark.slow
async def test_a_pull_adds_to_configured_providers_and_changes_no_default(
    manifest, proxy, provider, workspace, tmp_path
):
    blobs = blobs_of(manifest)
    files = {"tiny-Q8_0.gguf": b"not wanted", "tiny-Q4_K_M.gguf": blobs["model"].read_bytes()}

    def library(request):
        if request.path == "/v2/team/tiny/manifests/v1":
            return 200, manifest.read_bytes()
        return 200, (blobs["model"].parent / request.path.rpartition("/")[2].replace(":", "-")).read_bytes()

    with site(hub("team/tiny-GGUF", files)) as hugging_face, site(library) as ollama_site:
        env = proxy.env | {"TERRET_CACHE": str(scratch_cache(tmp_path / "cache")), "HF_ENDPOINT": hugging_face.url}
        with Stack(tmp_path / "home", lab_config(provider), env) as stack:
            settings, gateway = (stack.home / "config.toml").read_text(), stack.pid("gateway")
            assert ollama_of(stack) is None
            assert "default is unchanged" in stack.terret("models", "pull", "team/tiny-GGUF").stdout
            assert not [request for request in hugging_face.requests if "Q8_0" in request.path]
            named = await chosen_model(stack, workspace, model="local/team/tiny-GGUF")
            assert named == "local/team/tiny-GGUF:latest"
            provider.script("Hello.")
            assert await chosen_model(stack, workspace) == "lab/coder"
            assert (settings, gateway) == ((stack.home / "config.toml").read_text(), stack.pid("gateway"))
            await answers_in_each_dialect(stack, "team/tiny-GGUF")

            missing = stack.terret("models", "pull", "team/typo", check=False)
            assert missing.returncode == 1 and "Hugging Face does not offer team/typo" in missing.stderr

        pulled = stack.terret("models", "pull", f"{ollama_site.url}/team/tiny:v1").stdout.split()[0]
        with stack:
            assert await chosen_model(stack, workspace, model=pulled) == pulled
