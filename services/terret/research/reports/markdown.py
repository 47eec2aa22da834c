"""A report as Markdown. The model's own references and links are left out, and what a source holds stays text."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from terret.v1.grounding_parts_pb2 import CLAIM_VERDICT_CONTRADICTED, CLAIM_VERDICT_SUPPORTED, Claim
from terret.v1.reports_pb2 import Reference, Report
from terret.v1.research_parts_pb2 import INDEX_STATE_ANSWERED, INDEX_STATE_UNAVAILABLE

_TITLE_CHARACTERS = 120
_AUTHORS = 6
_HEADING = re.compile(r" {0,3}#{1,6}[ \t]+(\S.*)")
_OWN_LIST = re.compile(
    r"(?i)[#*_ \t]*(references?|sources?|bibliography|works cited|citations|further reading)[*_ \t]*(:|$)"
)
_OWN_ENTRY = re.compile(r"[-*+ \t]*\[\^?\w{1,20}\]:? ")
_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})")
_LINK = re.compile(r"!?\[([^\[\]\n]{0,500})\]\([^()\n]{0,2000}(?:\([^()\n]{0,500}\)[^()\n]{0,500})?\)")
# A code span, a bare address, or what could still open a tag or a link.
_INLINE = re.compile(r"(?<![`\\])(`[^`\n]{1,2000}`)(?!`)|((?:https?://|www\.)[^\s`<>]*[\w/])|\\?(<|(?<=\])[(:])")


def title(report: Report) -> str:
    heading = _HEADING.match(report.answer.lstrip())
    words = " ".join((heading[1].strip("#* ") if heading else report.question).split())
    return words if len(words) <= _TITLE_CHARACTERS else f"{words[: _TITLE_CHARACTERS - 1]}…"


def write(report: Report) -> str:
    body = "\n".join(_lines(report)).strip()
    parts = [body] if _HEADING.match(body) else [f"# {_text(report.title)}", body]
    if report.references:
        parts += ["## References", "\n".join(map(_reference, report.references))]
    if searches := list(dict.fromkeys(_searches(report))):
        parts += ["## Searches", "\n".join(searches)]
    return "\n\n".join(parts) + "\n"


def _lines(report: Report) -> Iterator[str]:
    answer, supported = _cited(report)
    fence, in_list = "", False
    for number, line in enumerate(answer.split("\n")):
        marker = _FENCE.match(line)
        if fence or marker:
            if not fence:
                yield f"{line[: len(line) - len(line.lstrip())]}*(This block was not checked.)*"
            closes = fence and line.strip().startswith(fence) and not line.strip().strip(fence[0])
            fence = "" if closes else fence or (marker[1] if marker else "")
            yield line
            continue
        if _OWN_LIST.match(line) or _HEADING.match(line):
            in_list = bool(_OWN_LIST.match(line))
        if number in supported or not (in_list or _OWN_ENTRY.match(line)):
            yield _INLINE.sub(_harmless, _LINK.sub(r"\1", line))
    # Or the references would be code.
    yield fence


def _harmless(found: re.Match[str]) -> str:
    return found[1] or (f"`{found[2]}`" if found[2] else f"\\{found[3]}")


def _cited(report: Report) -> tuple[str, set[int]]:
    """The answer with each verified citation as its number alone, and which lines hold a supported claim."""
    known = {reference.number for reference in report.references}
    pieces, supported, at, line = [], set[int](), 0, 0
    for claim in sorted(report.grounding.claims, key=lambda claim: claim.start):
        before, text = report.answer[at : claim.start], _claim(report.answer, claim, max(at, claim.start), known)
        first = line + before.count("\n")
        line, at = first + text.count("\n"), max(at, claim.end)
        if claim.verdict == CLAIM_VERDICT_SUPPORTED:
            supported.update(range(first, line + 1))
        pieces += [before, text]
    return "".join(pieces) + report.answer[at:], supported


def _claim(answer: str, claim: Claim, at: int, known: set[int]) -> str:
    # One pair of brackets can hold several citations.
    places: dict[tuple[int, int], dict[int, None]] = {}
    for citation in claim.citations:
        numbers = places.setdefault((citation.start, citation.end) if citation.end else (claim.end, claim.end), {})
        if citation.verified and citation.number in known:
            numbers[citation.number] = None
    text = ""
    for (start, end), numbers in sorted(places.items()):
        text = (text + answer[at:start]).rstrip(" ") + (f" [{', '.join(map(str, numbers))}]" if numbers else "")
        at = max(at, end)
    text += answer[at : claim.end]
    if claim.verdict == CLAIM_VERDICT_SUPPORTED:
        return text
    doubt = "contradicted by its source" if claim.verdict == CLAIM_VERDICT_CONTRADICTED else "not verified"
    return f"{text} *({doubt})*"


def _reference(reference: Reference) -> str:
    source, work = reference.source, reference.source.work
    authors = ", ".join(work.authors[:_AUTHORS]) + " et al" * (len(work.authors) > _AUTHORS)
    address = (
        (work.doi and f"https://doi.org/{quote(work.doi, safe='/:;()')}")
        or (work.arxiv_id and f"https://arxiv.org/abs/{quote(work.arxiv_id)}")
        or (quote(work.url, safe=":/?#@!$&()*+,;=%~") if work.url.startswith(("http://", "https://")) else "")
    )
    facts = [authors, work.title, work.venue, work.published, "" if address else source.source_id]
    line = ". ".join(_text(fact).removesuffix(".") for fact in dict.fromkeys(facts) if fact.strip()) or "Untitled"
    line += f". <{address}>" if address else "."
    line += "".join(f" **Notice: {_text(kind)}.**" for kind in dict.fromkeys(each.kind for each in work.notices))
    quotes = "".join(f"\n  - “{_text(words)}”" for words in reference.quotes)
    return f"- [{reference.number}] {line}{quotes}"


def _searches(report: Report) -> Iterator[str]:
    for search in report.searches:
        results = [
            f"{status.index} {status.found if status.state == INDEX_STATE_ANSWERED else '**unavailable**'}"
            for status in search.statuses
            if status.state in (INDEX_STATE_ANSWERED, INDEX_STATE_UNAVAILABLE)
        ]
        if results:
            yield f"- “{_text(search.query)}”: {', '.join(results)}"


def _text(text: str) -> str:
    line = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    return re.sub(r"[\\`*_\[\]<>|~$]|&(?=#?\w+;)|:(?=//)|(?<=www)\.", r"\\\g<0>", line)
