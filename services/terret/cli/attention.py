"""`terret attention`."""

import time

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_list, remark
from terret.cli.text import duration, one_line, shorten
from terret.foundation.codec import enum_name
from terret.v1 import attention_pb2 as pb
from terret.v1.approvals_pb2 import Risk


def _outcome(need: pb.Need) -> str:
    closed = need.HasField("closed_at")
    if need.proceeded:
        return "went on unanswered"
    if need.interruption_id:
        seconds = need.told_at.seconds - need.created_at.seconds
        return (f"told after {duration(seconds)}" if seconds > 0 else "told at once") + ", waits" * (not closed)
    if closed:
        return "settled untold"
    left = duration(max(need.due_at.seconds - time.time(), 0))
    return f"goes on in {left}" if need.route == pb.ATTENTION_ROUTE_PROCEED else f"held, {left} at most"


def _inputs(inputs: pb.AttentionInputs) -> str:
    parts = [f"risk {enum_name(Risk, inputs.risk)}"] if inputs.risk else []
    parts += [f"record {inputs.reliability:.2f}"] if inputs.HasField("reliability") else []
    load = f"held {inputs.held}", f"backlog {inputs.backlog}", f"budget {inputs.interruptions}/{inputs.hourly_budget}"
    return ", ".join([*parts, *load])


async def list_attention(waiting: bool, why: bool, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListAttentionRequest(waiting=waiting, limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListAttentionResponse)
    header = ["ASKED", "FOR", "KIND", "ROUTE", *(("INPUTS", "REASON") if why else ("OUTCOME", "AGENT", "WHAT"))]
    rows = [
        [
            local_time(need.created_at),
            need.approval_id or (need.task_id if need.kind == pb.NEED_KIND_CONFLICT else need.run_id),
            enum_name(pb.NeedKind, need.kind),
            enum_name(pb.AttentionRoute, need.route).replace("_", " "),
            *(
                (_inputs(need.inputs), _reasons(need))
                if why
                else (_outcome(need), shorten(need.agent, 24), shorten(one_line(need.text), 60))
            ),
        ]
        for need in page.needs
    ]
    none = "Nothing waits for you." if waiting else "Nothing has asked for you yet."
    print_list(page.needs, header, rows, none, page.next_cursor, as_json)
    if rows and not as_json:
        hint = "" if why else " --why gives each route's inputs and reason."
        remark(f"Interruptions in the last hour: {page.interruptions}, of a budget of {page.hourly_budget}.{hint}")


def _reasons(need: pb.Need) -> str:
    later = need.told_because and need.told_because not in need.reason
    return f"{need.reason} Then: {need.told_because}" if later else need.reason
