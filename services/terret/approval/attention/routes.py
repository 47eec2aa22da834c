"""Chooses how something that waits reaches a person. It can delay an approval, and has no way to grant one."""

from dataclasses import dataclass

from terret.foundation.settings.attention import Attention
from terret.v1 import attention_pb2 as pb
from terret.v1.approvals_pb2 import RISK_HIGH


@dataclass(frozen=True)
class Route:
    route: pb.AttentionRoute
    reason: str
    # The longest that it is held back.
    seconds: float = 0
    # It interrupts at once, and takes nothing else along.
    alone: bool = False


def choose(kind: pb.NeedKind, inputs: pb.AttentionInputs, settings: Attention) -> Route:
    timing = _timing(kind, inputs, settings)
    if why := _needs_a_close_look(kind, inputs):
        return Route(pb.ATTENTION_ROUTE_REQUIRE_HUMAN, f"{why} {timing.reason}", timing.seconds, timing.alone)
    return timing


def _needs_a_close_look(kind: pb.NeedKind, inputs: pb.AttentionInputs) -> str:
    if inputs.approvers:
        return "It needs approvers."
    if kind == pb.NEED_KIND_CONFLICT:
        return "Its agent can go no further."
    return "It needs review." if kind == pb.NEED_KIND_APPROVAL and inputs.risk == RISK_HIGH else ""


def _timing(kind: pb.NeedKind, inputs: pb.AttentionInputs, settings: Attention) -> Route:
    now, defer = pb.ATTENTION_ROUTE_INTERRUPT, pb.ATTENTION_ROUTE_DEFER
    if kind == pb.NEED_KIND_PROPOSAL:
        if inputs.approvers:
            return Route(now, "They are told at once.", alone=True)
        return Route(defer, "A proposal holds nothing up.", settings.proposal_seconds)
    if inputs.at_chat:
        return Route(now, "It comes from the person's own chat.", alone=True)
    if not settings.batching:
        return Route(now, "Batching is off.", alone=True)
    unreliable = inputs.HasField("reliability") and inputs.reliability < settings.reliable_from
    if busy := _why_busy(inputs, settings):
        if kind == pb.NEED_KIND_QUESTION and inputs.may_proceed and settings.proceed and not unreliable:
            return Route(pb.ATTENTION_ROUTE_PROCEED, busy, settings.proceed_seconds)
        return Route(defer, busy, settings.defer_seconds)
    if inputs.risk == RISK_HIGH:
        return Route(now, "Its risk is high.")
    if unreliable:
        return Route(now, f"Its agent's record, {inputs.reliability:.2f}, is below {settings.reliable_from:g}.")
    if inputs.held + 1 >= settings.batch_size:
        return Route(now, "It fills a batch.")
    return Route(pb.ATTENTION_ROUTE_BATCH, "Other agents may soon ask too.", settings.batch_seconds)


def _why_busy(inputs: pb.AttentionInputs, settings: Attention) -> str:
    if inputs.interruptions >= settings.hourly_budget:
        return f"The hour's budget of interruptions, {settings.hourly_budget}, is spent."
    if inputs.backlog >= settings.backlog:
        return f"The backlog of unanswered requests is {inputs.backlog}."
    return ""
