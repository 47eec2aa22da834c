"""`terret rate`, and the `terret models` commands for outcomes."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress

from google.protobuf.message import Message

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_json, print_table, remark
from terret.cli.outcome_file import OutcomeFile, read_outcomes
from terret.cli.text import count, one_line, shorten
from terret.client import Client
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.errors import Kind, TerretError
from terret.foundation.outcome_limits import BATCH_PROMPTS, MAX_PROMPT_CHARACTERS
from terret.launcher.progress import progress
from terret.v1 import outcomes_pb2 as pb
from terret.v1.choice_pb2 import Preference
from terret.v1.events_pb2 import RUN_KIND_TURN
from terret.v1.facts_pb2 import Rating
from terret.v1.runs_pb2 import ListRunsRequest, RateRunRequest, Run

# Batches on their way at once, so that the router embeds on two cores.
_SENDERS = 2
_SHOWN_SHARES = 3


async def rate(rating: str, run_id: str, workspace: str | None) -> None:
    async with connect() as client:
        request = RateRunRequest(run_id=run_id or await _latest_turn(client, workspace))
        request.rating = enum_number(Rating, rating)
        run = await client.call(request, Run)
    what = f'{run.run_id} ({run.model or "no model"}, "{shorten(one_line(run.prompt), 40)}")'
    print(one_line(f"Rated {what} {rating}." if rating else f"Cleared the rating of {what}."))


async def _latest_turn(client: Client, workspace: str | None) -> str:
    from terret.cli.conversation import find_workspace

    request = ListRunsRequest(workspace_id=(await find_workspace(client, workspace)).workspace_id)
    async for page in client.pages(request):
        for run in page.runs:
            if run.kind == RUN_KIND_TURN:
                return run.run_id
    raise TerretError(Kind.NOT_FOUND, "This workspace has no run to rate. Name one from `terret runs list`.")


async def import_outcomes(path: str, shared: bool, as_json: bool) -> None:
    file = read_outcomes(path)
    async with connect() as client:
        opened = await _begin(client, file, trial=False)
        request = (pb.ShareImportRequest if shared else pb.FinishImportRequest)(import_id=opened.import_id)
        try:
            if shared:
                await _check_role(client, request)
            await _send(client, file, opened)
        except BaseException:
            await _discard(client, opened)
            raise
        finished = await client.call(request, pb.FinishedImport)
        again = finished.again
        while not finished.ready:
            remark("Still learning from them...")
            finished = await client.call(request, pb.FinishedImport)
    finished.again, imported = again, finished.imported
    if as_json:
        print_json(finished)
    else:
        whose = "Everyone's" if shared else "Your"
        print(f"Imported {_size(imported)} as {imported.import_id}. {whose} routing now uses them.")
        if again:
            print("They had been imported before, and count once.")
    if finished.problem:
        remark(finished.problem)


async def evaluate(path: str, as_json: bool) -> None:
    file = read_outcomes(path)
    async with connect() as client:
        opened = await _begin(client, file, trial=True)
        request = pb.EvaluateImportRequest(import_id=opened.import_id)
        try:
            await _send(client, file, opened)
            while not (found := await client.call(request, pb.Evaluation)).ready:
                remark("Still evaluating...")
        finally:
            await _discard(client, opened)
    if as_json:
        print_json(found)
    else:
        _print_evaluation(found)
    if found.problem:
        remark(found.problem)


async def _begin(client: Client, file: OutcomeFile, *, trial: bool) -> pb.Import:
    request = pb.BeginImportRequest(
        name=shorten(file.name, 200),
        models=[pb.NamedModel(name=name, line=line) for name, line in file.models.items()],
        prompts=len(file.prompts),
        outcomes=file.outcomes,
        trial=trial,
    )
    try:
        return await client.call(request, pb.Import)
    except TerretError as error:
        raise TerretError(error.kind, f"Nothing was taken from {file.name}.\n{error.message}") from None


async def _check_role(client: Client, share: Message) -> None:
    """Tries it on the empty import, so that someone who may not share hears so before the long part."""
    try:
        await client.call(share, pb.FinishedImport)
    except TerretError as error:
        if error.kind is not Kind.CONFLICT:
            raise


async def _discard(client: Client, opened: pb.Import) -> None:
    # Failing that, the router drops it in time.
    with suppress(TerretError):
        await client.call(pb.RemoveImportRequest(import_id=opened.import_id), pb.Import)


async def _send(client: Client, file: OutcomeFile, opened: pb.Import) -> None:
    batches, done = _batches(file, dict(zip(file.models, opened.models, strict=True))), 0

    async def send() -> None:
        nonlocal done
        for batch in batches:
            await client.call(pb.AddOutcomesRequest(import_id=opened.import_id, prompts=batch), pb.AddOutcomesResponse)
            done += len(batch)
            advance(done, len(file.prompts))

    with progress(f"Reading {count(len(file.prompts), 'prompt')}", "{:,} of {:,}".format) as advance:
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(_SENDERS):
                    tasks.create_task(send())
        except* TerretError as failures:
            raise failures.exceptions[0] from None


def _batches(file: OutcomeFile, full_names: Mapping[str, str]) -> Iterator[list[pb.ScoredPrompt]]:
    batch: list[pb.ScoredPrompt] = []
    size = 0
    for prompt, tries in file.prompts.items():
        models, scores = [full_names[model] for model, _ in tries], [score for _, score in tries]
        scored = pb.ScoredPrompt(prompt=prompt, models=models, scores=scores)
        # However JSON escapes it, this much fits in a request.
        if batch and (len(batch) == BATCH_PROMPTS or size + scored.ByteSize() > MAX_PROMPT_CHARACTERS):
            yield batch
            batch, size = [], 0
        batch.append(scored)
        size += scored.ByteSize()
    yield batch


def _print_evaluation(found: pb.Evaluation) -> None:
    def figures(each: pb.Performance) -> list[str]:
        return [f"{each.quality:.3f}", f"${each.price:.3f}" if each.HasField("price") else "unknown"]

    print(f"{count(found.prompts, 'prompt')}, each routed by what the others teach ({found.folds} folds).")
    print("PRICE is the mean of the chosen models' prices, per million tokens.")
    if found.incomplete_prompts:
        print(f"Learned from but not compared, for lack of a score: {count(found.incomplete_prompts, 'prompt')}.")
    print()
    by_quality = sorted(found.models, key=lambda each: -each.quality)
    print_table(["ALWAYS", "QUALITY", "PRICE"], [[each.model, *figures(each)] for each in by_quality])
    print()
    rows = [[enum_name(Preference, each.preference), *figures(each), _shares(each)] for each in found.preferences]
    print_table(["PREFERENCE", "QUALITY", "PRICE", "SENT TO"], rows)
    print()
    rows = [[str(number), *figures(each), _shares(each)] for number, each in enumerate(found.curve, 1)]
    print_table(["CURVE", "QUALITY", "PRICE", "SENT TO"], rows)
    if found.HasField("apgr"):
        print(f"\nAPGR {found.apgr:.3f}: the mean share of the two models' gap that routing recovers. Chance is 0.500.")


def _shares(performance: pb.Performance) -> str:
    ranked = sorted(performance.shares.items(), key=lambda share: (-share[1], share[0]))
    shown = [f"{model} {f'{share:.0%}' if share >= 0.01 else '<1%'}" for model, share in ranked[:_SHOWN_SHARES]]
    return ", ".join(shown) + (f", {len(ranked) - len(shown)} more" if len(ranked) > len(shown) else "")


async def list_outcomes(as_json: bool) -> None:
    async with connect() as client:
        listed = await client.call(pb.ListOutcomesRequest(), pb.ListOutcomesResponse)
    if as_json:
        print_json(listed)
        return
    if listed.imports:
        rows = [
            [each.import_id, local_time(each.created_at), "everyone" if each.shared else "you", _size(each), each.name]
            for each in listed.imports
        ]
        print_table(["IMPORT", "DATE", "FOR", "HOLDS", "FILE"], rows)
    if listed.runs:
        print(end="\n" if listed.imports else "")
        signals = ["good", "bad", "undone", "failed", "ungrounded", "malformed", "completed"]
        signals += ("check_passed", "check_failed") * any(e.check_passed or e.check_failed for e in listed.runs)
        rows = [[each.model, *(f"{getattr(each, signal):,}" for signal in signals)] for each in listed.runs]
        print_table(["RUNS OF", *map(str.upper, signals)], rows)
    if not (listed.imports or listed.runs):
        remark("No outcomes yet. `terret rate` and `terret models import-outcomes` add some.")


async def forget(import_id: str) -> None:
    async with connect() as client:
        if not import_id:
            gone = await client.call(pb.ForgetOutcomesRequest(), pb.ForgetOutcomesResponse)
            print(f"Forgot {count(gone.imports, 'import')} and the outcomes of {count(gone.runs, 'run')}.")
            return
        listed = await client.call(pb.ListOutcomesRequest(), pb.ListOutcomesResponse)
        shared = any(each.shared and each.import_id == import_id for each in listed.imports)
        request = (pb.RemoveSharedImportRequest if shared else pb.RemoveImportRequest)(import_id=import_id)
        removed = await client.call(request, pb.Import)
    print(one_line(f"Forgot {_size(removed)}, from {removed.name}."))


def _size(imported: pb.Import) -> str:
    outcomes, models = count(imported.outcomes, "outcome"), count(len(imported.models), "model")
    return f"{outcomes} of {models} on {count(imported.prompts, 'prompt')}"
