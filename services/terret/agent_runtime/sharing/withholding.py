"""Takes out of an answer what is the owner's alone: instructions, skills, memories, rules, budgets, other sessions."""

import re
from pathlib import PurePath
from typing import Any

from google.protobuf.message import Message

from terret.v1 import events_pb2 as pb
from terret.v1.checks_pb2 import Check, CheckOutput, Checks
from terret.v1.grounding_parts_pb2 import (
    FAULT_KIND_ABSENT_FIGURE,
    FAULT_KIND_ALTERED_QUOTE,
    FAULT_KIND_CONTRADICTED,
    FAULT_KIND_SHORT_QUOTE,
    AnswerChecked,
    Claim,
)
from terret.v1.runs_pb2 import ListRunsResponse, ReadLogResponse, Run
from terret.v1.session_log_pb2 import ReadSessionLogResponse
from terret.v1.sessions_pb2 import ListSessionsResponse, Session
from terret.v1.workspaces_pb2 import WorkspaceSummary

WITHHELD = "(Only the owner sees this.)"

# The fields that a reader does not get, for each kind of stored event. One that is not listed is withheld whole.
EVENT_FIELDS: dict[str, tuple[str, ...]] = {
    "run_started": ("draft", "role"),
    "route_chosen": ("choice",),
    "epoch_started": ("system", "instructions"),
    "context_added": ("text", "digest"),
    "message": ("provider_data",),
    "message_reset": (),
    "tool_called": ("provider_data",),
    "approval_requested": ("approval_id", "reason", "assessment"),
    "approval_decided": ("approval_id",),
    "tool_started": (),
    "tool_finished": (),
    "question_asked": (),
    "run_paused": (),
    "answered": (),
    "notice": ("text",),
    "cancel_requested": (),
    "run_finished": (),
    "steered": (),
    "compacted": ("kept",),
    "model_failed": (),
    "made_local_only": (),
    "skills_listed": ("skills", "withdrawn", "total", "text"),
    "skill_activated": ("text", "folder"),
    "skill_dropped": ("text",),
    "memories_recalled": ("memories", "withdrawn", "relevant", "left_out", "text"),
    "memories_found": ("memory_ids",),
    "memory_changed": ("memory", "replaced_text"),
    "scratchpad_written": ("text",),
    "sources_given": ("sources",),
    "searched": (),
    "research_ended": ("report_id",),
    "answer_checked": (),
    "hook_ran": ("hook", "text", "for_model"),
    "call_parked": (),
    "call_woken": (),
    "children_started": (),
    # A child's session is not shared with its parent's, apart from what the parent's model is told.
    "child_asked": ("approval", "question", "pause"),
    "child_answered": ("decision",),
    "child_finished": (),
    "children_reported": (),
    "children_stopped": (),
    "team_mail_arrived": (),
    "team_messages_read": ("text", "messages"),
    "team_messages_passed": ("messages",),
    "team_shared": (),
    "agents_listed": ("text", "digest"),
}
# What a summary says of the turns before.
_EARLIER_TURNS = ("summary", "drafts", "kept_images")
_WORKSPACE_FIELDS = ("workspace_id", "name", "gone", "branch", "check_status", "url", "follows")
_REPEATS_SOURCE = FAULT_KIND_ALTERED_QUOTE, FAULT_KIND_SHORT_QUOTE, FAULT_KIND_ABSENT_FIGURE, FAULT_KIND_CONTRADICTED
# A refusal by a budget says what its owner has spent.
_AMOUNT = re.compile(r"\$[0-9][0-9,]*(\.[0-9]+)?")


def withhold(answer: Message, owner: str, alone: bool) -> None:
    """`alone` is for a run that is shared without its session. An empty `owner` leaves each item's as it is."""
    match answer:
        case pb.Event():
            answer.shared_by = owner
            _event(answer, alone)
            if answer.approval_requested.intent.memory:
                answer.approval_requested.intent.ClearField("diff")
        case Run():
            _mark(answer, owner)
            _clear(answer, "approval_ids", "trace_id")
            answer.error, answer.shared_alone = without_amounts(answer.error), answer.shared_alone or alone
        case Session():
            _mark(answer, owner)
            for active in answer.skills:
                active.ClearField("description")
        case WorkspaceSummary():
            _clear(answer, *(field.name for field, _ in answer.ListFields() if field.name not in _WORKSPACE_FIELDS))
            answer.shared_by, answer.path = owner, answer.name
        case Check():
            answer.ClearField("run_id")
        case CheckOutput():
            withhold(answer.check, owner, alone)
        case Checks() | ListRunsResponse() | ListSessionsResponse() | ReadLogResponse() | ReadSessionLogResponse():
            for field, items in answer.ListFields():
                for item in items if field.is_repeated else ():
                    withhold(item, owner, alone)
            if isinstance(answer, ReadLogResponse):
                answer.shared_by = owner
            elif isinstance(answer, ListRunsResponse) and owner:
                # It counts all of the owner's runs.
                answer.unsearched = min(answer.unsearched, 1)


def _mark(thing: Run | Session, owner: str) -> None:
    thing.shared_by, thing.workspace = owner or thing.shared_by, PurePath(thing.workspace).name


def _event(event: pb.Event, alone: bool) -> None:
    kind = event.WhichOneof("body") or ""
    if kind not in EVENT_FIELDS:
        event.notice.text = WITHHELD
        return
    if event.context_added.kind == pb.CONTEXT_KIND_ATTACHMENT or event.notice.takeover:
        return
    body = getattr(event, kind)
    _clear(body, *EVENT_FIELDS[kind])
    match body:
        case pb.Compacted() if alone:
            _clear(body, *_EARLIER_TURNS)
        case pb.ToolFinished() if body.owner_only:
            _clear(body, "images", "summary")
            body.output = WITHHELD
        case pb.ToolFinished() if body.status == pb.TOOL_STATUS_DENIED:
            # It may quote a rule. What a person said is in `approval_decided`.
            body.output = "This call was denied."
        case pb.SkillActivated():
            body.content.CopyFrom(type(body.content)(skill=body.content.skill))
        case AnswerChecked():
            body.summary, body.grounding.problem = map(without_amounts, (body.summary, body.grounding.problem))
            # Their evidence may be what an earlier turn read.
            _clear(body.grounding, *["claims"] * alone)
            for claim in body.grounding.claims:
                _without_library(claim)
        case _:
            _hide_amounts(body)
    for name in {"text", "reason", "system", "summary"}.intersection(EVENT_FIELDS[kind]):
        setattr(body, name, WITHHELD)
    if alone and event.compacted.summarised:
        event.compacted.summary = WITHHELD


def _hide_amounts(body: Message) -> None:
    match body:
        case pb.RunPaused():
            body.text = without_amounts(body.text)
        case pb.RouteChosen():
            body.reason = without_amounts(body.reason)
        case pb.RunFinished() | pb.ModelFailed() | pb.ChildrenStopped():
            body.error = without_amounts(body.error)
        case pb.ChildFinished():
            body.result.error = without_amounts(body.result.error)


def _without_library(claim: Claim) -> None:
    """A check holds more of a document than the model quoted. A fault does not say whose words it repeats."""
    for citation in claim.citations:
        if citation.passage.document_id:
            _clear(citation, "passage", *["quote"] * citation.supplied)
    for fault in claim.faults:
        if fault.kind in _REPEATS_SOURCE and any(citation.number for citation in claim.citations):
            fault.text = WITHHELD


def _clear(message: Any, *names: str) -> None:
    for name in names:
        message.ClearField(name)


def without_amounts(text: str) -> str:
    return _AMOUNT.sub("$…", text)
