"""The one function from evidence to a profile. It reads no clock and no database, so anyone can run it again."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from datetime import timedelta

import orjson

from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.traits.definitions import TRAITS, Trait, find_trait
from terret.scientia_atlas.traits.kalman import Estimate as Estimate
from terret.scientia_atlas.traits.kalman import course as course
from terret.v1 import atlas_parts_pb2 as pb


def profile_id(subject: pb.AtlasSubject, category: str, key: str) -> str:
    named = orjson.dumps([subject.provider, subject.endpoint, subject.model, category, key])
    return f"prf_{hashlib.sha3_256(named).hexdigest()[:21]}"


def digest_of(windows: Sequence[pb.EvidenceWindow]) -> str:
    """SHA3-256. A private probe's run and seed are left out, since they are never published."""
    rows = [
        (
            *(each.window_id, each.began.ToMicroseconds(), each.ended.ToMicroseconds(), each.source),
            *(("", "") if each.source == pb.EVIDENCE_SOURCE_PRIVATE_PROBE else (each.probe_id, each.seed)),
            *(each.suite_digest, [*each.versions], each.local_only, each.one_user),
            # As hexadecimal, which has one spelling for each number.
            *([*map(float.hex, each.samples[:])], [*each.censored], each.resolution.hex()),
        )
        for each in windows
    ]
    return hashlib.sha3_256(orjson.dumps(rows)).hexdigest()


def check_window(trait: Trait, window: pb.EvidenceWindow) -> None:
    censored, count, most = window.censored, len(window.samples), trait.most
    if not count:
        problem = "has no samples"
    elif not all(0 <= each <= most for each in window.samples[:]):
        problem = f"has a sample that is not between 0 and {trait.most:g}"
    elif len(set(censored)) < len(censored) or not all(0 <= each < count for each in censored):
        problem = "calls a sample censored twice, or one that it does not have"
    elif not 0 <= window.resolution < math.inf:
        problem = "has a resolution that is negative or not a number"
    elif (window.source == pb.EVIDENCE_SOURCE_TRAFFIC) != (trait.source == "traffic") or not window.source:
        problem = f"is not from the trait's source ({trait.source})"
    else:
        return
    raise TerretError(Kind.INVALID, f"The window {window.window_id[:80]!r} of {trait.key} {problem}.")


def learn(trait: Trait, subject: pb.AtlasSubject, category: str, windows: Sequence[pb.EvidenceWindow]) -> pb.Profile:
    """`windows` are oldest first."""
    if not windows:
        raise TerretError(Kind.INVALID, f"There is no evidence of {trait.key}.")
    for window in windows:
        check_window(trait, window)
    return _profile(trait, subject, category, windows)


def replay(bundle: pb.EvidenceBundle, traits: Mapping[str, Trait] = TRAITS) -> pb.Profile:
    """Equal to the bundle's profile, unless that or its evidence has been changed."""
    claimed = bundle.profile
    return learn(find_trait(claimed.trait, traits), claimed.subject, claimed.category, bundle.windows)


def _profile(trait: Trait, subject: pb.AtlasSubject, category: str, windows: Sequence[pb.EvidenceWindow]) -> pb.Profile:
    estimates = course(trait, windows)
    now = estimates[-1]
    used = windows[now.first : now.last + 1]
    profile = pb.Profile(
        profile_id=profile_id(subject, category, trait.key),
        subject=subject,
        category=category,
        strength=trait.strength,
        trait=trait.key,
        value=now.value,
        low=now.low,
        high=now.high,
        variance=now.variance,
        at_least=now.at_least,
        samples=now.samples,
        window_began=used[0].began,
        window_ended=used[-1].ended,
        expires_at=used[-1].ended + timedelta(hours=trait.expiry_hours),
        evidence_digest=digest_of(windows),
        # Earlier windows show too, in `value_before` and in where the drift was found.
        local_only=any(each.local_only for each in windows),
        one_user=any(each.one_user for each in used),
        traits_version=trait.version,
    )
    # A change that was just proved must be able to act, so what it was proved against counts toward `strong`.
    evidence = _fresh_samples(trait, used)
    drift = next((each for each in estimates[::-1] if each.value_before is not None), None)
    if drift and drift.first == now.first:
        profile.drifted_at.CopyFrom(windows[drift.last].ended)
        profile.value_before = drift.value_before or 0
        if evidence >= trait.min_samples:
            evidence += sum(len(each.samples) for each in windows[: now.first])
    if profile.one_user or evidence < trait.min_samples:
        profile.support = pb.SUPPORT_INFORMATIONAL
    else:
        profile.support = pb.SUPPORT_STRONG if evidence >= trait.strong_samples else pb.SUPPORT_SUPPORTING
    return profile


def _fresh_samples(trait: Trait, windows: Sequence[pb.EvidenceWindow]) -> int:
    """Those since the profile last expired, so that one call after a long pause does not make it strong again."""
    count, expiry = 0, math.inf
    for window in windows:
        count = len(window.samples) + (count if window.ended.seconds <= expiry else 0)
        expiry = window.ended.seconds + trait.expiry_hours * 3600
    return count
