"""Has research check a manuscript's summary and citations against the claims."""

from collections.abc import Sequence

from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.scientia_atlas.findings.claims import amount
from terret.scientia_atlas.traits.definitions import TRAITS
from terret.v1.atlas_gate_parts_pb2 import Manuscript
from terret.v1.leaderboards_pb2 import CheckManuscriptRequest, ManuscriptCheck, ManuscriptFact

_SECONDS = 20


async def check_writing(peers: Peers, manuscript: Manuscript) -> ManuscriptCheck | None:
    """None if research did not answer."""
    request = CheckManuscriptRequest(front=manuscript.front, facts=_facts(manuscript))
    try:
        return await peers.call_once(request, ManuscriptCheck, Caller(manuscript.owner), _SECONDS, wait_for_ready=False)
    except TerretError as error:
        if error.kind is Kind.TOO_LARGE:
            raise
        return None


def _facts(manuscript: Manuscript) -> Sequence[ManuscriptFact]:
    findings = manuscript.findings
    profiles = [claim.profile for finding in findings for claim in finding.claims]
    counts = {
        "models": len({finding.subject.model for finding in findings}),
        "providers": len({finding.subject.provider for finding in findings}),
        "findings": len(findings),
        "claims": len(profiles),
        "traits": len({profile.trait for profile in profiles}),
        "samples": sum(profile.samples for profile in profiles),
    }
    days = {time.ToDatetime().date() for each in profiles for time in (each.window_began, each.window_ended)}
    dates = {text for day in days for text in (f"in {day.year}", f"on {day}")}
    facts = [ManuscriptFact(figures=[*(f"{count} {noun}" for noun, count in counts.items()), *sorted(dates)])]
    for profile in profiles:
        if trait := TRAITS.get(profile.trait):
            value, bounds = (profile.low, []) if profile.at_least else (profile.value, [profile.low, profile.high])
            facts.append(
                ManuscriptFact(
                    model=profile.subject.model,
                    names=[trait.title, trait.key, trait.key.replace("_", " ")],
                    figures=[amount(value, trait), f"{profile.samples} samples"],
                    bounds=[amount(bound, trait) for bound in bounds],
                )
            )
    return facts
