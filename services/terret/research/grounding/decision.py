"""From coverage and contradictions: answer, ask or abstain."""

from collections import Counter

from terret.foundation.settings.research import GroundingSettings
from terret.foundation.wording import count
from terret.v1 import grounding_parts_pb2 as pb


def decide(grounding: pb.Grounding, admits: bool, needs_claims: bool, settings: GroundingSettings) -> None:
    """Fills in the counts, the decision and its reason. `admits` is that the answer says it found nothing."""
    total, verdicts = len(grounding.claims), Counter(claim.verdict for claim in grounding.claims)
    grounding.supported = verdicts[pb.CLAIM_VERDICT_SUPPORTED]
    grounding.contradicted = verdicts[pb.CLAIM_VERDICT_CONTRADICTED]
    grounding.without_evidence = verdicts[pb.CLAIM_VERDICT_NO_EVIDENCE]
    if not total:
        grounding.declined = admits
        grounding.decision = pb.GATE_DECISION_ABSTAIN if admits or needs_claims else pb.GATE_DECISION_ANSWER
        grounding.reason = "Nothing was found that answers it." if admits else "It makes no claim that can be checked."
        return
    grounding.coverage = grounding.supported / total
    unjudged = sum(any(fault.kind == pb.FAULT_KIND_UNJUDGED for fault in claim.faults) for claim in grounding.claims)
    counts = {"contradicted": grounding.contradicted, "without evidence": grounding.without_evidence - unjudged}
    others = "".join(f", {many} {what}" for what, many in (counts | {"not judged": unjudged}).items() if many)
    grounding.reason = f"{grounding.supported} of {count(total, 'claim')} supported{others}."
    if grounding.coverage >= settings.answer_coverage and all(map(_is_tolerable, grounding.claims)):
        grounding.decision = pb.GATE_DECISION_ANSWER
    elif (
        # What was not judged may yet be supported.
        (grounding.supported + unjudged) / total >= settings.ask_coverage
        and grounding.contradicted / total <= settings.ask_contradicted
    ):
        grounding.decision = pb.GATE_DECISION_ASK
    else:
        grounding.decision = pb.GATE_DECISION_ABSTAIN


def _is_tolerable(claim: pb.Claim) -> bool:
    """A few claims may go without a source. None may cite falsely, give a figure from nowhere or be contradicted."""
    lacks_source = pb.FAULT_KIND_UNCITED, pb.FAULT_KIND_UNSUPPORTED
    return not claim.faults or (not claim.citations and all(fault.kind in lacks_source for fault in claim.faults))
