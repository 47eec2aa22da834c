"""Asks research how near a finding is to prior art."""

import json
from collections.abc import Collection

from terret.foundation.contracts import read_contract
from terret.foundation.db import Pool
from terret.foundation.errors import TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import NO_ONE, Caller
from terret.scientia_atlas.traits.definitions import TRAITS
from terret.v1 import novelty_pb2 as verdicts
from terret.v1.atlas_gate_parts_pb2 import AtlasFinding, FindingNovelty
from terret.v1.leaderboards_pb2 import AssessPriorArtRequest, PriorArt

THRESHOLDS: dict[str, float] = json.loads(read_contract("novelty.json"))["thresholds"]
_HERE_SECONDS = 10
_OUTSIDE_SECONDS = 50


def query_of(finding: AtlasFinding) -> str:
    """It has no figure, and neither the provider's name in the settings nor a model's folder."""
    traits = "; ".join(
        claim.profile.trait.replace("_", " ") for claim in finding.claims if claim.profile.trait in TRAITS
    )
    return f"{finding.subject.model.rpartition('/')[2]} language model: {traits}"


async def follow_leaderboards(pool: Pool, peers: Peers, finding_ids: Collection[str]) -> bool:
    """Compares each with the leaderboards, unless it has been with these. False if research did not answer."""
    rows = await pool.fetch("SELECT id, finding, novelty_mark FROM findings WHERE id = ANY ($1)", list(finding_ids))
    mark = None
    for finding_id, stored, known in rows:
        if known == mark:
            continue
        request = AssessPriorArtRequest(text=query_of(AtlasFinding.FromString(stored)), unless_mark=known)
        try:
            answer = await peers.call_once(request, PriorArt, NO_ONE, _HERE_SECONDS, wait_for_ready=False)
        except TerretError:
            return False
        if (mark := answer.mark) != known:
            query = "UPDATE findings SET novelty = $2, novelty_mark = $3 WHERE id = $1"
            await pool.execute(query, finding_id, answer.novelty.SerializeToString(), mark)
    return True


async def search(pool: Pool, peers: Peers, finding: AtlasFinding, caller: Caller, *, outside: bool) -> None:
    """A search that missed a source, or had no library, cannot take back the nearer work that an earlier one found."""
    request = AssessPriorArtRequest(text=query_of(finding), outside=outside)
    found = (await peers.call_once(request, PriorArt, caller, _OUTSIDE_SECONDS, wait_for_ready=False)).novelty
    stored = await pool.fetchval("SELECT searched_novelty FROM findings WHERE id = $1", finding.finding_id)
    kept = combined(stored, found.SerializeToString()) if found.gaps or not caller.owner else found
    query = "UPDATE findings SET searched_novelty = $2 WHERE id = $1"
    await pool.execute(query, finding.finding_id, kept.SerializeToString())


def combined(first: bytes, second: bytes) -> FindingNovelty:
    """The nearer work of two stored checks, with the gaps of the second where there is one."""
    if not (checks := [FindingNovelty.FromString(each) for each in (first, second) if each]):
        return FindingNovelty(verdict=verdicts.NOVELTY_VERDICT_INCOMPLETE, gaps=["Research has not answered yet."])
    nearest = max(checks, key=lambda check: check.overlap)
    both = FindingNovelty(
        **{name: getattr(nearest, name) for name in ("overlap", "lexical", "semantic", "nearest")},
        gaps=checks[-1].gaps,
        searched=sorted({place for check in checks for place in check.searched}),
        compared=max(check.compared for check in checks),
        checked_at=checks[-1].checked_at,
    )
    if both.gaps:
        both.verdict = verdicts.NOVELTY_VERDICT_INCOMPLETE
    elif both.overlap >= THRESHOLDS["similar"]:
        known = both.overlap >= THRESHOLDS["known"]
        both.verdict = verdicts.NOVELTY_VERDICT_KNOWN if known else verdicts.NOVELTY_VERDICT_SIMILAR
    else:
        both.verdict = verdicts.NOVELTY_VERDICT_NOVEL
    return both
