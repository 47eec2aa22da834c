"""`terret runs`."""

import sys
from collections.abc import AsyncIterator

from terret.cli import approvals
from terret.cli.connection import connect, stored_events
from terret.cli.listing import local_time, moment, print_fields, print_json, print_list, remark
from terret.cli.run_review import write_new
from terret.cli.text import cost, count, dollars, one_line, plain, round_tokens, shorten, tokens
from terret.client import Client
from terret.foundation import codec
from terret.foundation.codec import enum_name
from terret.v1.approvals_pb2 import (
    ListApprovalsRequest,
)
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import (
    RUN_KIND_COMPACT,
    RUN_KIND_DROP,
    RUN_KIND_RESET,
    RUN_KIND_TURN,
    Event,
    ImageRef,
    RunKind,
    RunStatus,
)
from terret.v1.runs_pb2 import (
    AnswerRunRequest,
    CancelRunRequest,
    GetRunRequest,
    ListRunsRequest,
    ListRunsResponse,
    ReadImageRequest,
    ReadImageResponse,
    ReadOutputRequest,
    ReadOutputResponse,
    Run,
    Spend,
)


def subject(run: Run) -> str:
    kind = {RUN_KIND_COMPACT: "(compact)", RUN_KIND_RESET: "(reset)", RUN_KIND_DROP: "(drop skill)"}.get(run.kind, "")
    return shorten(one_line(f"{kind} {run.prompt}"), 60)


async def list_runs(filters: dict[str, object], workspace: str | None, since: str, until: str, as_json: bool) -> None:
    """`filters` has fields of the request, as in its JSON."""
    request = codec.decode(ListRunsRequest, filters)
    if since:
        request.since.FromDatetime(moment(since, "--since"))
    if until:
        request.until.FromDatetime(moment(until, "--until"))
    async with connect() as client:
        if workspace is not None:
            from terret.cli.conversation import find_workspace

            request.workspace_id = (await find_workspace(client, workspace)).workspace_id
        page = await client.call(request, ListRunsResponse)
    header = ["RUN", *["OWNER"] * request.shared, "STARTED", "STATUS", "WORKSPACE", "MODEL", "COST", "PROMPT"]
    rows = [
        [
            run.run_id,
            *[run.shared_by] * request.shared,
            local_time(run.created_at),
            enum_name(RunStatus, run.status),
            run.workspace.rpartition("/")[2],
            run.model,
            cost(run),
            subject(run),
        ]
        for run in page.runs
    ]
    filtered = any(field.name != "limit" for field, _ in request.ListFields())
    none = "No run matches." if filtered else "No runs yet. `terret chat` starts one."
    print_list(page.runs, header, rows, none, page.next_cursor, as_json)
    if page.unsearched:
        remark(f"Not searched, since the index is still being built: {count(page.unsearched, 'run')}. Try again soon.")


async def show_run(run_id: str, full: bool, as_json: bool) -> None:
    async with connect() as client:
        run = await client.call(GetRunRequest(run_id=run_id), Run)
        listed = client.pages(ListApprovalsRequest(all=True, run_id=run_id))
        asked = [each async for page in listed for each in page.approvals][::-1] if run.approval_ids else []
        events = [event async for event in stored_events(client, run_id)]
    if as_json:
        more = {"approvals": list(map(codec.encode, asked)), "events": list(map(codec.encode, events))}
        print_json(codec.encode(run) | more)
        return

    from rich.text import Text

    from terret.cli.lines import FilePage
    from terret.cli.readable import how_to_answer
    from terret.cli.transcript import Transcript

    print_fields(
        {
            "Run": run.run_id,
            "Status": enum_name(RunStatus, run.status),
            "Waiting": run.waiting_for,
            "Agent": run.label + (f" ({run.agent})" if run.agent not in ("", run.label) else ""),
            "Parent": run.parent_run_id,
            "Kind": "" if run.kind == RUN_KIND_TURN else enum_name(RunKind, run.kind),
            "Started": local_time(run.created_at),
            "Shared by": run.shared_by,
            "Session": "" if run.shared_alone else run.session_id,
            "Workspace": run.workspace,
            "Mode": enum_name(Mode, run.mode) + (", local only" if run.local_only else ""),
            "Model": run.model,
            "Tokens": tokens(run),
            "Cost": cost(run),
            "Changed": list(run.changed_files) or "nothing",
            "Approvals": [f"{each.approval_id} {approvals.status(each)}: {approvals.subject(each)}" for each in asked]
            or ("" if run.shared_by else "none"),
            "Images": [f"{image.image_id} {image.name}" for event in events for image in _images(event)],
            "Trace": run.trace_id,
        }
    )
    print()
    transcript = Transcript(FilePage(sys.stdout), expand_hint="--full shows them", whole=full)
    for event in events:
        transcript.add(event)
    for event in transcript.waiting.values():
        transcript.show([*transcript.request(event), *map(Text, how_to_answer(event))])


def _images(event: Event) -> list[ImageRef]:
    parts = event.run_started, event.steered, event.context_added, event.tool_finished
    return [image for part in parts for image in part.images]


async def cancel_run(run_id: str) -> None:
    async with connect() as client:
        before = await client.call(GetRunRequest(run_id=run_id), Run)
        await client.call(CancelRunRequest(run_id=run_id), Run)
    ended = before.HasField("finished_at")
    print(f"The run had already ended: {enum_name(RunStatus, before.status)}." if ended else "Stopping the run.")


async def answer_run(run_id: str, text: str) -> None:
    async with connect() as client:
        await client.call(AnswerRunRequest(run_id=run_id, text=text), Run)
    print("The run goes on.")


async def whole_output(client: Client, run_id: str, call_id: str) -> AsyncIterator[str]:
    request = ReadOutputRequest(run_id=run_id, call_id=call_id)
    while True:
        piece = await client.call(request, ReadOutputResponse)
        yield piece.text
        if not piece.next_offset:
            return
        request.offset = piece.next_offset


async def print_output(run_id: str, call_id: str) -> None:
    async with connect() as client:
        async for piece in whole_output(client, run_id, call_id):
            sys.stdout.write(plain(piece))
    if sys.stdout.isatty() and not piece.endswith("\n"):
        print()


async def save_image(image_id: str, name: str) -> None:
    async with connect() as client:
        image = await client.call(ReadImageRequest(image_id=image_id), ReadImageResponse)
    write_new(name, image.data)


def spending(spend: Spend) -> str:
    used = f"{round_tokens(spend.input_tokens)} in, {round_tokens(spend.output_tokens)} out"
    unpriced = " + unpriced calls" if spend.unpriced else ""
    return f"Today: {count(spend.runs, 'run')} · {used} · {dollars(spend.cost_usd)}{unpriced}"
