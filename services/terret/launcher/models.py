"""Gets a model for the managed Ollama from an Ollama name, a Hugging Face name, a folder or a GGUF file."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from terret.foundation.errors import Kind, TerretError
from terret.launcher import hub, ollama
from terret.launcher.locks import cache_lock

if TYPE_CHECKING:
    from aiohttp import ClientSession

_PART = r"\w[\w.-]{0,79}"
_NAME = re.compile(rf"((https?://)?[\w.-]+(:\d+)?/(?=.*/))?({_PART}/)?{_PART}(:{_PART})?", re.ASCII)
_HUB_PAGE = re.compile(r"^(https://)?huggingface\.co/|/(tree/main/?)?$")
# Best first: small, with little loss.
_QUANTISATIONS = ("q4_k_m", "q4_k_s", "q4_0", "q5_k_m", "q8_0")
# Beside these, a repository often has the records of its training.
_DESCRIBES_MODEL = re.compile(r".*(config|token|vocab|template|index|modules|params).*\.json|tokenizer\.model")


async def ensure_model(source: str, base: Path, *, refresh: bool = False) -> str:
    """Gives the model's name in Ollama. A relative path starts at `base`. `refresh` fetches a stored model again."""
    source = source.strip()
    path = base / os.path.expanduser(source)
    # A bare word is a name even beside a folder of that name, unless the folder holds weights.
    if source.startswith(("/", "~", ".")) or (source and _holds_weights(path)):
        files = _local_files(path)
        name = _local_name(path, files)
    else:
        files, name = [], _HUB_PAGE.sub("", source)
        if not _NAME.fullmatch(name):
            raise TerretError(
                Kind.INVALID,
                f"{source!r} is not a model. Give an Ollama name (qwen3:4b-instruct), "
                "a Hugging Face name (owner/model) or a folder with weights.",
            )
    listed = name.rpartition("://")[2]
    if refresh or not ollama.stored_name(listed):
        async with cache_lock("models"):
            if refresh or not ollama.stored_name(listed):
                await _fetch(name, files)
    return ollama.stored_name(listed) or listed


async def _fetch(name: str, files: list[Path]) -> None:
    async with ollama.temporary_server() as http:
        if files:
            await ollama.create(http, name, files)
        elif name.count("/") == 1:
            await _fetch_published(http, name)
        else:
            await ollama.pull(http, name)


async def _fetch_published(http: "ClientSession", name: str) -> None:
    """owner/model is usually on Hugging Face, but people publish on Ollama's own site under such names too."""
    repository, _, tag = name.partition(":")
    try:
        sizes = await hub.list_files(repository)
    except TerretError as not_on_hub:
        try:
            await ollama.pull(http, name)
        except TerretError as error:
            raise TerretError(not_on_hub.kind, f"{not_on_hub.message}\n{error.message}") from None
        return
    wanted = choose_files(repository, sizes, tag)
    folder = ollama.folder() / "downloads" / repository
    await hub.download(repository, {file: sizes[file] for file in wanted}, folder)
    await ollama.create(http, name, [folder / file for file in wanted])
    shutil.rmtree(folder)


def choose_files(source: str, names: Collection[str], quantisation: str = "") -> list[str]:
    """One GGUF file where there is one, since it is smaller and needs no conversion. Otherwise the safetensors."""
    quantisation = quantisation.lower().removeprefix("latest")
    # Ollama cannot import a GGUF model that is split, and a projector is not a model.
    ggufs = sorted(n for n in names if n.lower().endswith(".gguf") and not re.search(r"mmproj|-of-\d+\.", n.lower()))
    for wanted in [quantisation] if quantisation else _QUANTISATIONS:
        for name in ggufs:
            if re.search(rf"(?<![a-z0-9]){re.escape(wanted)}\.gguf$", name.lower()):
                return [name]
    top = sorted(name for name in names if "/" not in name)
    weights = [name for name in top if name.endswith(".safetensors")]
    # Some publishers ship the same weights twice, in two layouts.
    weights = [name for name in weights if name.startswith("model")] or weights
    if weights and "config.json" in top and not quantisation:
        return weights + [name for name in top if _DESCRIBES_MODEL.fullmatch(name)]
    if len(ggufs) == 1 and not quantisation:
        return ggufs
    if ggufs:
        raise TerretError(
            Kind.INVALID, f"{source} has these GGUF files: {', '.join(ggufs)}. Name one by its path, or as NAME:Q4_K_M."
        )
    needed = f"{quantisation} GGUF file" if quantisation else "single GGUF file, and no safetensors with a config.json"
    raise TerretError(Kind.INVALID, f"{source} has no {needed}, so Ollama cannot run it.")


def _holds_weights(path: Path) -> bool:
    files = path.iterdir() if os.path.isdir(path) else [path]
    return any(file.suffix.lower() in (".gguf", ".safetensors") and os.path.isfile(file) for file in files)


def _local_files(path: Path) -> list[Path]:
    if not path.exists():
        raise TerretError(Kind.NOT_FOUND, f"{path} does not exist.")
    if path.is_file():
        if path.suffix.lower() != ".gguf":
            raise TerretError(Kind.INVALID, f"{path} is not a GGUF file. For safetensors, give their folder.")
        return [path]
    return [path / name for name in choose_files(str(path), [file.name for file in path.iterdir()])]


def _local_name(path: Path, files: list[Path]) -> str:
    """The tag changes with the files, so that new weights are imported and two folders of one name stay apart."""
    stamp = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    title = path.stem if path.is_file() else path.resolve().name
    plain = re.sub(r"[^A-Za-z0-9._]+", "-", title).strip("-.")[:60] or "model"
    return f"{plain}:{hashlib.sha256(repr(stamp).encode()).hexdigest()[:8]}"
