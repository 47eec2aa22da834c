"""Finds the evidence of claims again, as it is today."""

from collections.abc import Sequence

from terret.foundation.db import Pool
from terret.scientia_atlas.traits.learning import digest_of
from terret.scientia_atlas.traits.store import Evidence
from terret.v1.atlas_gate_parts_pb2 import AtlasFinding
from terret.v1.atlas_parts_pb2 import EvidenceBundle


async def bundles_of(pool: Pool, findings: Sequence[AtlasFinding]) -> dict[str, EvidenceBundle]:
    """By claim. One is left out if any of its samples has been removed, or has become local-only."""
    evidence, bundles = Evidence(pool), {}
    for claim in (claim for finding in findings for claim in finding.claims):
        windows = await evidence.windows(claim.profile.profile_id, claim.window_ids)
        if digest_of(windows) == claim.profile.evidence_digest:
            bundles[claim.claim_id] = EvidenceBundle(profile=claim.profile, windows=windows)
    return bundles
