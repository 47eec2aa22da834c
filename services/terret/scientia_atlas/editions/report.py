"""What the report says. It follows from the edition's data and definitions alone, so a reader can make it again."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from google.protobuf.timestamp_pb2 import Timestamp

from terret.foundation.codec import enum_name
from terret.foundation.wording import count
from terret.scientia_atlas.editions import manifest
from terret.scientia_atlas.editions.charts import abridged, axis_for, figure
from terret.scientia_atlas.editions.document import (
    Block,
    Cell,
    Chart,
    Document,
    Interval,
    Items,
    Run,
    Section,
    Table,
    from_markdown,
    say,
)
from terret.scientia_atlas.traits.definitions import Trait
from terret.v1 import atlas_parts_pb2 as parts
from terret.v1.editions_pb2 import EditionClaim, EditionData, EditionGap, EditionKind

_KINDS = {"snapshot": "Snapshot", "draft": "Draft", "candidate": "Edition"}
_SOURCES = {
    parts.EVIDENCE_SOURCE_TRAFFIC: "Calls in use",
    parts.EVIDENCE_SOURCE_PROBE: "Probe suite",
    parts.EVIDENCE_SOURCE_PRIVATE_PROBE: "Private set",
}
# A refusal in use may be the right answer, so neither more nor fewer is better.
_UNRANKED = {"refusal_rate"}
_METHODS = (
    "Probes are tasks that code generates from a seed and scores. Each went to one endpoint, with no fallback. Results"
    " from use are counted from ordinary calls to the same endpoints, without their text and without local-only work.",
    "Samples that were taken together form a window. A Kalman filter turns a trait's windows into an estimate and a 95%"
    " interval, and starts afresh where the trait has changed by more than noise explains. Support is strong or"
    " supporting by the number of samples. Below a trait's minimum, nothing is claimed.",
)
_LIMITS = (
    "A result is of one model at one endpoint, on the dates given. The same weights can behave otherwise with another"
    " host, quantisation or template, and a provider can change a model without changing its name.",
    "The probes are short, synthetic and in English. They show particular abilities, and no overall quality.",
    "Models did not all get the same calls in use, so those results are no controlled comparison.",
    "An interval covers sampling noise and slow change, not a bias of the tasks. Where two overlap, their order"
    " in a chart may be chance. With many claims, about one in twenty can be expected to miss.",
)


@dataclass(frozen=True)
class Measured:
    """All that an edition has of one subject, by trait."""

    name: str
    claims: dict[str, tuple[str, EditionClaim]]
    gaps: dict[str, EditionGap]

    @property
    def last_verified(self) -> str:
        return max((day(claim.evidence.profile.window_ended) for _, claim in self.claims.values()), default="")


def day(time: Timestamp) -> str:
    return time.ToDatetime().date().isoformat()


def is_public_source(source: str) -> bool:
    """A DOI, an arXiv id or a web address. The others name something in a user's library."""
    pattern = r"(doi:\s*)?10\.\d{4,}/\S+|(arxiv:\s*)?(\d{4}\.\d{4,5}|[a-z.-]+/\d{7})(v\d+)?|https?://[^\s/@]+(/\S*)?"
    return re.fullmatch(pattern, source.strip(), re.IGNORECASE) is not None


def by_subject(data: EditionData) -> list[Measured]:
    found: dict[tuple[str, str], Measured] = defaultdict(lambda: Measured("", {}, {}))
    for number, claim in enumerate(data.claims, 1):
        profile = claim.evidence.profile
        found[profile.subject.model, profile.subject.endpoint].claims[profile.trait] = f"C{number}", claim
    for gap in data.gaps:
        found[gap.subject.model, gap.subject.endpoint].gaps[gap.trait] = gap
    models = Counter(model for model, _ in found)
    return [
        Measured(model if models[model] == 1 else f"{model} (endpoint {endpoint[:6]})", each.claims, each.gaps)
        for (model, endpoint), each in sorted(found.items())
    ]


def overview(data: EditionData) -> str:
    subjects = by_subject(data)
    if not data.claims:
        return f"{count(len(subjects), 'model')} had some measurements, but too few for any claim."
    began = min(day(claim.evidence.profile.window_began) for claim in data.claims)
    ended = max(each.last_verified for each in subjects)
    dates = f"on {ended}" if began == ended else f"between {began} and {ended}"
    claimed = count(sum(bool(each.claims) for each in subjects), "model")
    rest = f" Nothing is claimed of {count(len(data.gaps), 'other result')}." if data.gaps else ""
    return f"This report makes {count(len(data.claims), 'claim')} about {claimed}, from samples taken {dates}.{rest}"


def compose(data: EditionData, traits: Mapping[str, Trait], data_digest: str) -> Document:
    digests = {manifest.DATA: data_digest, manifest.TRAITS: data.traits_digest, manifest.PROBES: data.suite_digest}
    edition, front, subjects = data.edition, data.edition.front, by_subject(data)
    used = [each for each in traits.values() if any(each.key in s.claims or each.key in s.gaps for s in subjects)]
    sections = [
        Section("summary", "Summary", [say(overview(data), "lead"), *from_markdown(front.summary)]),
        Section("glance", "At a glance", [*_glance(subjects, used)]),
        Section("results", "Results", [*_charts(subjects, used, edition.created_at)]),
        Section("comparisons", "Comparisons", [say(each.text) for each in data.comparisons]),
        Section("coverage", "Coverage", [*_coverage(data, subjects, traits, used)]),
        Section("claims", "Claims and evidence", [*_claims(subjects, edition.created_at, data.suite_digest)]),
        Section("replies", "Providers' replies", [*_replies(data)]),
        Section("methods", "Methods and limits", [*_methods(data, used)]),
        Section("disclosure", "Disclosure", [*_disclosure(data)]),
        Section("references", "References", [*_references(data)]),
        Section("verify", "Check this report", [*_verification(digests)]),
    ]
    kind = _KINDS.get(enum_name(EditionKind, edition.kind), "")
    revised = f"revised {day(edition.revised_at)}" * (day(edition.revised_at) != day(edition.created_at))
    return Document(
        title=front.title,
        kicker=_joined("Provider Atlas", f"{kind} {edition.period}".strip(), day(edition.created_at), revised),
        authors=[
            (each.name, _joined(each.affiliation, each.orcid and f"ORCID {each.orcid}")) for each in front.authors
        ],
        totals=[
            (f"{len(subjects):,}", "model" if len(subjects) == 1 else "models"),
            (f"{len(data.claims):,}", "claim" if len(data.claims) == 1 else "claims"),
            (f"{sum(claim.evidence.profile.samples for claim in data.claims):,}", "samples behind them"),
            (max((each.last_verified for each in subjects), default="") or "Never", "last verified"),
        ],
        sections=[each for each in sections if each.blocks],
        footer=_joined(edition.edition_id, f"revision {edition.revision}", front.license, f"Terret {edition.version}"),
    )


def _joined(*pieces: str) -> str:
    return " · ".join(filter(None, pieces))


def _value(profile: parts.Profile, trait: Trait) -> str:
    return f"≥ {figure(profile.low, trait)}" if profile.at_least else figure(profile.value, trait)


def _span(profile: parts.Profile, trait: Trait) -> str:
    if profile.at_least:
        return "no failure reached"
    return f"{figure(profile.low, trait).removesuffix('%')}\u2013{figure(profile.high, trait).removesuffix('%')}"


def _profiles(subjects: Sequence[Measured], trait: Trait) -> list[parts.Profile]:
    return [each.claims[trait.key][1].evidence.profile for each in subjects if trait.key in each.claims]


def _glance(subjects: Sequence[Measured], used: Sequence[Trait]) -> Iterator[Block]:
    yield say(
        "Each cell has the estimate, with its 95% interval below. In a column, a stronger colour is a better result."
        " A dash means that it was not measured.",
        "note",
    )
    axes = {trait.key: axis_for(trait, found) for trait in used if (found := _profiles(subjects, trait))}

    def cell(subject: Measured, trait: Trait) -> Cell:
        if trait.key in subject.claims:
            label, claim = subject.claims[trait.key]
            profile = claim.evidence.profile
            span = "" if profile.at_least else _span(profile, trait)
            if span and profile.low >= 1000:
                span = f"{abridged(profile.low)}\u2013{abridged(profile.high)}"
            shade = None if trait.key in _UNRANKED else axes[trait.key].shade(profile.value)
            return Cell(_value(profile, trait), span, link=label, shade=shade)
        if gap := subject.gaps.get(trait.key):
            return Cell("no claim" if gap.awaits_finding else "too few", f"n = {gap.samples:,}", faint=True)
        return Cell("\u2013", faint=True)

    for source, caption in ("probe", "Measured by probes"), ("traffic", "Observed in use"):
        shown = [each for each in used if each.source == source]
        rows = [each for each in subjects if any(t.key in each.claims or t.key in each.gaps for t in shown)]
        if shown:
            titles = [each.title + (f" ({each.unit})" if each.type != "rate" else "") for each in shown]
            columns = [("Model", 2.4), *((title, 1.0) for title in titles)]
            yield Table(caption, columns, [[Cell(s.name), *(cell(s, t) for t in shown)] for s in rows], matrix=True)


def _charts(subjects: Sequence[Measured], used: Sequence[Trait], today: Timestamp) -> Iterator[Block]:
    if any(each.claims for each in subjects):
        yield say(
            "The dot is the estimate and the bar its 95% interval. A filled dot has strong support; a hollow one has"
            " fewer samples. A dashed line runs on where the probe ended before the model failed.",
            "note",
        )
    for trait in used:
        if not (profiles := _profiles(subjects, trait)):
            continue
        axis, rows = axis_for(trait, profiles), []
        for subject in subjects:
            if trait.key in subject.claims:
                label, claim = subject.claims[trait.key]
                each = claim.evidence.profile
                note = _joined("" if each.at_least else _span(each, trait), f"n = {each.samples:,}")
                note = _joined(note, "stale" * _is_stale(each, today), "changed" * each.HasField("drifted_at"))
                shown = each.low if each.at_least else each.value
                value, low, high = map(axis.place, (shown, each.low, each.high))
                strong, text = each.support == parts.SUPPORT_STRONG, Cell(_value(each, trait), note, link=label)
                rows.append((shown, Interval(subject.name, value, low, high, each.at_least, strong, text)))
        rows.sort(key=lambda row: row[0], reverse=trait.direction == "higher")
        scale = {"rate": "", "count": f" In {trait.unit}.", "magnitude": " The scale is logarithmic."}[trait.type]
        title = trait.title + (f" ({trait.unit})" if trait.type == "magnitude" else "")
        thin = [each.name for each in subjects if trait.key in each.gaps]
        yield Chart(
            title,
            trait.meaning + scale + f" {trait.direction.capitalize()} is better." * (trait.key not in _UNRANKED),
            axis.ticks(),
            [row for _, row in rows],
            f"Measured, but with no claim: {', '.join(thin)}." if thin else "",
        )


def _is_stale(profile: parts.Profile, today: Timestamp) -> bool:
    return profile.expires_at.seconds < today.seconds


def _coverage(
    data: EditionData, subjects: Sequence[Measured], traits: Mapping[str, Trait], used: Sequence[Trait]
) -> Iterator[Block]:
    def listed(names: Iterable[str]) -> Cell:
        return Cell(text) if (text := ", ".join(names)) else Cell("None", faint=True)

    def why(gap: EditionGap) -> str:
        trait = traits[gap.trait]
        if gap.awaits_finding:
            return f"{trait.title} (in no current finding)"
        if gap.samples < trait.min_samples:
            return f"{trait.title} ({gap.samples} of {count(trait.min_samples, 'sample')} needed)"
        return f"{trait.title} (too few recent or independent samples)"

    rows = [
        [
            Cell(each.name),
            Cell(f"{len(each.claims)} of {len(traits)}"),
            listed(map(why, each.gaps.values())),
            listed(t.title for t in used if t.key not in each.claims and t.key not in each.gaps),
            Cell(each.last_verified or "Never"),
        ]
        for each in subjects
    ]
    columns = ("Model", 2.6), ("Traits claimed", 1.3), ("Too little evidence", 3), ("Also not measured", 3)
    if never := [each.title for each in traits.values() if each not in used]:
        yield say(f"Not measured for any model: {', '.join(never)}.")
    else:
        columns = (*columns[:3], ("Not measured", 3))
    yield Table("What was and was not measured", [*columns, ("Last verified", 1.3)], rows)
    if data.unnamed:
        yield say(f"Left out because a file's path serves as the name: {count(data.unnamed, 'model')}.", "note")


def _claims(subjects: Sequence[Measured], today: Timestamp, suite: str) -> Iterator[Block]:
    def row(label: str, claim: EditionClaim) -> list[Cell]:
        profile, windows = claim.evidence.profile, claim.evidence.windows
        sources = ", ".join(sorted({_SOURCES[each.source] for each in windows}))
        if windows[-1].source == parts.EVIDENCE_SOURCE_PROBE and windows[-1].suite_digest != suite:
            sources = f"Another suite than this edition's ({windows[-1].suite_digest[:12] or 'not pinned'})"
        changed = f"changed {day(profile.drifted_at)}" * profile.HasField("drifted_at")
        return [
            Cell(label, anchor=label),
            Cell(claim.text),
            Cell(_joined(sources, count(len(windows), "window")), _joined(_support(profile), changed)),
            Cell(day(profile.window_ended), f"stale since {day(profile.expires_at)}" * _is_stale(profile, today)),
            Cell(profile.evidence_digest[:12], code=True),
        ]

    if any(each.claims for each in subjects):
        yield say(f"{manifest.DATA} has each claim's samples, under the digest whose start is given here.", "note")
    columns = [("Claim", 0.65), ("Statement", 5.2), ("Evidence", 2.3), ("Last verified", 1.25), ("Digest", 1.5)]
    for subject in subjects:
        if subject.claims:
            yield Table(subject.name, columns, [row(*each) for each in subject.claims.values()])


def _support(profile: parts.Profile) -> str:
    return "strong support" if profile.support == parts.SUPPORT_STRONG else "supporting"


def _replies(data: EditionData) -> Iterator[Block]:
    if not data.edition.replies:
        yield say("No reply from a provider is recorded.")
    for reply in data.edition.replies:
        yield say(reply.provider + ", which disputes a result" * reply.disputes, "heading")
        yield say(reply.text, "quote")
        yield say(_joined(reply.author, f"recorded by the publisher on {day(reply.recorded_at)}", reply.url), "note")


def _methods(data: EditionData, used: Sequence[Trait]) -> Iterator[Block]:
    yield from map(say, _METHODS)
    rows = [
        [
            Cell(each.title, each.key),
            Cell(each.meaning),
            Cell(f"{each.min_samples:,}"),
            Cell(f"{each.strong_samples:,}"),
            Cell(f"{each.expiry_hours:g} hours" if each.expiry_hours < 48 else f"{each.expiry_hours / 24:.3g} days"),
        ]
        for each in used
    ]
    columns = [("Trait", 2.4), ("Definition", 5), ("Fewest samples", 1.2), ("Strong from", 1.1), ("Stale after", 1.1)]
    yield Table("The traits", columns, rows)
    limits = [*_LIMITS]
    sources = {window.source for claim in data.claims for window in claim.evidence.windows}
    if parts.EVIDENCE_SOURCE_PRIVATE_PROBE in sources:
        limits.append("A private set's tasks are withheld. Its totals can be computed again, but it cannot be rerun.")
    yield say("Limits", "heading")
    yield Items([[Run(each)] for each in limits])


def _disclosure(data: EditionData) -> Iterator[Block]:
    front = data.edition.front
    yield say(front.disclosure.strip() or "The authors give no statement on the use of AI.")
    if front.summary_generated:
        yield say("A model wrote some of the summary.")
    for each in front.figures:
        yield say(_joined(f"Figure: {each.caption}", each.credit, "made by a generative model" * each.generated))
    yield say(f"Licence: {front.license}." if front.license else "No licence is given.")


def _references(data: EditionData) -> Iterator[Block]:
    if citations := data.edition.front.citations:
        lines = [
            [Run(each.title, "em"), Run(_joined(" ", each.source, each.quote and f"“{each.quote}”")[1:])]
            for each in citations
        ]
        yield Items(lines, start=1)


def _verification(digests: Mapping[str, str]) -> Iterator[Block]:
    yield from from_markdown(
        f"`{manifest.MANIFEST}` has the SHA3-256 of each of this edition's files, and its own is the edition's digest."
        f" `terret atlas verify {manifest.ARCHIVE} --digest DIGEST` computes the digests, each figure and this text"
        " again. It needs no server and no model. The report was made from these files:"
    )
    rows = [[Cell(name), Cell(digest, code=True)] for name, digest in digests.items()]
    yield Table("Its data and definitions", [("File", 1), ("SHA3-256", 5)], rows)
