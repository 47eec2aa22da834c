"""`terret atlas probe`, `probes`, `suite` and `private`."""

import asyncio
import sys
import time

from terret.cli.confirming import can_ask, confirmed
from terret.cli.connection import connect, start_and_connect
from terret.cli.listing import local_time, print_json, print_list, print_table, remark
from terret.cli.text import count, dollars
from terret.cli.text_files import read_text
from terret.client import Client
from terret.client.client import RECONNECT_SECONDS
from terret.foundation.codec import enum_name
from terret.foundation.errors import TerretError
from terret.foundation.following import looks
from terret.v1 import probes_pb2 as pb

_PROGRESS_SECONDS = 5
_MOST_SET_BYTES = 2 << 20


async def probe(options: pb.ProbeOptions, only_estimate: bool, yes: bool, as_json: bool) -> int:
    async with await start_and_connect() as client:
        estimate = await client.call(pb.EstimateProbeRequest(options=options))
        if only_estimate and as_json:
            print_json(estimate)
            return 0
        (remark if as_json else print)(_estimated(estimate))
        sys.stdout.flush()
        if only_estimate:
            return 0
        costs = estimate.cost_usd > 0 or not estimate.HasField("cost_usd")
        asks = costs and not yes and can_ask()
        if asks and not await confirmed(f"Probe {estimate.model}?", "Probing"):
            remark("Nothing was spent.")
            return 1
        # Ctrl-C must stop it even before its id is known.
        starting = asyncio.create_task(client.call(pb.StartProbeRequest(options=options)))
        try:
            run = await _finished(client, await asyncio.shield(starting))
        except asyncio.CancelledError:
            _print(await client.call(pb.CancelProbeRequest(probe_id=(await starting).probe_id)), as_json)
            raise
    _print(run, as_json)
    return int(run.status != pb.PROBE_STATUS_COMPLETED)


def _estimated(estimate: pb.ProbeEstimate) -> str:
    if not estimate.HasField("cost_usd"):
        cost = "unknown, since the model has no price, so there is no cap"
    elif estimate.cost_usd:
        cost = f"{dollars(estimate.cost_usd)}, and at most {dollars(estimate.budget_usd)}"
    else:
        cost = dollars(0)
    tokens = estimate.input_tokens + estimate.output_tokens
    return f"Estimated cost: {cost}. About {estimate.calls:,} calls to {estimate.model}, with {tokens:,} tokens."


async def _finished(client: Client, run: pb.ProbeRun) -> pb.ProbeRun:
    heard_at = shown_at = time.monotonic()
    shown = -1
    async for _ in looks():
        try:
            run, heard_at = await client.call(pb.GetProbeRequest(probe_id=run.probe_id)), time.monotonic()
        except TerretError as error:
            if not error.kind.retryable or time.monotonic() > heard_at + RECONNECT_SECONDS:
                raise TerretError(error.kind, f"{error.message} See `terret atlas probes {run.probe_id}`.") from None
        if run.status != pb.PROBE_STATUS_RUNNING:
            break
        if heard_at > shown_at + _PROGRESS_SECONDS and run.tasks_done != shown:
            shown_at, shown = heard_at, run.tasks_done
            remark(_progress(run))
    return run


def _progress(run: pb.ProbeRun) -> str:
    return f"{run.tasks_done:,} of {run.tasks:,} tasks" + (f", {dollars(run.cost_usd)}" if run.cost_usd else "")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}".rstrip("0").rstrip(".")


def _status(run: pb.ProbeRun) -> str:
    return enum_name(pb.ProbeStatus, run.status)


def _print(run: pb.ProbeRun, as_json: bool) -> None:
    if as_json:
        print_json(run)
    else:
        print(f"{run.probe_id} {_status(run)}: {_progress(run)}. Seed {run.options.seed}.")
        if run.traits:
            print()
            print_table(["TRAIT", "VALUE", "95% INTERVAL", "SAMPLES"], map(_trait_row, run.traits))
        if run.recall:
            print()
            _print_recall(run)
    for note in run.notes:
        remark(note)


def _trait_row(trait: pb.ProbedTrait) -> list[str]:
    return [
        trait.key,
        "at least " * trait.at_least + _figure(trait.value),
        f"{_figure(trait.low)} or more" if trait.at_least else f"{_figure(trait.low)} to {_figure(trait.high)}",
        f"{trait.samples:,}" + (f" ({trait.unscored:,} more had no score)" if trait.unscored else ""),
    ]


def _print_recall(run: pb.ProbeRun) -> None:
    cells = {(cell.tokens, cell.position): f"{cell.recalled}/{cell.asked}" for cell in run.recall}
    lengths, positions = (sorted(set(values)) for values in zip(*cells, strict=True))
    print_table(
        ["RECALL IN", *(f"AT {position:.0%}" for position in positions)],
        ([f"{tokens:,} tokens", *(cells.get((tokens, at), "-") for at in positions)] for tokens in lengths),
    )


async def show_probe(probe_id: str, cancel: bool, as_json: bool) -> None:
    async with connect() as client:
        request = (pb.CancelProbeRequest if cancel else pb.GetProbeRequest)(probe_id=probe_id)
        _print(await client.call(request, pb.ProbeRun), as_json)


async def list_probes(limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        page = await client.call(pb.ListProbesRequest(limit=limit, cursor=cursor))
    rows = [
        [
            run.probe_id,
            local_time(run.created_at),
            run.subject.model,
            _status(run) + " (scheduled)" * run.scheduled,
            f"{run.tasks_done}/{run.tasks}",
            dollars(run.cost_usd) if run.estimate.HasField("cost_usd") else "unknown",
        ]
        for run in page.probes
    ]
    header = ["PROBE", "STARTED", "MODEL", "STATUS", "TASKS", "COST"]
    print_list(
        page.probes, header, rows, "No probes. Try `terret atlas probe --model NAME`.", page.next_cursor, as_json
    )


async def list_tasks(probe_id: str, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        page = await client.call(pb.ListProbeTasksRequest(probe_id=probe_id, limit=limit, cursor=cursor))
    rows = [
        [task.probe, str(task.number), _figure(task.score) if task.HasField("score") else "-", task.detail]
        for task in page.tasks
    ]
    print_list(page.tasks, ["PROBE", "TASK", "SCORE", "DETAIL"], rows, "No results.", page.next_cursor, as_json)


async def show_suite(as_json: bool) -> None:
    async with connect() as client:
        suite = await client.call(pb.GetProbeSuiteRequest())
    if as_json:
        print_json(suite)
        return
    rows = ([each.name, each.trait, str(each.samples), each.description] for each in suite.probes)
    print_table(["PROBE", "TRAIT", "SAMPLES", "WHAT IT MEASURES"], rows)
    remark(f"Version {suite.version}, SHA3-256 {suite.digest}")


async def add_set(path: str, as_json: bool) -> None:
    request = pb.AddPrivateSetRequest(text=read_text(path, _MOST_SET_BYTES))
    async with await start_and_connect() as client:
        added = await client.call(request)
    if as_json:
        print_json(added)
        return
    print(f"The private set is {added.digest[:12]}, with {count(added.tasks, 'task')}.")
    remark("Run it with `terret atlas probe --model NAME --probe private`.")


async def list_sets(limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        page = await client.call(pb.ListPrivateSetsRequest(limit=limit, cursor=cursor))
    rows = [
        [each.digest[:12], str(each.tasks), local_time(each.added_at), each.added_by, local_time(each.retired_at)]
        for each in page.sets
    ]
    print_list(
        page.sets, ["SET", "TASKS", "ADDED", "BY", "RETIRED"], rows, "No private set.", page.next_cursor, as_json
    )


async def retire_set(yes: bool) -> int:
    if not yes and not await confirmed("Delete the private set's tasks?", "Retiring the private set"):
        return 1
    async with connect() as client:
        retired = await client.call(pb.RetirePrivateSetRequest())
    print(f"Retired {retired.digest[:12]}.")
    return 0
