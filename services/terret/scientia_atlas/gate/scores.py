"""The five scores. Each comes with what it was computed from, and with the evidence that would raise it.

Each is a mean over claims or findings, and contracts/worthiness.json weighs them. The formulas are the project's own
choice: they are not fitted to any reviewers' decisions, and a score is no probability.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from terret.scientia_atlas.findings.maker import is_recent
from terret.scientia_atlas.findings.novelty import THRESHOLDS
from terret.scientia_atlas.gate.examining import Examined
from terret.scientia_atlas.gate.terms import TERMS
from terret.v1.atlas_gate_parts_pb2 import AtlasFinding, FindingNovelty, GateWant, ManuscriptFront
from terret.v1.atlas_parts_pb2 import EVIDENCE_SOURCE_PROBE, Profile

# An interval that is wider than this share of the scale, or of the value, asks for more samples.
_WIDE = 0.3
REMAKE = "Make the edition again, from today's findings."


class Score(NamedTuple):
    value: float
    basis: str
    wanted: list[GateWant]


def mean(values: Iterable[float]) -> float:
    """Of nothing, 0."""
    return fmean([*values] or [0])


def epistemic(claims: Sequence[Examined], coverage: float) -> Score:
    depth, precision = mean(map(_depth, claims)), mean(map(_precision, claims))
    return Score(
        coverage * (0.6 * depth + 0.4 * precision),
        f"The claims have {depth:.0%} of the samples that make a trait strong, and a precision of {precision:.2f}. "
        f"Coverage is {coverage:.2f}.",
        [*_measure(claims, "More samples of", lambda one: _depth(one) < 1 or _precision(one) < 1 - _WIDE)],
    )


def _depth(one: Examined) -> float:
    return min(one.profile.samples / one.trait.strong_samples, 1) if one.trait else 0


def _precision(one: Examined) -> float:
    """One less the interval's width. A lower bound has only its lower half."""
    profile = one.profile
    width = 2 * (profile.value - profile.low) if profile.at_least else profile.high - profile.low
    scale = {"rate": 1, "count": max(profile.value, 1)}.get(one.trait.type if one.trait else "", profile.value)
    return max(1 - width / scale, 0) if scale else 0


def reproducibility(claims: Sequence[Examined]) -> Score:
    replayed = [one for one in claims if one.replays]
    return Score(
        mean(one.replays * (0.4 + 0.3 * _is_repeated(one) + 0.3 * _traceable(one)) for one in claims),
        f"Of {len(claims)} claims, {len(replayed)} replay, {sum(map(_is_repeated, replayed))} were measured more than "
        f"once, and {sum(_traceable(one) == 1 for one in replayed)} name every version, suite and seed.",
        [*_measure(replayed, "A second measurement of", lambda one: not _is_repeated(one))],
    )


def _is_repeated(one: Examined) -> bool:
    """The same seed gives the same tasks, which is no second measurement."""
    return len({window.seed or window.window_id for window in one.windows}) > 1


def _traceable(one: Examined) -> float:
    return mean(
        bool(window.versions)
        and window.suite_digest not in one.unpinned
        and (window.source != EVIDENCE_SOURCE_PROBE or bool(window.seed))
        for window in one.windows
    )


def novelty(findings: Sequence[AtlasFinding]) -> Score:
    wanted = []
    for finding in findings:
        if finding.novelty.gaps:
            what = f"A search for prior art on {finding.subject.model}. {finding.novelty.gaps[0]}"
            wanted.append(GateWant(what=what, how=f"terret atlas finding {finding.finding_id} --search"))
        if _distance(finding.novelty) < 1:
            what = (
                f"Something of {finding.subject.model} that {finding.novelty.nearest or 'the library'} does not have."
            )
            wanted.append(GateWant(what=what, how=f"terret atlas probe --model {finding.subject.model}"))
    complete = sum(not finding.novelty.gaps for finding in findings)
    nearest = max((finding.novelty.overlap for finding in findings), default=0)
    return Score(
        mean(_distance(each.novelty) * TERMS.novelty_credit.get(_reach(each.novelty), 0) for each in findings),
        f"The nearest prior art overlaps by {nearest:.2f}. "
        f"The search was complete for {complete} of {len(findings)} findings.",
        wanted,
    )


def _distance(novelty: FindingNovelty) -> float:
    """1 up to where a work is similar, and 0 from where it is known."""
    similar, known = THRESHOLDS["similar"], THRESHOLDS["known"]
    if novelty.overlap >= known:
        return 0
    return (known - novelty.overlap) / (known - similar) if novelty.overlap > similar else 1


def _reach(novelty: FindingNovelty) -> str:
    """The publisher chooses what the library and the leaderboards hold, so those can only lower a score."""
    if not novelty.HasField("checked_at"):
        return "unanswered"
    if not novelty.gaps:
        return "every_index"
    return "some_indexes" if {*novelty.searched} - {"library", "leaderboards"} else "no_index"


def reliability(claims: Sequence[Examined]) -> Score:
    standing = [one for one in claims if one.today and is_recent(one.profile) and _overlap(one.profile, one.today)]
    # The others are asked for under reproducibility.
    repeated = [one for one in standing if _is_repeated(one)]
    wanted = [*_measure(repeated, "A measurement, since its drift, of", lambda one: not _is_steady(one))]
    if fallen := [str(one) for one in claims if one not in standing]:
        wanted.append(GateWant(what=f"Newer claims: too old, or no longer so, are {', '.join(fallen)}.", how=REMAKE))
    return Score(
        sum(0.5 + 0.5 * _is_steady(one) for one in standing) / max(len(claims), 1),
        f"Of {len(claims)} claims, {len(standing)} are recent and agree with today's profile, and "
        f"{sum(map(_is_steady, standing))} of those held over two measurements without a drift.",
        wanted,
    )


def _overlap(one: Profile, other: Profile) -> bool:
    return one.low <= other.high and other.low <= one.high


def _is_steady(one: Examined) -> bool:
    return len(one.windows) > 1 and one.profile.drifted_at != one.profile.window_ended


def metadata(findings: Sequence[AtlasFinding], claims: Sequence[Examined], front: ManuscriptFront | None) -> Score:
    parts = {
        "each model's provider and endpoint": mean(bool(f.subject.provider and f.subject.endpoint) for f in findings),
        "the version that took each sample": mean(mean(bool(w.versions) for w in one.windows) for one in claims),
    }
    if front is not None:
        parts |= {
            "a title": bool(front.title.strip()),
            "a summary": bool(front.summary.strip()),
            "authors": bool(front.authors),
            "each author's affiliation or ORCID iD": mean(
                bool(a.affiliation.strip() or a.orcid) for a in front.authors
            ),
            "a licence": bool(front.license.strip()),
            "a disclosure": bool(front.disclosure.strip()),
        }
    missing = ", ".join(name for name, share in parts.items() if share < 1)
    return Score(
        mean(parts.values()),
        f"It lacks {missing}." if missing else "Nothing is missing.",
        [GateWant(what=f"The edition lacks {missing}.", how="Edit the edition.")] if missing and front else [],
    )


def _measure(claims: Sequence[Examined], what: str, lacks: Callable[[Examined], bool]) -> Iterator[GateWant]:
    """One for each model and way of measuring."""
    keys = defaultdict(list)
    for one in filter(lacks, claims):
        if one.trait:
            keys[one.profile.subject.model, one.trait.source].append(one.trait.key)
    for (model, source), traits in keys.items():
        how = f"terret atlas probe --model {model}" if source == "probe" else f"Use {model} for more work."
        yield GateWant(what=f"{what} {', '.join(traits)} for {model}.", how=how)
