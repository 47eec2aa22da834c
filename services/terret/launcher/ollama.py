"""The managed Ollama: where it keeps models, and the calls that add one."""

import asyncio
import hashlib
import json
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.launcher import programs
from terret.launcher.logs import last_words
from terret.launcher.ports import HOST, Ports, is_listening
from terret.launcher.processes import die_with_parent, plain_environment
from terret.launcher.progress import Advance, progress, say

if TYPE_CHECKING:
    from aiohttp import ClientSession

_GPU_VARIABLES = ("CUDA_", "NVIDIA_", "HIP_", "ROCR_", "HSA_", "GGML_", "OLLAMA_FLASH_", "OLLAMA_KV_", "OLLAMA_VULKAN")
_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy")
_SILENCE_SECONDS = 600


def folder() -> Path:
    return paths.cache() / "ollama"


def environment(port: int) -> dict[str, str]:
    return plain_environment(*_GPU_VARIABLES, *_PROXY_VARIABLES) | {
        "HOME": str(folder()),
        "OLLAMA_MODELS": str(folder() / "models"),
        "OLLAMA_HOST": f"{HOST}:{port}",
        "OLLAMA_NO_CLOUD": "1",
        # Pruning at start would delete what another home is half way through downloading.
        "OLLAMA_NOPRUNE": "1",
    }


def stored_name(name: str) -> str | None:
    """The name under which Ollama lists a model, if it has it. Read from disk, so that a warm start asks no server."""
    path, _, tag = name.rpartition(":") if ":" in name.rpartition("/")[2] else (name, "", "latest")
    wanted = [*path.split("/"), tag]
    for manifest in (folder() / "models" / "manifests").glob("*/*/*/*"):
        # The host, namespace, model and tag. Ollama ignores their case.
        found = manifest.parts[-len(wanted) :]
        if "/".join(found).lower() == "/".join(wanted).lower() and ("/" in path or manifest.parts[-3] == "library"):
            return f"{'/'.join(found[:-1])}:{found[-1]}"
    return None


@asynccontextmanager
async def temporary_server() -> AsyncIterator["ClientSession"]:
    """Models are added through a server of their own, so it does not matter whether a stack is up."""
    import aiohttp

    program = await programs.ensure(programs.OLLAMA)
    folder().mkdir(exist_ok=True)
    log = folder() / "pull.log"
    with Ports() as ports, log.open("wb") as output:
        port = ports.reserve()
        server = await asyncio.create_subprocess_exec(
            *(program, "serve"),
            env=environment(port),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            preexec_fn=die_with_parent(signal.SIGTERM),
        )
        try:
            while not is_listening(port):
                if server.returncode is not None:
                    raise TerretError(Kind.UNAVAILABLE, f"Ollama could not start: {last_words(log.read_bytes())}")
                await asyncio.sleep(0.05)
            timeout = aiohttp.ClientTimeout(sock_read=_SILENCE_SECONDS)
            async with aiohttp.ClientSession(f"http://{HOST}:{port}", timeout=timeout) as http:
                yield http
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TerretError(Kind.UNAVAILABLE, f"Ollama stopped answering ({error}). See {log}.") from None
        finally:
            with suppress(ProcessLookupError):
                server.terminate()
            await server.wait()


async def pull(http: "ClientSession", name: str) -> None:
    with progress(f"Downloading {name}") as advance:
        await _follow(http, "/api/pull", {"model": name, "insecure": name.startswith("http://")}, advance)


async def create(http: "ClientSession", name: str, files: list[Path]) -> None:
    """Imports one GGUF file, or safetensors weights with their settings and tokenizer."""
    digests = {}
    with progress(f"Importing {name}") as advance:
        try:
            for file in files:
                digests[file.name] = f"sha256:{await asyncio.to_thread(_sha256, file)}"
                with file.open("rb") as data:
                    async with http.post(f"/api/blobs/{digests[file.name]}", data=data) as reply:
                        if not reply.ok:
                            raise TerretError(Kind.UNAVAILABLE, f"Ollama did not take {file}: {await reply.text()}")
            await _follow(http, "/api/create", {"model": name, "files": digests}, advance)
        finally:
            _remove_unused(list(digests.values()))
    async with http.post("/api/show", json={"model": name}) as reply:
        if (await reply.json()).get("template", "").strip() == "{{ .Prompt }}":
            say(f"Ollama knows no chat template for {name}, so it may answer badly. Prefer an Ollama name for it.")


def _sha256(file: Path) -> str:
    with file.open("rb") as data:
        return hashlib.file_digest(data, "sha256").hexdigest()


def _remove_unused(digests: list[str]) -> None:
    """Converted weights leave their originals behind, which would double the space that a model takes."""
    models = folder() / "models"
    manifests = "".join(manifest.read_text("utf-8") for manifest in models.glob("manifests/*/*/*/*"))
    for digest in digests:
        if digest not in manifests:
            (models / "blobs" / digest.replace(":", "-")).unlink(missing_ok=True)


async def _follow(http: "ClientSession", path: str, request: dict[str, Any], advance: Advance) -> None:
    layers: dict[str, tuple[int, int]] = {}
    async with http.post(path, json=request) as reply:
        async for line in reply.content:
            update = json.loads(line)
            if "error" in update:
                raise TerretError(Kind.UNAVAILABLE, f"Ollama could not get {request['model']}: {update['error']}")
            if update.get("status") == "success":
                return
            if update.get("total"):
                layers[update.get("digest", "")] = update.get("completed", 0), update["total"]
                advance(sum(done for done, _ in layers.values()), sum(total for _, total in layers.values()))
    raise TerretError(Kind.UNAVAILABLE, f"Ollama stopped before it had {request['model']}. Try again.")
