"""The RPCs that import, evaluate, list and forget outcomes."""

import asyncio
import hashlib
from functools import partial

from terret.foundation import live_settings
from terret.foundation.db import Pool
from terret.foundation.embeddings import Embedder
from terret.foundation.errors import Kind, TerretError
from terret.foundation.outcome_limits import (
    BATCH_PROMPTS,
    MAX_MODELS,
    MAX_OUTCOMES,
    MAX_PROMPT_CHARACTERS,
    MAX_PROMPTS,
    MAX_SCORES_A_PROMPT,
)
from terret.foundation.rpc import Caller, Handlers
from terret.router.catalog import Catalog
from terret.router.choice.classify import classify
from terret.router.entries import Entry
from terret.router.learning import imports, versions
from terret.router.learning.evaluation import evaluate
from terret.router.learning.features import describe, words_alone
from terret.router.learning.jobs import Jobs, finish_soon
from terret.router.learning.layers import Layers
from terret.router.learning.versions import SHARED
from terret.v1 import outcomes_pb2 as pb

_MAX_NAME = 255
# Each makes the providers list their models again.
_REPORTED_MODELS = 3


class OutcomeHandlers:
    def __init__(self, pool: Pool, catalog: Catalog, embedder: Embedder, layers: Layers) -> None:
        self._pool = pool
        self._catalog = catalog
        self._embedder = embedder
        self._layers = layers
        self._evaluations: Jobs[pb.Evaluation] = Jobs(16)
        # Imports take turns, which leaves the embedder free for routing.
        self._describing = asyncio.Semaphore(2)
        self._evaluating = asyncio.Lock()

    def table(self) -> Handlers:
        return {
            pb.BeginImportRequest: self.begin,
            pb.AddOutcomesRequest: self.add,
            pb.FinishImportRequest: lambda request, caller: self._finish(request.import_id, caller, caller.owner),
            pb.ShareImportRequest: lambda request, caller: self._finish(request.import_id, caller, SHARED),
            pb.EvaluateImportRequest: self.evaluate,
            pb.ListOutcomesRequest: self.list_outcomes,
            pb.RemoveImportRequest: lambda request, caller: imports.remove(
                self._pool, request.import_id, owner=caller.owner
            ),
            pb.RemoveSharedImportRequest: lambda request, _: imports.remove(self._pool, request.import_id, owner=None),
            pb.ForgetOutcomesRequest: self.forget,
        }

    async def begin(self, request: pb.BeginImportRequest, caller: Caller) -> pb.Import:
        for what, number, most in (
            ("models", len(request.models), MAX_MODELS),
            ("prompts", request.prompts, MAX_PROMPTS),
            ("outcomes", request.outcomes, MAX_OUTCOMES),
        ):
            if not 1 <= number <= most:
                raise TerretError(Kind.INVALID, f"An import has from 1 to {most:,} {what}, and this has {number:,}.")
        if max(len(request.name), len(request.idempotency_key)) > _MAX_NAME:
            raise TerretError(Kind.INVALID, f"name and idempotency_key are at most {_MAX_NAME} characters.")
        models, problems = [], []
        for named in request.models:
            try:
                models.append((await self._find(named.name)).model.name)
            except TerretError as error:
                if error.kind not in (Kind.NOT_FOUND, Kind.INVALID, Kind.FORBIDDEN):
                    raise
                problems.append(f"Line {named.line}: {error.message}" if named.line else error.message)
                if len(problems) == _REPORTED_MODELS:
                    problems.append("Any further names were not checked.")
                    break
        if problems:
            raise TerretError(Kind.INVALID, "\n".join(problems))
        import_id = await imports.begin(self._pool, caller.owner, request, models)
        return pb.Import(
            import_id=import_id, name=request.name, models=models, prompts=request.prompts, outcomes=request.outcomes
        )

    async def _find(self, name: str) -> Entry:
        return await self._catalog.find(name.strip(), live_settings.current().privacy.local_only)

    async def add(self, request: pb.AddOutcomesRequest, caller: Caller) -> pb.AddOutcomesResponse:
        if len(request.prompts) > BATCH_PROMPTS:
            raise TerretError(Kind.TOO_LARGE, f"Send at most {BATCH_PROMPTS} prompts at a time.")
        models = set((await imports.get(self._pool, caller.owner, request.import_id))["models"])
        for index, scored in enumerate(request.prompts):
            if problem := _problem(scored, models):
                raise TerretError(Kind.INVALID, f"prompts[{index}] {problem}.")
        digests = [hashlib.sha256(scored.prompt.strip().encode()).digest() for scored in request.prompts]
        embedder = await self._embedder.name()
        known = await imports.known_features(self._pool, caller.owner, digests, embedder)
        described = []
        for digest, scored in zip(digests, request.prompts, strict=True):
            async with self._describing:
                features = known.get(digest) or (await describe(scored.prompt, self._embedder))[1].pack()
                task = classify(scored.prompt)
                # With no embedding to wait for, nothing else would get a turn.
                await asyncio.sleep(0)
            names, scores = map(list, zip(*sorted(zip(scored.models, scored.scores, strict=True)), strict=True))
            described.append(
                imports.Described(digest, task.category, task.complexity, embedder, features, names, scores)
            )
        await imports.add(self._pool, caller.owner, request.import_id, described)
        return pb.AddOutcomesResponse()

    async def _finish(self, import_id: str, caller: Caller, scope: str) -> pb.FinishedImport:
        imported, again = await imports.put_to_use(self._pool, caller.owner, import_id, scope)
        # Once the fit is stored, any router has only to read it.
        jobs = await self._layers.load(caller.owner, await versions.read(self._pool, caller.owner))
        ready = await finish_soon(*jobs)
        problems = [layer.problem for job in jobs if job.done() and (layer := job.result())]
        problem = " ".join(filter(None, [words_alone(self._embedder), *problems]))
        return pb.FinishedImport(imported=imported, ready=ready, again=again, problem=problem)

    async def evaluate(self, request: pb.EvaluateImportRequest, caller: Caller) -> pb.Evaluation:
        row = await imports.get(self._pool, caller.owner, request.import_id)
        imports.check_complete(row)
        job = self._evaluations.start(row["id"], None, partial(self._evaluate, row["id"], row["models"]))
        if not await finish_soon(job):
            return pb.Evaluation()
        self._evaluations.drop(row["id"])
        return job.result()

    async def _evaluate(self, import_id: str, models: list[str]) -> pb.Evaluation:
        entries = [await self._find(name) for name in sorted(set(models))]
        embedder = await self._embedder.name()
        async with self._evaluating:
            rows = await imports.read_prompts(self._pool, import_id)
            evaluation = await asyncio.to_thread(evaluate, rows, entries, embedder)
        evaluation.problem = words_alone(self._embedder)
        return evaluation

    async def list_outcomes(self, _request: pb.ListOutcomesRequest, caller: Caller) -> pb.ListOutcomesResponse:
        rows = await self._pool.fetch(
            "SELECT * FROM imports WHERE scope IN ($1, '') ORDER BY position DESC", caller.owner
        )
        runs: dict[str, pb.RunOutcomes] = {}
        for model, signal, count in await self._pool.fetch(
            """SELECT model, signal, count(*) FROM outcomes WHERE owner = $1 AND signal <> 'none'
               GROUP BY model, signal ORDER BY model""",
            caller.owner,
        ):
            setattr(runs.setdefault(model, pb.RunOutcomes(model=model)), signal, count)
        return pb.ListOutcomesResponse(imports=map(imports.as_message, rows), runs=runs.values())

    async def forget(self, _request: pb.ForgetOutcomesRequest, caller: Caller) -> pb.ForgetOutcomesResponse:
        async with self._pool.acquire() as connection, connection.transaction():
            runs = await connection.fetch("DELETE FROM outcomes WHERE owner = $1 RETURNING true", caller.owner)
            removed = await connection.fetch("DELETE FROM imports WHERE scope = $1 RETURNING true", caller.owner)
            await versions.advance(connection, caller.owner, "runs")
            await versions.advance(connection, caller.owner, "imports")
        return pb.ForgetOutcomesResponse(imports=len(removed), runs=len(runs))


def _problem(scored: pb.ScoredPrompt, models: set[str]) -> str:
    if not scored.prompt.strip() or len(scored.prompt) > MAX_PROMPT_CHARACTERS:
        return f"needs a prompt of 1 to {MAX_PROMPT_CHARACTERS:,} characters"
    if not 1 <= len(scored.scores) == len(scored.models) <= MAX_SCORES_A_PROMPT:
        return f"needs from 1 to {MAX_SCORES_A_PROMPT:,} models, and a score for each"
    if not all(0 <= score <= 1 for score in scored.scores):
        return "has a score that is not from 0 to 1"
    if not models.issuperset(scored.models):
        return "names a model other than those that the import began with. Use the full names that it gave"
    return ""
