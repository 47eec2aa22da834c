"""Times the choice of a model from a recorded list of 413: `python -m tests.benchmarks.ranking`.

The router is in this process, on a real stack's Postgres and Redis. The time of the embedding is taken out.
"""

import asyncio
import itertools
import json
import os
import random
import tempfile
import time
from contextlib import aclosing, contextmanager
from pathlib import Path
from unittest import mock

import uvloop

from terret.foundation import wiring
from terret.foundation.db import open_database
from terret.foundation.embeddings import Embedder
from terret.foundation.rpc import Caller
from terret.router.__main__ import Router
from terret.router.endpoint import http_session
from terret.router.hot import Hot
from terret.router.overlay.rules import RULES
from terret.v1 import outcomes_pb2 as outcomes
from terret.v1.atlas_parts_pb2 import SUPPORT_STRONG, SUPPORT_SUPPORTING, AtlasSubject, Profile
from terret.v1.models_pb2 import ChooseModelRequest
from terret.v1.routing_pb2 import ExplainRouteRequest
from tests.benchmarks.measure import report
from tests.support.model_server import ModelServer
from tests.support.stack import Stack

LISTING = Path(__file__).parents[3] / "shared/data/routing/catalog/openrouter_models.json"
CONFIG = """
[[providers]]
name = "far"
dialect = "openai-chat"
preset = "openrouter"
base_url = "{url}"
api_key_env = "PATH"
"""
ASKS = ["Fix the failing test of", "Write a poem about", "Design a lock-free version of", "Summarise what is known of"]
TOPICS = ["the parser", "the job queue", "tide tables", "a sourdough starter", "our billing service"]
TRIES = 500
# The outcomes that are imported: this many prompts, each scored for this many models.
PROMPTS, MODELS = 640, 20


def prompts():
    for number in itertools.count():
        yield f"{ASKS[number % len(ASKS)]} {TOPICS[number % len(TOPICS)]}, and keep it to {number} lines."


@contextmanager
def stopwatch(owner, method):
    """Gives a list that gets the seconds of each call of this method."""
    real, seconds = getattr(owner, method), []

    async def watched(*arguments):
        began = time.perf_counter()
        result = await real(*arguments)
        seconds.append(time.perf_counter() - began)
        return result

    with mock.patch.object(owner, method, watched):
        yield seconds


async def timed(name, ask, texts, target=None, pause=0):
    whole = []
    for prompt in itertools.islice(texts, TRIES // 10 if pause else TRIES):
        await asyncio.sleep(pause)
        with stopwatch(Embedder, "embed") as embedding:
            began = time.perf_counter()
            await ask(prompt)
            whole.append((time.perf_counter() - began - sum(embedding)) * 1000)
        assert len(embedding) <= 1
    report(name, whole, "ms", target)


async def teach(send, models, texts):
    dice, named = random.Random(1), [outcomes.NamedModel(name=name) for name in models]
    begun = await send(outcomes.BeginImportRequest(name="b", models=named, prompts=PROMPTS, outcomes=PROMPTS * MODELS))
    for _ in range(PROMPTS // 32):
        batch = [
            outcomes.ScoredPrompt(prompt=prompt, models=models, scores=[dice.random() for _ in models])
            for prompt in itertools.islice(texts, 32)
        ]
        await send(outcomes.AddOutcomesRequest(import_id=begun.import_id, prompts=batch))
    while not (await send(outcomes.FinishImportRequest(import_id=begun.import_id))).ready:
        pass


async def give_profiles(router):
    """Gives every model a profile of every trait, and every fourth model bad ones, half of them in shadow."""
    entries = (await router.catalog.offer(local_only=False)).entries
    for (number, entry), (trait, rule) in itertools.product(enumerate(entries), RULES.items()):
        value = rule.tolerated if number % 4 else rule.worst
        subject = AtlasSubject(model=entry.model.name, endpoint=entry.model.endpoint)
        profile = Profile(profile_id=f"{number} {trait}", subject=subject, trait=trait, low=value, high=value)
        profile.support = SUPPORT_STRONG if number % 8 else SUPPORT_SUPPORTING
        profile.expires_at.FromSeconds(int(time.time()) + 3600)
        router.mirror.take([profile])


async def measure(stack):
    urls, texts = stack.wiring(), prompts()
    async with (
        open_database(urls[wiring.POSTGRES_URL], "router") as pool,
        aclosing(Hot(urls[wiring.REDIS_URL])) as hot,
        http_session() as session,
    ):
        router = Router(pool, hot, session)
        await router.catalog.start()

        def send(request):
            return router.handlers[type(request)](request, Caller("owner"))

        def choose(prompt):
            return send(ChooseModelRequest(prompt=prompt, needs_tools=True, input_tokens=3000))

        def explain(prompt):
            return send(ExplainRouteRequest(prompt=prompt))

        ranked = [candidate.model for candidate in (await explain(next(texts))).candidates]
        await timed("ranking 413 models, with no outcomes", choose, texts, 2)
        await teach(send, ranked[:MODELS], texts)
        assert any(candidate.evidence for candidate in (await explain(next(texts))).candidates)
        await timed(f"ranking 413 models, with {PROMPTS * MODELS:,} outcomes", choose, texts, 2)
        await timed("the same on a router that has been idle", choose, texts, pause=0.2)
        await timed("the same, listing every candidate and rejection", explain, texts)
        with (stack.home / "config.toml").open("a") as settings:
            settings.write("\n[budget]\ndaily_usd = 20.0\n")
        await timed("ranking 413 models, with those outcomes and a budget", choose, texts, 2)
        await give_profiles(router)
        assert (await explain(next(texts))).effects
        await timed("the same, with profiles of every model that count against a quarter", choose, texts, 2)


def main():
    if not LISTING.exists():
        print(f"ranking: skipped, for want of {LISTING}")
        return
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        server.listed = json.loads(LISTING.read_text())["data"]
        with (
            Stack(Path(scratch, "home"), CONFIG.format(url=server.url)) as stack,
            mock.patch.dict(os.environ, TERRET_HOME=str(stack.home)),
        ):
            uvloop.run(measure(stack))


if __name__ == "__main__":
    main()
