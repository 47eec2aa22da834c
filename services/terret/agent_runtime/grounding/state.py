"""Where a run stands with the gate. It follows from the log, so the bound on send-backs survives a crash."""

from dataclasses import dataclass, field

from terret.v1 import grounding_parts_pb2 as pb
from terret.v1.common_pb2 import STOP_REASON_LENGTH
from terret.v1.events_pb2 import AssistantMessage
from terret.v1.facts_pb2 import GroundingOutcome


@dataclass
class GateState:
    # The latest reply, after those that the output limit cut off on the way to it.
    replies: list[AssistantMessage] = field(default_factory=list)
    last: pb.AnswerChecked | None = None
    # Since the run began, or a person was last asked.
    sent_back: int = 0
    _model: str = ""
    _checks: int = 0
    _failures: int = 0

    @property
    def answer(self) -> str:
        return "".join(reply.text for reply in self.replies)

    @property
    def settled(self) -> pb.AnswerChecked | None:
        """The check of the latest reply."""
        return self.last if self.last and self.last.message_id == self.replies[-1].message_id else None

    def note_reply(self, reply: AssistantMessage) -> None:
        goes_on = self.replies and self.replies[-1].stop_reason == STOP_REASON_LENGTH
        self.replies = [*self.replies, reply] if goes_on else [reply]

    def note_check(self, checked: pb.AnswerChecked) -> None:
        self.last, grounding = checked, checked.grounding
        if checked.action == pb.GATE_ACTION_ASKED:
            self.sent_back = 0
        self.sent_back += checked.action == pb.GATE_ACTION_SENT_BACK
        if self._model != self.replies[-1].model:
            self._model, self._checks, self._failures = self.replies[-1].model, 0, 0
        failed = writers_fault(grounding)
        self._checks += failed or grounding.decision == pb.GATE_DECISION_ANSWER
        self._failures += failed

    def outcome(self, mode: pb.GateMode, model: str) -> GroundingOutcome | None:
        """Of that model's answers."""
        if not self.last or model != self._model:
            return None
        grounding = self.last.grounding
        return GroundingOutcome(
            mode=mode,
            decision=grounding.decision,
            checks=self._checks,
            failures=self._failures,
            supported=grounding.supported,
            contradicted=grounding.contradicted,
            without_evidence=grounding.without_evidence,
            faults=sorted({fault.kind for claim in grounding.claims for fault in claim.faults}),
            judge=grounding.judge,
            incomplete=bool(grounding.problem),
        )


def writers_fault(grounding: pb.Grounding) -> bool:
    """It failed, and neither through an outage nor by saying that nothing was found."""
    if grounding.decision == pb.GATE_DECISION_ANSWER or grounding.declined:
        return False
    kinds = {fault.kind for claim in grounding.claims for fault in claim.faults}
    return not grounding.problem or bool(kinds - {pb.FAULT_KIND_UNJUDGED, pb.FAULT_KIND_UNCITED})
