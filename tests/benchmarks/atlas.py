"""Makes a real Atlas: probes a model, makes an edition, verifies it, and takes the picture for the docs."""

import asyncio
import io
import tempfile
import time
from pathlib import Path

from PIL import Image

from terret.launcher.local import TOY_MODEL
from terret.scientia_atlas.editions.verify import verify
from tests.benchmarks.measure import report
from tests.launcher.support import no_network, scratch_cache, toy_model
from tests.support.browser import ROOT, browser
from tests.support.editions import data_of, files_of, made_up
from tests.support.planted import Planted
from tests.support.stack import Stack
from tests.support.user import User

# Enough to support a claim. On two cores the small model reads only 200 tokens a second.
OPTIONS = {"samples": 10, "max_context": 1200}
# Two full windows of calls in use.
CALLS = 40


def real():
    """It replaces docs/atlas.png."""
    with tempfile.TemporaryDirectory() as scratch, no_network() as proxy:
        # With no other model in its cache and no way to fetch one, the stack serves the toy.
        env = proxy.env | {"TERRET_CACHE": str(scratch_cache(Path(scratch, "cache"), toy_model()))}
        with Stack(Path(scratch, "home"), "", env) as stack:
            title = "SmolLM2-135M, served by Ollama on a CPU"
            asyncio.run(_atlas(stack, f"local/{TOY_MODEL}:latest", title, ROOT / "docs/atlas.png"))


def planted():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Planted(chain=3, memory=2000, broken_json=0.2, plan=4, wrong_code=0.4) as endpoint,
        Stack(Path(scratch, "home"), endpoint.config("stand-in")) as stack,
    ):
        asyncio.run(_atlas(stack, "stand-in/planted", "A stand-in with planted limits"))


def rendering():
    for models in 2, 40:
        data = data_of(made_up([f"lab/model-{number}" for number in range(models)], windows=4))
        began = time.process_time()
        files = files_of(data)
        made = time.process_time()
        assert verify(files).verified
        report(f"Rendering an edition of {models} models", [made - began], "s of CPU")
        report("Verifying it", [time.process_time() - made], "s of CPU")
        report("Its files", [sum(map(len, files.values())) / 1e6], "MB")


async def _atlas(stack, model, title, picture=None):
    async with User(stack.url, stack.token) as user:
        began = time.monotonic()
        run = await user.post("/v1/atlas/probes", options={"model": model, **OPTIONS})
        while run["status"] == "running":
            await asyncio.sleep(5)
            run = await user.get(f"/v1/atlas/probes/{run['probe_id']}")
            print(f"\r{run['tasks_done']} of {run['tasks']} tasks", end="", flush=True)
        print()
        assert run["status"] == "completed", run
        report(f"Probing {model}", [time.monotonic() - began], "s")

        for number in range(CALLS):
            messages = [{"role": "user", "content": f"What is {number} plus 7? Answer in one sentence."}]
            await user.post("/v1/chat/completions", model=model, messages=messages, max_tokens=64)
        # Observations follow their calls by a moment.
        await asyncio.sleep(10)
        made = await user.post("/v1/atlas/editions", kind="draft", title=title)

    folder = Path(tempfile.mkdtemp(prefix="atlas-"))
    stack.terret("atlas", "export", made["edition_id"], folder)
    print(stack.terret("atlas", "verify", folder, "--digest", made["digest"]).stdout)
    picture = picture or folder / "atlas.png"
    async with browser() as chromium:
        page = await chromium.new_page(viewport={"width": 1140, "height": 900})
        await page.goto((folder / "atlas.html").as_uri())
        print(*await page.locator("#claims td:first-of-type").all_inner_texts(), sep="\n")
        last = await page.locator("figure").nth(min(2, await page.locator("figure").count() - 1)).bounding_box()
        clip = {"x": 0, "y": 0, "width": 1140, "height": last["y"] + last["height"] + 12}
        shot = Image.open(io.BytesIO(await page.screenshot(full_page=True, clip=clip)))
    shot.convert("RGB").quantize(96, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(picture, optimize=True)
    print(f"The edition is in {folder}, and its picture is {picture} ({picture.stat().st_size // 1000} kB).")
