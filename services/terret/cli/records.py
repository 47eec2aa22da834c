"""The commands that list, show and decide: `runs`, `approvals` and `models`."""

import sys
from collections.abc import Sequence

from google.protobuf.message import Message

from terret.cli.connection import connect, stored_events
from terret.cli.listing import local_time, print_fields, print_json, print_table, remark
from terret.cli.text import cost, dollars, one_line, plain, round_tokens, shorten, tokens, visible
from terret.foundation import codec
from terret.foundation.codec import enum_name
from terret.v1.approvals_pb2 import (
    Approval,
    ApprovalStatus,
    ApproveRequest,
    DenyRequest,
    GetApprovalRequest,
    ListApprovalsRequest,
    ListApprovalsResponse,
)
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import RunStatus
from terret.v1.models_pb2 import ListModelsRequest, ListModelsResponse, Model
from terret.v1.runs_pb2 import (
    AnswerRunRequest,
    CancelRunRequest,
    GetRunRequest,
    ListRunsRequest,
    ListRunsResponse,
    ReadOutputRequest,
    ReadOutputResponse,
    Run,
)


def _print_list(
    items: Sequence[Message], header: list[str], rows: list[list[str]], none: str, next_cursor: str, as_json: bool
) -> None:
    if as_json:
        print_json(items)
    elif rows:
        print_table(header, rows)
    else:
        remark(none)
    if next_cursor:
        remark(f"There are more. Add --cursor {next_cursor} for the next ones.")


async def list_runs(workspace: str | None, session_id: str, limit: int, cursor: str, as_json: bool) -> None:
    request = ListRunsRequest(session_id=session_id, limit=limit, cursor=cursor)
    async with connect() as client:
        if workspace is not None:
            from terret.cli.conversation import find_workspace

            request.workspace_id = (await find_workspace(client, workspace)).workspace_id
        page = await client.call(request, ListRunsResponse)
    header = ["RUN", "STARTED", "STATUS", "WORKSPACE", "MODEL", "COST", "PROMPT"]
    rows = [
        [
            run.run_id,
            local_time(run.created_at),
            enum_name(RunStatus, run.status),
            run.workspace.rpartition("/")[2],
            run.model,
            cost(run),
            shorten(one_line(run.prompt), 60),
        ]
        for run in page.runs
    ]
    _print_list(page.runs, header, rows, "No runs yet. `terret chat` starts one.", page.next_cursor, as_json)


async def show_run(run_id: str, full: bool, as_json: bool) -> None:
    async with connect() as client:
        run = await client.call(GetRunRequest(run_id=run_id), Run)
        request = ListApprovalsRequest(all=True, run_id=run_id, limit=500)
        approvals: list[Approval] = []
        while run.approval_ids:
            page = await client.call(request, ListApprovalsResponse)
            approvals += page.approvals
            if not page.next_cursor:
                break
            request.cursor = page.next_cursor
        approvals.reverse()
        events = [event async for event in stored_events(client, run_id)]
    if as_json:
        more = {"approvals": list(map(codec.encode, approvals)), "events": list(map(codec.encode, events))}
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
            "Started": local_time(run.created_at),
            "Session": run.session_id,
            "Workspace": run.workspace,
            "Mode": enum_name(Mode, run.mode) + (", local only" if run.local_only else ""),
            "Model": run.model,
            "Tokens": tokens(run),
            "Cost": cost(run),
            "Changed": list(run.changed_files) or "nothing",
            "Approvals": [f"{each.approval_id} {_status(each)}: {_subject(each)}" for each in approvals] or "none",
            "Trace": run.trace_id,
        }
    )
    print()
    transcript = Transcript(FilePage(sys.stdout), expand_hint="--full shows them", whole=full)
    for event in events:
        transcript.add(event)
    for event in transcript.waiting.values():
        transcript.show([*transcript.request(event), *map(Text, how_to_answer(event))])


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


async def print_output(run_id: str, call_id: str) -> None:
    request = ReadOutputRequest(run_id=run_id, call_id=call_id)
    async with connect() as client:
        while True:
            piece = await client.call(request, ReadOutputResponse)
            sys.stdout.write(plain(piece.text))
            if not piece.next_offset:
                break
            request.offset = piece.next_offset
    if sys.stdout.isatty() and not piece.text.endswith("\n"):
        print()


def _status(approval: Approval) -> str:
    return enum_name(ApprovalStatus, approval.status)


def _subject(approval: Approval) -> str:
    intent = approval.intent
    subject = visible(f"$ {intent.command}" if intent.command else intent.summary).replace("\n", "\\n")
    return shorten(subject, 100)


async def list_approvals(everything: bool, run_id: str, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = ListApprovalsRequest(all=everything, run_id=run_id, limit=limit, cursor=cursor)
        page = await client.call(request, ListApprovalsResponse)
    header = ["APPROVAL", "ASKED", "STATUS", "RUN", "REQUEST"]
    rows = [
        [each.approval_id, local_time(each.created_at), _status(each), each.run_id, _subject(each)]
        for each in page.approvals
    ]
    none = "No approvals yet." if everything else "Nothing waits for approval."
    _print_list(page.approvals, header, rows, none, page.next_cursor, as_json)
    if rows and not as_json:
        remark("`terret approvals show APPROVAL` gives the whole diff or command, and what it opens.")


async def show_approval(approval_id: str, as_json: bool) -> None:
    async with connect() as client:
        approval = await client.call(GetApprovalRequest(approval_id=approval_id), Approval)
    if as_json:
        print_json(approval)
        return

    from terret.cli.blocks import approval_lines
    from terret.cli.lines import FilePage

    print_fields(
        {
            "Approval": approval.approval_id,
            "Status": _status(approval),
            "Run": approval.run_id,
            "Asked": local_time(approval.created_at),
            "Decided": local_time(approval.decided_at),
            "By": approval.decided_by,
            "Reason": approval.decision_reason,
        }
    )
    print()
    page = FilePage(sys.stdout)
    page.print(approval_lines(approval.intent, approval.reason, page.width))


async def decide(approval_id: str, *, approve: bool, reason: str = "") -> None:
    request = (
        ApproveRequest(approval_id=approval_id) if approve else DenyRequest(approval_id=approval_id, reason=reason)
    )
    async with connect() as client:
        approval = await client.call(request, Approval)
    print(f"{_status(approval).capitalize()}: {_subject(approval)}")


def price(model: Model) -> str:
    if not (model.HasField("input_price") and model.HasField("output_price")):
        return "price unknown"
    return (
        f"${model.input_price:g} in, ${model.output_price:g} out" if model.input_price or model.output_price else "free"
    )


async def list_models(local_only: bool, as_json: bool) -> None:
    async with connect() as client:
        listed = await client.call(ListModelsRequest(local_only=local_only), ListModelsResponse)
    header = ["MODEL", "WHERE", "CONTEXT", "TOOLS", "PER MILLION TOKENS", "CALLS", "SPENT"]
    rows = [
        [
            model.name,
            "local" if model.local else "cloud",
            round_tokens(model.context),
            "native" if model.tools else "constrained",
            price(model),
            f"{model.calls:,}",
            dollars(model.spent_usd) if model.HasField("input_price") or model.spent_usd else "",
        ]
        for model in listed.models
    ]
    _print_list(listed.models, header, rows, "No models. `terret doctor` says what to do.", "", as_json)
    notes = [f"{each.provider} could not be asked: {each.problem}" for each in listed.problems]
    for model in () if as_json else listed.models:
        notes += [f"{model.name}: {model.warning}"] if model.warning else []
        notes += [f"{model.provider} failed lately: {model.problem}"] if model.problem else []
    for note in dict.fromkeys(notes):
        remark(note)
