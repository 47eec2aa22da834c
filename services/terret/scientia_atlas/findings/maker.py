"""Makes a finding where there is enough new evidence that may be published.

Each model at each endpoint has up to two: on its capability and on its provider's reliability. Claims never change. A
new finding supersedes the last when a trait gains or loses its claim, becomes strong, drifts or has enough new samples,
or when a claim's samples were removed or became local-only. If too little is left, it is withdrawn.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NoReturn

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.ids import new_id
from terret.foundation.peers import Peers
from terret.foundation.rpc import NO_ONE
from terret.foundation.schedule import every
from terret.foundation.subjects import EVERYONE
from terret.scientia_atlas.findings import novelty, store
from terret.scientia_atlas.findings.claims import sentence
from terret.scientia_atlas.findings.evidence import bundles_of
from terret.scientia_atlas.gate.terms import TERMS
from terret.scientia_atlas.traits.definitions import TRAITS
from terret.scientia_atlas.traits.store import Evidence
from terret.v1 import atlas_gate_parts_pb2 as pb
from terret.v1.atlas_parts_pb2 import SUPPORT_STRONG, SUPPORT_SUPPORTING, AtlasSubject, EvidenceBundle, Profile

_EVERY_SECONDS = 600
_KINDS = {"capability": pb.FINDING_KIND_MODEL_CAPABILITY, "reliability": pb.FINDING_KIND_PROVIDER_RELIABILITY}
_TITLES = {"capability": "What {} can do", "reliability": "How reliably {} is served"}


async def keep_finding(pool: Pool, bus: Bus, peers: Peers) -> NoReturn:
    async def work() -> None:
        if await make_due(pool):
            await bus.tell_of_change(EVERYONE)
        findings = await store.current(pool)
        await novelty.follow_leaderboards(pool, peers, [finding.finding_id for finding in findings])
        if live_settings.current().atlas.search_prior_art:
            for finding in (finding for finding in findings if finding.novelty.gaps):
                await novelty.search(pool, peers, finding, NO_ONE, outside=True)

    await every(pool, "findings", _EVERY_SECONDS, work, first_seconds=60)


async def current_findings(pool: Pool, peers: Peers) -> list[pb.AtlasFinding]:
    """First makes any that are due."""
    await make_due(pool)
    await novelty.follow_leaderboards(pool, peers, [finding.finding_id for finding in await store.current(pool)])
    return await store.current(pool)


def is_recent(profile: Profile) -> bool:
    return time.time() - profile.window_ended.seconds < TERMS.evidence_days * 86400


async def make_due(pool: Pool) -> bool:
    """Whether any finding was made or withdrawn."""
    # Read before the evidence, so that a slow replica cannot supersede a finding with what is older.
    earlier = {_topic(finding.kind, finding.subject): finding for finding in await store.current(pool)}
    evidence, changed = Evidence(pool), False
    claimable: defaultdict[str, list[Profile]] = defaultdict(list)
    for profile in filter(_is_claimable, await evidence.profiles()):
        claimable[_topic(_KINDS[TRAITS[profile.trait].kind], profile.subject)].append(profile)
    for topic in sorted({*earlier, *claimable}):
        last, profiles = earlier.get(topic), claimable[topic]
        if last and _state(profiles) == _state([claim.profile for claim in last.claims]):
            continue
        bundles = await evidence.bundles(ids=[profile.profile_id for profile in profiles])
        bundles = [bundle for bundle in bundles if _is_claimable(bundle.profile)]
        if not last or _outgrown(last, bundles) or len(await bundles_of(pool, [last])) < len(last.claims):
            changed |= await store.replace(pool, topic, last, _finding(bundles, last) if bundles else None)
    return changed


def _topic(kind: int, subject: AtlasSubject) -> str:
    return f"{kind} {subject.endpoint} {subject.model}"


def _is_claimable(profile: Profile) -> bool:
    enough = profile.support >= SUPPORT_SUPPORTING
    return enough and not profile.category and profile.trait in TRAITS and is_recent(profile)


def _state(profiles: Sequence[Profile]) -> set[tuple[str, int]]:
    return {(profile.evidence_digest + profile.profile_id, profile.traits_version) for profile in profiles}


def _outgrown(last: pb.AtlasFinding, bundles: Sequence[EvidenceBundle]) -> bool:
    claims = {claim.profile.trait: claim for claim in last.claims}
    if set(claims) != {bundle.profile.trait for bundle in bundles}:
        return True
    for bundle in bundles:
        now, claim = bundle.profile, claims[bundle.profile.trait]
        then, trait = claim.profile, TRAITS[now.trait]
        new = sum(len(window.samples) for window in bundle.windows if window.window_id not in claim.window_ids)
        # Traffic never stops, so what counts as enough of it grows with what is already claimed.
        enough = max(trait.min_samples, then.samples // 2 if trait.source == "traffic" else 0)
        became_strong = now.support == SUPPORT_STRONG != then.support
        drifted = now.HasField("drifted_at") and now.drifted_at != then.drifted_at
        if new >= enough or became_strong or drifted or now.traits_version != then.traits_version:
            return True
    return False


def _finding(bundles: Sequence[EvidenceBundle], last: pb.AtlasFinding | None) -> pb.AtlasFinding:
    subject, kind = bundles[0].profile.subject, TRAITS[bundles[0].profile.trait].kind
    finding = pb.AtlasFinding(
        finding_id=new_id("fnd"),
        kind=_KINDS[kind],
        subject=subject,
        title=_TITLES[kind].format(subject.model),
        supersedes=last.finding_id if last else "",
    )
    finding.created_at.GetCurrentTime()
    for bundle in sorted(bundles, key=lambda bundle: list(TRAITS).index(bundle.profile.trait)):
        finding.claims.add(
            claim_id=new_id("clm"),
            text=sentence(bundle.profile, TRAITS[bundle.profile.trait]),
            profile=bundle.profile,
            window_ids=[window.window_id for window in bundle.windows],
        )
    return finding
