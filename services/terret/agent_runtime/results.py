"""Turns what became of a call into its `tool_finished` event."""

from collections.abc import Sequence

from terret.agent_runtime.run_state import Call
from terret.agent_runtime.tools.base import Outcome
from terret.agent_runtime.tools.wording import listed
from terret.v1 import events_pb2 as pb

_SUMMARY_CHARACTERS = 200
# Room for the line that says what was left out.
_MARKER_BYTES = 300


def finished(call: Call, outcome: Outcome, limit: int) -> tuple[pb.Event, bytes | None]:
    """Also gives the whole result, where the event holds a shortened one."""
    whole = outcome.text.encode(errors="replace")
    summary = _clean(outcome.summary)
    status = pb.TOOL_STATUS_ERROR if outcome.failed else pb.TOOL_STATUS_OK
    result = pb.ToolFinished(
        call_id=call.called.call_id,
        status=pb.TOOL_STATUS_UNKNOWN if outcome.unknown else status,
        output=shorten(whole, limit, call.called.call_id),
        summary=summary if len(summary) <= _SUMMARY_CHARACTERS else f"{summary[:_SUMMARY_CHARACTERS]}…",
        diff=_clean(outcome.diff),
        changed_files=map(_clean, outcome.changed_files),
        seen_files={_clean(path): digest for path, digest in outcome.seen_files.items()},
        todos=outcome.todos,
        images=[picture.ref for picture in outcome.pictures],
        malformed=outcome.malformed,
        owner_only=outcome.owner_only,
    )
    return pb.Event(tool_finished=result), whole if len(whole) > limit else None


def refused(call: Call, status: pb.ToolStatus, text: str, summary: str) -> pb.Event:
    return pb.Event(
        tool_finished=pb.ToolFinished(call_id=call.called.call_id, status=status, output=text, summary=summary)
    )


def decider(call: Call) -> str:
    if call.request and call.request.assessment.approvers and call.decision:
        # Of several approvers, the first made any edit.
        return f"The user {call.decision.decided_by.partition(' ')[0]}"
    return "The user"


def denied(call: Call, decision: pb.ApprovalDecided) -> pb.Event:
    if decision.expired:
        text = "Nobody answered the request for approval before it expired, so this call was denied."
        return refused(call, pb.TOOL_STATUS_DENIED, text, "expired")
    said = f"They said: {decision.reason}" if decision.reason else "Do not try it again unless asked."
    return refused(call, pb.TOOL_STATUS_DENIED, f"{decider(call)} denied this call. {said}", "denied")


def interrupted(call: Call, cause: str, output: str, changed: Sequence[str]) -> pb.Event:
    text = f"{cause} while this call ran, so its outcome is unknown. Check what it did before you repeat it."
    if changed:
        text += f"\nThese files changed: {listed(changed, 20)}."
    if output:
        text += f"\nIts last output:\n{output}"
    event = refused(call, pb.TOOL_STATUS_UNKNOWN, _clean(text), "interrupted: it may have had some of its effect")
    event.tool_finished.changed_files.extend(map(_clean, changed))
    return event


def shorten(whole: bytes, limit: int, call_id: str) -> str:
    """Keeps both ends, since commands often end with what matters most."""
    if len(whole) <= limit:
        return whole.decode()
    room = max(limit - _MARKER_BYTES, 60)
    head = whole[: room * 2 // 3].decode(errors="ignore")
    tail = whole[-(room // 3) :].decode(errors="ignore")
    offset = len(head.encode())
    return (
        f"{head}\n[Truncated: {len(whole) - offset - len(tail.encode()):,} of {len(whole):,} bytes are left out here. "
        f'To read them, call read_output with call_id "{call_id}" and offset {offset}.]\n{tail}'
    )


def _clean(text: str) -> str:
    """File names can hold bytes that are not text, which protobuf refuses."""
    return text.encode(errors="replace").decode()
