"""Reports assembled from SciFact's supported claims, faithful or with one planted fault in each claim.

The rules that plant faults know nothing of the checker, and nothing that they make is filtered out.
"""

import json
import random
import re
from dataclasses import dataclass, replace
from pathlib import Path

SCIFACT = Path(__file__).parents[3] / "shared/data/research/scifact"
_CLAIMS_IN_REPORT = 25
_NUMBER = re.compile(r"(?<!\S)\(?(\d+)")
_NUMBER_IN_NAME = re.compile(r"[A-Za-z]-?(\d+)")


@dataclass(frozen=True)
class Line:
    claim: str
    # One of the claim's rationales: the sentences that together support it.
    quotes: tuple
    source: str
    invented: bool = False


def faithful():
    with (SCIFACT / "corpus.jsonl").open() as rows:
        corpus = {str(row["doc_id"]): row for row in map(json.loads, rows)}
    with (SCIFACT / "claims_train.jsonl").open() as rows:
        claims = [row for row in map(json.loads, rows) if row["label"] == "SUPPORT"]
    return [
        Line(
            claim["claim"],
            tuple(" ".join(corpus[document]["abstract"][number].split()) for number in rationale["sentences"]),
            f"{corpus[document]['title']}\n\n{' '.join(corpus[document]['abstract'])}",
        )
        for claim in claims
        for document, rationales in claim["evidence"].items()
        for rationale in rationales
    ]


def planted(lines, seed):
    """By kind, each with the fault that must be reported."""
    chance = random.Random(seed)
    copied = [replace(line, claim=line.quotes[0]) for line in lines]
    return {
        "invented source": ("unknown_source", [replace(line, invented=True) for line in lines]),
        "altered quote": ("altered_quote", [_altered(line, chance) for line in lines]),
        "changed figure": ("absent_figure", _changed(lines, _NUMBER, chance)),
        "changed figure, in a claim that copies its quote": ("absent_figure", _changed(copied, _NUMBER, chance)),
        "changed digits in a name, such as p53": ("absent_figure", _changed(lines, _NUMBER_IN_NAME, chance)),
    }


def changed_figures(lines, seed):
    return _changed(lines, _NUMBER, random.Random(f"figures {seed}"))


def _altered(line, chance):
    """One inner word is replaced, dropped or negated."""
    words = line.quotes[0].split()
    at = chance.choice([at for at in range(1, len(words) - 1) if re.search(r"\w", words[at])])
    other = chance.choice(
        sorted(set(re.findall(r"[a-z]{4,}", line.source)) - set(re.findall(r"\w+", words[at].lower())))
    )
    words[at : at + 1] = chance.choice([[other], [], ["not", words[at]]])
    return replace(line, quotes=(" ".join(words), *line.quotes[1:]))


def _changed(lines, pattern, chance):
    """In each claim that has such a number, one is raised by 1 to 9, or multiplied by 2 or 10."""
    changed = []
    for line in lines:
        if found := list(pattern.finditer(line.claim)):
            number = chance.choice(found)
            value = int(number[1])
            other = chance.choice([value + chance.randint(1, 9), value * 2 or 1, value * 10 or 10])
            changed.append(replace(line, claim=f"{line.claim[: number.start(1)]}{other}{line.claim[number.end(1) :]}"))
    return changed


async def faults(user, lines):
    """For each line, the kinds of fault that the gateway reports in it without a model."""
    found = []
    for first in range(0, len(lines), _CLAIMS_IN_REPORT):
        some = lines[first : first + _CLAIMS_IN_REPORT]
        text, spans = "# Findings\n\n", []
        for number, line in enumerate(some, 1):
            cited = " ".join(f'[{number + len(some) * line.invented}: "{quote}"]' for quote in line.quotes)
            # Before the full stop and after it, in turn.
            written = f"- {line.claim.rstrip('. ')} {cited}.\n" if number % 2 else f"- {line.claim} {cited}\n"
            spans.append(range(len(text), len(text) + len(written)))
            text += written
        sources = [{"text": line.source} for line in some]
        checked = await user.post("/v1/research/check", text=text, sources=sources, without_judge=True)
        claims = checked["grounding"]["claims"]
        for span in spans:
            kinds = {fault["kind"] for claim in claims if claim["start"] in span for fault in claim["faults"]}
            found.append(kinds - {"unjudged"})
    return found
