"""Replays each claim, and sets it beside what is known today."""

import asyncio
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from terret.foundation.contracts import read_contract
from terret.foundation.db import Pool
from terret.scientia_atlas.findings.claims import sentence
from terret.scientia_atlas.findings.evidence import bundles_of
from terret.scientia_atlas.probes.store import is_pinned
from terret.scientia_atlas.probes.suite import PINNED, suite_digest
from terret.scientia_atlas.traits.definitions import TRAITS, Trait
from terret.scientia_atlas.traits.learning import replay
from terret.scientia_atlas.traits.store import Evidence
from terret.v1.atlas_gate_parts_pb2 import AtlasFinding, FindingClaim
from terret.v1.atlas_parts_pb2 import (
    EVIDENCE_SOURCE_PRIVATE_PROBE,
    EVIDENCE_SOURCE_TRAFFIC,
    EvidenceBundle,
    EvidenceWindow,
    Profile,
)


@dataclass
class Examined:
    profile: Profile
    # None if it has left contracts/traits.json.
    trait: Trait | None
    today: Profile | None
    has_evidence: bool = False
    replays: bool = False
    # The same list of traits gave another profile, or its sentence says something else.
    mismatched: bool = False
    # Those that its value rests on: none from before a drift.
    windows: list[EvidenceWindow] = field(default_factory=list)
    unpinned: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        return f"{self.profile.trait} of {self.profile.subject.model}"


async def examine(pool: Pool, findings: Sequence[AtlasFinding]) -> list[Examined]:
    claims = [claim for finding in findings for claim in finding.claims]
    bundles = await bundles_of(pool, findings)
    profiles = await Evidence(pool).profiles(ids=[claim.profile.profile_id for claim in claims])
    today = {profile.profile_id: profile for profile in profiles}
    windows = [window for bundle in bundles.values() for window in bundle.windows]
    private = {window.suite_digest for window in windows if window.source == EVIDENCE_SOURCE_PRIVATE_PROBE}
    pinned = {digest for digest in private if await is_pinned(pool, digest)}
    # An edition binds today's file, so neither an edited one nor an earlier suite will do.
    pinned |= {PINNED} & {suite_digest(read_contract("probes.json"))}
    return await asyncio.to_thread(
        lambda: [_one(claim, bundles.get(claim.claim_id), today, pinned) for claim in claims]
    )


def _one(
    claim: FindingClaim, bundle: EvidenceBundle | None, today: Mapping[str, Profile], pinned: Set[str]
) -> Examined:
    profile = claim.profile
    one = Examined(profile, TRAITS.get(profile.trait), today.get(profile.profile_id))
    if not bundle:
        return one
    one.has_evidence = True
    began = profile.window_began.ToMicroseconds()
    one.windows = [window for window in bundle.windows if window.began.ToMicroseconds() >= began]
    one.unpinned = {each.suite_digest for each in one.windows if each.source != EVIDENCE_SOURCE_TRAFFIC} - pinned
    if one.trait and one.trait.version == profile.traits_version:
        one.replays = replay(bundle) == profile
        one.mismatched = not one.replays or claim.text != sentence(profile, one.trait)
    return one
