"""Each model's expected quality on a prompt."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool
from terret.foundation.embeddings import Embedder
from terret.foundation.peers import Peers
from terret.foundation.rpc import Handlers
from terret.router.catalog import Catalog
from terret.router.learning import versions
from terret.router.learning.facts import follow_facts
from terret.router.learning.features import MAX_TOKENS, Values, describe, words_alone
from terret.router.learning.handlers import OutcomeHandlers
from terret.router.learning.jobs import finish_soon
from terret.router.learning.layers import Layers


@dataclass(frozen=True)
class Estimates:
    """In the order of the models that were asked about."""

    quality: Values
    # How many outcomes each rests on, after decay, each counted as far as its prompt is like this one.
    evidence: Values
    # For the user, where estimates are poorer than they should be.
    problem: str = ""


class Learner:
    def __init__(self, pool: Pool, catalog: Catalog) -> None:
        self._pool = pool
        self._embedder = Embedder(MAX_TOKENS)
        self._layers = Layers(pool, self._embedder)
        self._handlers = OutcomeHandlers(pool, catalog, self._embedder, self._layers)
        # Those whose last estimate needed the prompt's features.
        self._taught: set[str] = set()

    def table(self) -> Handlers:
        return self._handlers.table()

    async def estimate(
        self, owner: str, prompt: str, category: str, models: Sequence[str], priors: Values
    ) -> Estimates:
        """With an empty prompt, it goes by the category."""
        evidence = np.zeros(len(models))
        # The embedding then runs while Postgres is asked whether the evidence has changed.
        early = asyncio.create_task(describe(prompt, self._embedder)) if prompt and owner in self._taught else None
        try:
            jobs = await self._layers.load(owner, await versions.read(self._pool, owner))
            ready = await finish_soon(*jobs)
            layers = [layer for job in jobs if job.done() and (layer := job.result())]
        except (*OUTAGES, OSError):
            return Estimates(priors, evidence, "Outcomes were left out, since the database cannot be reached.")
        problems = [] if ready else ["Some outcomes were left out, since they are still being learned."]
        places = {model: index for index, model in enumerate(models)} if layers else {}
        if not (layers := [layer for layer in layers if not places.keys().isdisjoint(layer.models)]):
            self._taught.discard(owner)
            return Estimates(priors, evidence, "".join(problems))

        self._taught.add(owner)
        features = (await (early or describe(prompt, self._embedder)))[1] if prompt else None
        quality = priors.copy()
        for layer in layers:
            # -1 for a model that was not asked about, whose figures are dropped.
            where = np.array([places.get(model, -1) for model in layer.models])
            asked = where >= 0
            corrected, weight = layer.correct(features, category, quality[where])
            quality[where[asked]] = corrected[asked]
            evidence[where[asked]] += weight[asked]
            problems.append(layer.problem)
        return Estimates(quality, evidence, " ".join(filter(None, [words_alone(self._embedder), *problems])))

    async def keep_up(self, bus: Bus, peers: Peers) -> None:
        """Runs for the life of the router."""
        await follow_facts(self._pool, self._embedder, bus, peers)
