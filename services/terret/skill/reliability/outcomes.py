"""What a fact about a run says of the skills that it used."""

from dataclasses import dataclass

from terret.v1.events_pb2 import RUN_STATUS_COMPLETED, RUN_STATUS_FAILED
from terret.v1.facts_pb2 import (
    RATING_BAD,
    RATING_GOOD,
    RUN_CHECK_FAILED,
    RUN_CHECK_PASSED,
    RUN_FACT_KIND_UNDONE,
    RunFact,
)


@dataclass(frozen=True)
class Outcome:
    name: str
    succeeded: bool | None
    # As a share of one rating.
    weight: float


RATED_GOOD = Outcome("rated_good", True, 1)
RATED_BAD = Outcome("rated_bad", False, 1)
CHECK_PASSED = Outcome("check_passed", True, 1)
CHECK_FAILED = Outcome("check_failed", False, 1)
# A loop can also come from a task that cannot be done.
FAILED = Outcome("failed", False, 0.75)
# People also undo good work, when they change their minds.
UNDONE = Outcome("undone", False, 0.5)
# Most poor answers complete too.
COMPLETED = Outcome("completed", True, 0.25)
INTERRUPTED = Outcome("interrupted", None, 0)

# A skill that was pinned, guessed or left from an earlier turn may have had no part in the run.
_BYSTANDER_SHARE = 0.5


def read(fact: RunFact, undone: bool) -> Outcome:
    """Of a rating and an undo that disagree, the later counts. Either replaces what the run's end said."""
    completed = fact.status == RUN_STATUS_COMPLETED
    # To take back half of a job, after a cancel or an outage, is only tidying up.
    undone = undone and completed
    # A person who cancels has seen the work, but one who rates an outage is rating the provider.
    if fact.rating == RATING_BAD and (fact.status != RUN_STATUS_FAILED or fact.model_at_fault):
        return RATED_BAD
    if fact.rating == RATING_GOOD and not (undone and fact.kind == RUN_FACT_KIND_UNDONE):
        return RATED_GOOD
    if fact.model_at_fault:
        return FAILED
    if fact.check == RUN_CHECK_FAILED:
        return CHECK_FAILED
    if undone:
        return UNDONE
    if fact.check:
        return CHECK_PASSED if fact.check == RUN_CHECK_PASSED else INTERRUPTED
    return COMPLETED if completed else INTERRUPTED


def weight(outcome: Outcome, chosen: bool) -> float:
    return outcome.weight * (1 if chosen else _BYSTANDER_SHARE)
