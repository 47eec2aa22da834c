"""Weighs a manuscript. Evidence, contradictions and overrides are read as they are now.

Claim coverage is the share of claims that evidence bears out. A sentence of the summary counts as one if it has a
figure or a citation, or names a model or a trait. Replayability is the share of the findings' claims whose samples give
the same profile again.

`_REMEDIES` lists the red lines. A figure in the summary, the title or a caption must be that of a claim on its model
and trait, or of its quoted source. It may be rounded, but an interval's end does not pass for the value. A cited work
must be in the library of whoever cited it or be an imported leaderboard, with that title and the quoted words. front.py
and comparing.py define the others that come from what people write.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from terret.foundation import live_settings
from terret.foundation.db import Pool
from terret.foundation.peers import Peers
from terret.scientia_atlas.findings import store as findings_store
from terret.scientia_atlas.findings.novelty import follow_leaderboards
from terret.scientia_atlas.gate import contradictions, front, judgements, scores
from terret.scientia_atlas.gate.comparing import Incomparable, compare
from terret.scientia_atlas.gate.examining import Examined, examine
from terret.scientia_atlas.gate.limits import check_front
from terret.scientia_atlas.gate.terms import TERMS
from terret.scientia_atlas.gate.writing import check_writing
from terret.v1 import atlas_gate_parts_pb2 as pb
from terret.v1.leaderboards_pb2 import ManuscriptCheck

DEFAULT_DISCLOSURE = (
    "Code computed every claim and chart from measurements of language models. No model wrote text or made a figure."
)
_REMEDIES = {
    "fabricated_citation": "Add the work to your library, and cite it by its own title and words.",
    "claim_evidence_mismatch": "State each figure as its claim does, or quote its source.",
    "undisclosed_ai_content": "Say in the disclosure what a model wrote or drew.",
    "ai_as_author": "Name only people as authors, and the model in the disclosure.",
    "forbidden_generated_figure": "Take out the figure or the venue.",
    "incomparable_delta": "Compare only with the same model's result on the same trait and suite.",
    "missing_replay_data": scores.REMAKE,
    "unresolved_contradiction": "Look into it, and then: terret atlas resolve ID RESOLUTION",
    "too_few_observations": "Run `terret atlas probe`, and make the edition again. Or leave the model out.",
    "incomplete_attribution": "Name the authors, the licence, each cited work's title and each figure's maker.",
    "unpinned_probe_suite": "Probe again with the suite as it is pinned, and make the edition again.",
}
_SHOWN = 5


async def weigh(pool: Pool, peers: Peers, manuscript: pb.Manuscript, venue: str = "") -> pb.GateResult:
    """`venue` counts as one more of the front's. Without a front, the evidence alone is weighed."""
    written = manuscript.front if manuscript.HasField("front") else None
    check_front(manuscript.front)
    finding_ids = [finding.finding_id for finding in manuscript.findings]
    answered = await follow_leaderboards(pool, peers, finding_ids)
    findings = await _with_todays_novelty(pool, manuscript.findings)
    claims = await examine(pool, findings)
    checked = await check_writing(peers, manuscript) if written and answered else ManuscriptCheck()
    answered, checked = answered and checked is not None, checked or ManuscriptCheck()

    result = pb.GateResult(terms_digest=TERMS.digest, manuscript_digest=_digest(manuscript))
    crossed = [*_of_evidence(findings, claims)]
    for each in await contradictions.open_against(pool, findings):
        about = " of ".join(filter(None, (each.trait, each.model or each.provider)))
        crossed.append(("unresolved_contradiction", f"A {each.kind} disputes {about}: {each.contradiction_id}."))
    if written:
        crossed += _of_front(written, findings, checked, venue)
        for wanted in written.comparisons if answered else ():
            try:
                result.comparisons.append(compare(wanted, claims, checked.results))
            except Incomparable as reason:
                crossed.append(("incomparable_delta", str(reason)))
    result.red_lines.extend(_red_lines(crossed))

    borne_out = (
        sum(one.has_evidence and not one.mismatched for one in claims) + checked.claims - len(checked.unsupported)
    )
    result.claim_coverage = round(borne_out / max(len(claims) + checked.claims, 1), 4)
    result.replayability = round(scores.mean(one.replays for one in claims), 4)
    if not answered:
        what = "An answer from the research service, which checks citations, figures and novelty."
        result.wanted.add(helps="research", what=what, how="terret status")
    for text in checked.unsupported:
        how = 'Give its figure as a claim does, cite a source as [1: "exact words"], or take it out.'
        result.wanted.add(helps="claim_coverage", what=f'Evidence for "{text}"', how=how)
    if stale := [str(one) for one in claims if one.has_evidence and not one.replays]:
        what = f"Claims under today's list of traits, in place of {', '.join(stale)}."
        result.wanted.add(helps="replayability", what=what, how=scores.REMAKE)
    for name, score in {
        "epistemic": scores.epistemic(claims, result.claim_coverage),
        "reproducibility": scores.reproducibility(claims),
        "novelty": scores.novelty(findings),
        "reliability": scores.reliability(claims),
        "metadata": scores.metadata(findings, claims, written),
    }.items():
        result.scores.add(name=name, weight=TERMS.weights[name], value=round(score.value, 4), basis=score.basis)
        result.wanted.extend(pb.GateWant(helps=name, what=want.what, how=want.how) for want in score.wanted)
    result.score = round(sum(score.weight * score.value for score in result.scores), 4)
    result.decision, result.reason = decide(result, answered)

    override = await judgements.override_of(pool, manuscript.target_id, result.manuscript_digest)
    # Red lines that could not be checked are not passed either.
    if override and not result.red_lines and (answered or override.decision != pb.WORTHINESS_PUBLISH):
        result.override_id, result.overridden = override.judgement_id, result.decision
        result.decision, result.reason = override.decision, f"Overridden by an admin. {result.reason}"
    return result


def decide(result: pb.GateResult, answered: bool) -> tuple[pb.Worthiness, str]:
    if result.red_lines:
        return pb.WORTHINESS_STOPPED, f"{'. '.join(line.title for line in result.red_lines)}."
    if not answered:
        return pb.WORTHINESS_ASK, "The research service did not answer, so not all could be checked."
    if result.score <= TERMS.abstain:
        return pb.WORTHINESS_ABSTAIN, f"The score is {result.score:g}, and at {TERMS.abstain:g} or less it abstains."
    short = [
        f"The {name} is {value:g}, and publishing needs {needed:g}."
        for name, value, needed in (
            ("score", result.score, TERMS.publish),
            ("claim coverage", result.claim_coverage, TERMS.claim_coverage),
            ("replayability", result.replayability, TERMS.replayability),
        )
        if value < needed
    ]
    if short:
        return pb.WORTHINESS_ASK, " ".join(short)
    return pb.WORTHINESS_PUBLISH, f"The score is {result.score:g}, and no red line is crossed."


async def _with_todays_novelty(pool: Pool, findings: Sequence[pb.AtlasFinding]) -> list[pb.AtlasFinding]:
    stored = await findings_store.named(pool, [finding.finding_id for finding in findings])
    novelties = {finding.finding_id: finding.novelty for finding in stored}
    return [
        pb.AtlasFinding(
            finding_id=each.finding_id, subject=each.subject, claims=each.claims, novelty=novelties.get(each.finding_id)
        )
        for each in findings
    ]


def _of_evidence(findings: Sequence[pb.AtlasFinding], claims: Sequence[Examined]) -> Iterator[tuple[str, str]]:
    samples: Counter[str] = Counter()
    for one in claims:
        samples[one.profile.subject.model] += one.profile.samples
        if not one.has_evidence:
            yield "missing_replay_data", f"Samples of {one} have been removed, or have become local-only."
        if one.mismatched:
            yield "claim_evidence_mismatch", f"The evidence of {one} does not give what is claimed."
        for digest in sorted(one.unpinned):
            yield (
                "unpinned_probe_suite",
                f"{one} was probed with {digest[:12]!r}, and contracts/probes.json is not that, as pinned.",
            )
    if not findings:
        yield "too_few_observations", "There is no finding."
    for model, count in samples.items():
        if count < TERMS.observations:
            yield "too_few_observations", f"The claims on {model} have {count} of the {TERMS.observations} needed."


def _of_front(
    written: pb.ManuscriptFront, findings: Sequence[pb.AtlasFinding], checked: ManuscriptCheck, venue: str
) -> Iterator[tuple[str, str]]:
    barred = {name.casefold() for name in live_settings.current().atlas.no_generated_figures}
    for key, details in (
        ("fabricated_citation", checked.false_citations),
        ("claim_evidence_mismatch", checked.mismatches),
        ("undisclosed_ai_content", front.undisclosed(written)),
        ("ai_as_author", front.ai_authors(written, [finding.subject.model for finding in findings])),
        (
            "forbidden_generated_figure",
            front.forbidden_figures(written, venue, {*TERMS.generated_figures_allowed} - barred),
        ),
        ("incomplete_attribution", front.unattributed(written)),
    ):
        yield from ((key, detail) for detail in details)


def _red_lines(crossed: Iterable[tuple[str, str]]) -> Iterator[pb.GateRedLine]:
    different = dict.fromkeys(crossed)
    for key, remedy in _REMEDIES.items():
        if details := [detail for line, detail in different if line == key]:
            more = f" There are {len(details) - _SHOWN} more." if len(details) > _SHOWN else ""
            yield pb.GateRedLine(
                key=key, title=TERMS.red_lines[key], detail=" ".join(details[:_SHOWN]) + more, remedy=remedy
            )


def _digest(manuscript: pb.Manuscript) -> str:
    claims = sorted(claim.claim_id for finding in manuscript.findings for claim in finding.claims)
    return hashlib.sha3_256(" ".join(claims).encode() + b"\0" + manuscript.front.SerializeToString()).hexdigest()
