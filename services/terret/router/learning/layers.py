"""Each body of evidence, held in memory for as long as Postgres has the same version of it."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from terret.foundation.db import Pool
from terret.foundation.embeddings import Embedder
from terret.router.learning.experience import Experience, read_runs
from terret.router.learning.features import Features, Values
from terret.router.learning.fit import Fit, Scored, fit
from terret.router.learning.jobs import Jobs
from terret.router.learning.versions import SHARED, Versions, day_of

# Most take a few kilobytes, and the largest 3 MB.
_HELD = 128


@dataclass(frozen=True)
class Layer:
    models: Sequence[str]
    embedder: str
    # Takes a prompt's features, its category and what was expected of `models`. Gives their quality and evidence.
    correct: Callable[[Features | None, str, Values], tuple[Values, Values]]
    problem: str = ""


class Layers:
    def __init__(self, pool: Pool, embedder: Embedder) -> None:
        self._pool = pool
        self._embedder = embedder
        self._jobs: Jobs[Layer | None] = Jobs(_HELD)

    async def load(self, owner: str, versions: Versions) -> list[asyncio.Task[Layer | None]]:
        """From the most general to the most personal, which is the order in which they correct an estimate."""
        jobs = []
        for read, scope, version in (
            (self._imports, SHARED, versions.shared),
            (self._imports, owner, versions.imports),
            (self._runs, owner, versions.runs),
        ):
            if version:
                work = partial(read, scope, version, versions.today)
                start = partial(self._jobs.start, (read, scope), (version, versions.today), work)
                job = start()
                # The embedding model may have been downloaded since.
                if job.done() and (layer := job.result()) and layer.embedder != await self._embedder.name():
                    self._jobs.drop((read, scope))
                    job = start()
                jobs.append(job)
        return jobs

    async def _runs(self, owner: str, _version: int, today: int) -> Layer | None:
        signals, completed = await read_runs(self._pool, owner, today)
        if not signals:
            return None
        embedder = await self._embedder.name()
        experience = await asyncio.to_thread(Experience, signals, completed, embedder)
        return Layer(experience.models, embedder, experience.correct)

    async def _imports(self, scope: str, version: int, today: int) -> Layer | None:
        if not await self._pool.fetchval("SELECT EXISTS (SELECT FROM imports WHERE scope = $1)", scope):
            return None
        embedder = await self._embedder.name()
        stored = await self._pool.fetchval(
            "SELECT arrays FROM fits WHERE owner = $1 AND version = $2 AND embedder = $3", scope, version, embedder
        )
        if not (fitted := Fit.load(stored) if stored else await self._fit(scope, version, embedder)):
            return None
        problem = ""
        if embedder and fitted.unembedded:
            problem = (
                f"{fitted.unembedded:,} of the imported prompts count by their words alone, since they were imported "
                "without the present embedding model. Import their files again."
            )
        return Layer(fitted.names.tolist(), embedder, partial(fitted.correct, today=today), problem)

    async def _fit(self, scope: str, version: int, embedder: str) -> Fit | None:
        rows = await self._pool.fetch(
            f"""SELECT p.digest, {day_of("i.created_at")}, p.category, p.embedder, p.features, p.models, p.scores
                FROM imports i JOIN imported_prompts p ON p.import_id = i.id WHERE i.scope = $1 ORDER BY i.position""",
            scope,
        )
        if not rows:
            return None
        fitted = await asyncio.to_thread(lambda: fit([Scored(*row) for row in rows], embedder))
        # The lock keeps a fit from outliving a removal that commits meanwhile.
        await self._pool.execute(
            """INSERT INTO fits (owner, version, embedder, arrays)
               SELECT owner, imports, $3, $4 FROM evidence_versions WHERE owner = $1 AND imports = $2 FOR SHARE
               ON CONFLICT DO NOTHING""",
            scope,
            version,
            embedder,
            fitted.dump(),
        )
        return fitted
