"""All that can be said of a claim without a model: its sources, its quotes and its figures.

A quote may differ from its source in case, spacing, punctuation, ligatures and hyphens, but in no word, number or sign,
and an ellipsis may hide no negation. It needs four words, or a whole sentence or line. A bare citation is offered the
source's closest sentence, and a claim that cites nothing the three closest that the session has read.

A figure must be in the quoted sentences, or in one nearby on the same subject where the quote gives no other value. A
claim that copies a sentence must keep its numbers in their places. A figure that the quote has, but gives for something
else, is left to the judge.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, islice

from terret.research.grounding.citations import Cited
from terret.research.grounding.claims import Statement
from terret.research.grounding.figures import Figure, bears_out, figures_in, same_kind
from terret.research.grounding.numerals import bears_name, miscopied, named_numbers, names_in
from terret.research.grounding.source_text import QuoteFault, SourceText, Span
from terret.research.grounding.words import topics
from terret.research.library.passages import Cut, cut
from terret.v1 import grounding_parts_pb2 as pb
from terret.v1.research_parts_pb2 import Passage

# How many sentences from its quote a figure may stand, and how many other words its sentence must share with the claim.
_NEARBY = 15
_SHARED_WORDS = 2
_SUPPLIED_SENTENCES = 3
_SHOWN = 300


class Material:
    """One numbered source, or all that a session's tools have read. Each part's `text` is the whole of it."""

    def __init__(self, parts: Sequence[Passage]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(len(part.text) + 2 for part in parts)]

    @cached_property
    def index(self) -> SourceText:
        return SourceText("\n\n".join(part.text for part in self._parts))

    @cached_property
    def _cuts(self) -> list[Cut]:
        return cut(self.index.text)

    def part_of(self, sentence: int) -> int:
        return bisect_right(self._starts, self.index.sentences[sentence][0]) - 1

    def fill(self, citation: pb.Citation, quoted: Span) -> None:
        numbers = self.index.sentences_in(quoted)
        start, end = self.index.sentences[numbers[0]][0], self.index.sentences[numbers[-1]][1]
        which = self.part_of(numbers[0])
        part, shift = self._parts[which], self._starts[which]
        citation.verified, citation.quote_start, citation.quote_end = True, quoted[0] - shift, quoted[1] - shift
        about = {name: getattr(part, name) for name in ("document_id", "text_id", "source_id", "kind", "local_only")}
        citation.passage.CopyFrom(
            Passage(text=self.index.text[start:end], start=start - shift, end=end - shift, **about)
        )
        citation.passage.work.CopyFrom(part.work)
        citation.passage.work.ClearField("abstract")
        if part.text_id:
            place = self._cuts[max(bisect_right(self._cuts, quoted[0], key=lambda one: one.start) - 1, 0)]
            citation.passage.page, citation.passage.heading = place.page, place.heading


@dataclass
class Examined:
    claim: pb.Claim
    context: str
    # The sentences that the judge is to read.
    evidence: dict[tuple[Material, int], None] = field(default_factory=dict)
    # Quotes that Terret found, which are given to the claim only if the judge finds support in them.
    offers: list[tuple[pb.Citation, Material, int]] = field(default_factory=list)

    def fault(self, kind: pb.FaultKind, text: str, number: int = 0) -> None:
        if (fault := pb.ClaimFault(kind=kind, text=text, number=number)) not in self.claim.faults:
            self.claim.faults.append(fault)

    def passages(self) -> Iterator[str]:
        return (material.index.sentence(number) for material, number in self.evidence)

    def take_offers(self) -> None:
        for citation, material, number in self.offers:
            citation.quote, citation.supplied = material.index.sentence(number), True
            material.fill(citation, material.index.sentences[number])
            if not citation.number:
                self.claim.citations.append(citation)


def examine(statement: Statement, sources: Mapping[int, Material], read: Material | None) -> Examined:
    """A claim that comes back without a fault has evidence, and is for the judge."""
    claim = pb.Claim(text=statement.text, start=statement.start, end=statement.end)
    claim.verdict = pb.CLAIM_VERDICT_NO_EVIDENCE
    examined = Examined(claim, statement.context)
    for cited in statement.cited:
        citation = claim.citations.add(number=cited.number, quote=cited.quote, start=cited.start, end=cited.end)
        if (source := sources.get(cited.number)) is None:
            examined.fault(pb.FAULT_KIND_UNKNOWN_SOURCE, f"There is no source [{cited.number}].", cited.number)
        elif cited.quote is not None:
            _verify(examined, cited, citation, source)
        elif not (statement.listed or _offer(examined, source, citation)):
            examined.fault(pb.FAULT_KIND_MISSING_QUOTE, missing_quote(cited.number), cited.number)
    if not statement.cited and not (read and _offer(examined, read, None)):
        lacking = "Nothing that was read bears on it." if read else "It cites no source."
        examined.fault(pb.FAULT_KIND_UNCITED, lacking)
    if not statement.listed and (examined.evidence or not statement.cited):
        _check_figures(examined)
        if not any(fault.kind == pb.FAULT_KIND_ABSENT_FIGURE for fault in claim.faults):
            _check_numerals(examined)
    return examined


def missing_quote(number: int) -> str:
    return f"[{number}] has no quote, and none was found in that source that supports the claim."


def _verify(examined: Examined, cited: Cited, citation: pb.Citation, source: Material) -> None:
    try:
        spans = source.index.find(citation.quote)
    except QuoteFault as fault:
        text = f"The quote from [{cited.number}] {fault}."
        for number in source.index.closest(citation.quote, 1):
            text += f' The source has: "{_shown(source.index.sentence(number))}"'
            examined.evidence[source, number] = None
        examined.fault(pb.FAULT_KIND_SHORT_QUOTE if fault.short else pb.FAULT_KIND_ALTERED_QUOTE, text, cited.number)
        return
    source.fill(citation, (spans[0][0], spans[-1][1]))
    examined.evidence |= {(source, number): None for span in spans for number in source.index.sentences_in(span)}


def _offer(examined: Examined, material: Material, citation: pb.Citation | None) -> bool:
    """A bare citation can take one quote. A claim that cites nothing can take a few."""
    text = examined.claim.text
    found = material.index.closest(text, 1 if citation else _SUPPLIED_SENTENCES)
    for number in found:
        examined.evidence[material, number] = None
        examined.offers.append((citation or pb.Citation(), material, number))
    return bool(found)


def _check_figures(examined: Examined) -> None:
    text, quoted = examined.claim.text, list(examined.evidence)
    claimed = [figure for figure in figures_in(text) if not figure.loose]
    given = [figure for material, number in quoted for figure in material.index.figures(number)]
    unused = [figure for figure in given if not (figure.loose or any(bears_out(figure, one) for one in claimed))]
    for figure in claimed:
        # Otherwise one figure of the source's would bear out both ends of "24 to 24".
        if figure.repeated and not any(one.repeated and bears_out(one, figure) for one in given):
            examined.fault(pb.FAULT_KIND_ABSENT_FIGURE, f"The evidence does not have {figure.written} twice in a row.")
        if any(bears_out(one, figure) for one in given) or _is_name(figure, given, quoted):
            continue
        # Where the quote gives another value for the same thing, no other sentence can make up for it.
        rivals = [one.written for one in unused if same_kind(one, figure)]
        if not rivals and (found := next(_nearby(figure, text, quoted), None)):
            examined.evidence[found] = None
        else:
            instead = f", which has {', '.join(dict.fromkeys(rivals[:5]))}" if rivals else ""
            lacking = f"is not in the evidence{instead}" if quoted else "has no source"
            examined.fault(pb.FAULT_KIND_ABSENT_FIGURE, f"The figure {figure.written} {lacking}.")


def _is_name(figure: Figure, given: Sequence[Figure], quoted: Sequence[tuple[Material, int]]) -> bool:
    """Whether the 21 of "growth factor 21" is in the source in that way, or in the quote as "FGF21"."""
    if not figure.follows or any(one.follows == figure.follows for one in given):
        return False
    counts = figure.noun.endswith("s")
    return any(
        material.index.says(figure.follows, figure.written)
        or (not counts and any(name.number == figure.written for name in names_in(material.index.sentence(number))))
        for material, number in quoted
    )


def _check_numerals(examined: Examined) -> None:
    text, indexes = examined.claim.text, list(dict.fromkeys(material.index for material, _ in examined.evidence))
    copies = [miscopied(text, sentence) for sentence in examined.passages()]
    # Of several sentences with the same words, such as lines of a log, one that agrees is enough.
    for claimed, given in min((changes for changes in copies if changes is not None), key=len, default=[]):
        examined.fault(pb.FAULT_KIND_ABSENT_FIGURE, f"The source has {given} where the claim has {claimed}.")
    for name in names_in(text):
        kin = [index.names[name.letters] for index in indexes if name.letters in index.names]
        if kin and not any(
            name.number in index.names.get(name.letters, ()) or index.says(name.letters, name.number)
            for index in indexes
        ):
            theirs = ", ".join(islice(kin[0].values(), 3))
            examined.fault(pb.FAULT_KIND_ABSENT_FIGURE, f"The source has {theirs}, and never {name.written}.")
    for name in named_numbers(text):
        if indexes and not any(bears_name(index.numbers_for_names, name) for index in indexes):
            examined.fault(pb.FAULT_KIND_ABSENT_FIGURE, f"The source never has the number in {name.written}.")


def _nearby(figure: Figure, claim: str, quoted: Sequence[tuple[Material, int]]) -> Iterator[tuple[Material, int]]:
    """Sentences near a quote that give this figure, for the same sort of thing, on the claim's subject."""
    subject = topics(claim) - topics(figure.written)
    for material, centre in quoted:
        index = material.index
        for number in range(max(centre - _NEARBY, 0), min(centre + _NEARBY + 1, len(index.sentences))):
            if (
                material.part_of(number) == material.part_of(centre)
                and any(same_kind(one, figure) and bears_out(one, figure) for one in index.figures(number))
                and len(subject & index.topics(number)) >= _SHARED_WORDS
            ):
                yield material, number


def _shown(sentence: str) -> str:
    sentence = " ".join(sentence.split())
    return sentence if len(sentence) <= _SHOWN else f"{sentence[:_SHOWN]}…"
