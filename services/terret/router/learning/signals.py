"""What a fact about a run says of its model."""

from dataclasses import dataclass

from terret.v1.events_pb2 import RUN_STATUS_COMPLETED
from terret.v1.facts_pb2 import (
    RATING_BAD,
    RATING_GOOD,
    RUN_CHECK_FAILED,
    RUN_CHECK_PASSED,
    RUN_FACT_KIND_UNDONE,
    RunFact,
)
from terret.v1.grounding_parts_pb2 import GATE_DECISION_ANSWER


@dataclass(frozen=True)
class Signal:
    name: str
    # As a share of one rating.
    weight: float
    succeeded: bool | None

    @property
    def is_news(self) -> bool:
        """Only these are worth an embedding."""
        return self.name not in ("completed", "none")


GOOD = Signal("good", 1, True)
BAD = Signal("bad", 1, False)
# A check is as good a judge as a person, of what it covers.
CHECK_PASSED = Signal("check_passed", 1, True)
CHECK_FAILED = Signal("check_failed", 1, False)
# There was no answer, but a loop can also come from a task that cannot be done.
FAILED = Signal("failed", 0.75, False)
# People also undo good work, when they change their minds.
UNDONE = Signal("undone", 0.5, False)
# Most poor answers complete too. It counts as "did as expected", which dilutes failures and raises nothing.
COMPLETED = Signal("completed", 0.25, True)
NONE = Signal("none", 0, None)
# For a run whose every call was malformed. A model can recover from one, and still do the task.
_MALFORMED_WEIGHT = 0.5
# For a run whose every answer failed the grounding gate. The judge can be wrong, or the sources thin.
_UNGROUNDED_WEIGHT = 0.75


def read(fact: RunFact, undone: bool) -> Signal:
    """Of a rating and an undo that disagree, the later counts. Either replaces what the run's end said."""
    completed = fact.status == RUN_STATUS_COMPLETED
    if fact.rating == RATING_BAD:
        return BAD
    # To take back half of a job, after a cancel or an outage, is only tidying up.
    undone = undone and completed
    if fact.rating == RATING_GOOD and not (undone and fact.kind == RUN_FACT_KIND_UNDONE):
        return GOOD
    if fact.model_at_fault:
        return FAILED
    if fact.check == RUN_CHECK_FAILED:
        return CHECK_FAILED
    if undone:
        return UNDONE
    if fact.check:
        return CHECK_PASSED if fact.check == RUN_CHECK_PASSED else NONE
    if failures := fact.grounding.failures:
        passed = fact.grounding.decision == GATE_DECISION_ANSWER
        return Signal("ungrounded", _UNGROUNDED_WEIGHT * failures / fact.grounding.checks, passed)
    if fact.malformed_calls:
        share = fact.malformed_calls / max(fact.calls, fact.malformed_calls)
        return Signal("malformed", _MALFORMED_WEIGHT * share, False if share > 0.5 else completed or None)
    return COMPLETED if completed else NONE
