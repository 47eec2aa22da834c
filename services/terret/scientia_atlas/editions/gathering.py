"""Chooses what an edition claims, and takes out of it what is never published.

Results by category are left out, and so is a model that is named by a file's path. Of a private set, only the number of
samples with each score is given, without the seed or the order.
"""

import asyncio
import re
from collections.abc import Collection, Sequence

from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.scientia_atlas.editions.manifest import MAX_MODELS
from terret.scientia_atlas.editions.report import by_subject, is_public_source
from terret.scientia_atlas.findings.claims import sentence
from terret.scientia_atlas.findings.evidence import bundles_of
from terret.scientia_atlas.findings.maker import current_findings
from terret.scientia_atlas.traits.definitions import TRAITS
from terret.scientia_atlas.traits.learning import digest_of
from terret.scientia_atlas.traits.store import Evidence
from terret.v1 import atlas_parts_pb2 as parts
from terret.v1.atlas_gate_parts_pb2 import AtlasFinding, ManuscriptFront
from terret.v1.editions_pb2 import EDITION_KIND_SNAPSHOT, EditionClaim, EditionData, EditionGap

# Some servers name a model by its file, whose path can name a user.
_PATH = re.compile(r"[^/]*/(/|~|\\\\|[A-Za-z]:[\\/])")


async def gather(
    evidence: Evidence, peers: Peers, kind: int, models: Collection[str]
) -> tuple[EditionData, list[AtlasFinding]]:
    """A snapshot has today's profiles. The others claim only what a finding does, so that the gate weighs all of it."""
    known = [each for each in await evidence.profiles() if not each.category and each.trait in TRAITS]
    if lacking := sorted({*models} - {each.subject.model for each in known}):
        raise TerretError(Kind.CONFLICT, f"Nothing that can be published is known of {lacking[0][:200]!r}. Probe it.")
    known = [each for each in known if not models or each.subject.model in models]
    unnamed = {each.subject.model for each in known if _PATH.match(each.subject.model)}
    profiles = {each.profile_id: each for each in known if each.subject.model not in unnamed}
    chosen = {each.subject.model for each in profiles.values()}
    if not profiles:
        raise TerretError(Kind.CONFLICT, "There is no evidence that can be published. `terret atlas probe` makes some.")
    if len({(each.subject.model, each.subject.endpoint) for each in profiles.values()}) > MAX_MODELS:
        raise TerretError(Kind.TOO_LARGE, f"An edition has at most {MAX_MODELS} models. Name those that it is to have.")

    findings: list[AtlasFinding] = []
    if kind == EDITION_KIND_SNAPSHOT:
        bundles = [("", each) for each in await evidence.bundles(ids=profiles)]
    else:
        findings = [each for each in await current_findings(evidence.pool, peers) if each.subject.model in chosen]
        by_claim = await bundles_of(evidence.pool, findings)
        findings = [each for each in findings if all(claim.claim_id in by_claim for claim in each.claims)]
        bundles = [(each.finding_id, by_claim[claim.claim_id]) for each in findings for claim in each.claims]
    data = await asyncio.to_thread(assemble, bundles, [*profiles.values()])
    data.unnamed = len(unnamed)
    return data, findings


def assemble(bundles: Sequence[tuple[str, parts.EvidenceBundle]], profiles: Sequence[parts.Profile]) -> EditionData:
    """Each bundle comes with its finding's id. A profile that none of them bears out is a gap."""

    def place(profile: parts.Profile) -> tuple[str, str, int]:
        return profile.subject.model, profile.subject.endpoint, [*TRAITS].index(profile.trait)

    claims = [
        EditionClaim(text=sentence(each.profile, TRAITS[each.profile.trait]), finding_id=finding_id, evidence=each)
        for finding_id, each in sorted(bundles, key=lambda pair: place(pair[1].profile))
        if each.profile.support >= parts.SUPPORT_SUPPORTING and not each.profile.category
    ]
    for claim in claims:
        _keep_totals_only(claim.evidence)
    claimed = {each.evidence.profile.profile_id for each in claims}
    gaps = [
        EditionGap(
            subject=each.subject,
            trait=each.trait,
            samples=each.samples,
            awaits_finding=each.support >= parts.SUPPORT_SUPPORTING,
        )
        for each in sorted(profiles, key=place)
        if each.profile_id not in claimed
    ]
    data = EditionData(claims=claims, gaps=gaps)
    data.edition.model_count = len(by_subject(data))
    data.edition.claim_count, data.edition.thin_count = len(claims), len(gaps)
    return data


def _keep_totals_only(bundle: parts.EvidenceBundle) -> None:
    """The order of a private set's samples would tell which of its tasks a model passed."""
    for window in bundle.windows:
        if window.source == parts.EVIDENCE_SOURCE_PRIVATE_PROBE:
            window.seed = window.probe_id = ""
            censored = {*window.censored}
            ordered = sorted((sample, index in censored) for index, sample in enumerate(window.samples))
            window.samples[:] = [sample for sample, _ in ordered]
            window.censored[:] = [index for index, (_, is_bound) in enumerate(ordered) if is_bound]
            bundle.profile.evidence_digest = ""
    bundle.profile.evidence_digest = bundle.profile.evidence_digest or digest_of(bundle.windows)


def public_front(front: ManuscriptFront) -> ManuscriptFront:
    public = ManuscriptFront()
    public.CopyFrom(front)
    for citation in public.citations:
        if not is_public_source(citation.source):
            citation.source = ""
    return public
