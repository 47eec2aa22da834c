"""The red lines that are crossed by what people write: authors, disclosure, figures and credit.

Charts that code draws are not generated figures. OpenReview is not among the venues that take one, since each
conference has its own rule.
"""

import re
from collections.abc import Collection, Iterator

from terret.v1.atlas_gate_parts_pb2 import ManuscriptFront

_SURELY_AI = re.compile(
    r"\b(?:chat ?gpt|gpt|llm|copilot|chatbot|deepseek|qwen|smollm|language model|artificial intelligence)(?![a-z])"
)
# People have some of these names too, so a name is a model's only if it has no other words.
_MAYBE_AI = {"ai", "bard", "claude", "codex", "gemini", "gemma", "grok", "kimi", "llama", "mistral", "phi", "terret"}
# fmt: off
_OF_PRODUCTS = {
    "a", "agent", "an", "anthropic", "assistant", "b", "bot", "by", "chat", "code", "flash", "generative", "google",
    "haiku", "instruct", "k", "large", "meta", "microsoft", "mini", "model", "openai", "opus", "pro", "small", "sonnet",
    "the", "ultra", "v", "xai",
}
# fmt: on
_GIVES_ITSELF_AWAY = re.compile(r"\bas an? (?:AI|large language model)\b[^.]{0,30}\bI\b|my knowledge cut-?off", re.I)
_MACHINE = re.compile(r"\b(?:AI|LLMs?|models?|generat\w+|chat ?gpt|gpt|claude|gemini|copilot|midjourney|dall)\b", re.I)
_DENIES = re.compile(r"\b(?:no|not|none|never|nothing|without|neither|nor)\b|n['’]t\b", re.I)
_CLAUSE_ENDS = re.compile(r"[.;!?](?:\s|$)|\n\s*\n|\bbut\b|, and\b")
_CONTENT = {
    "summary": re.compile(r"\b(?:summary|abstract|text|prose|wrote|written|writing|drafted)\b", re.I),
    "figure": re.compile(r"\b(?:figures?|images?|pictures?|illustrations?|cover|artwork)\b", re.I),
}
_ORCID = re.compile(r"(?:https://orcid\.org/)?((?:\d{4}-){3}\d{3}[\dX])", re.ASCII)


def ai_authors(front: ManuscriptFront, models: Collection[str]) -> Iterator[str]:
    measured = {name.casefold() for model in models for name in (model, model.partition("/")[2])}
    for author in front.authors:
        name = author.name.casefold().strip()
        words = set(re.findall(r"[^\W\d_]+", name))
        if name in measured or _SURELY_AI.search(name) or (words & _MAYBE_AI and words <= _MAYBE_AI | _OF_PRODUCTS):
            yield f"{author.name!r} is an AI's name."


def undisclosed(front: ManuscriptFront) -> Iterator[str]:
    if not front.disclosure.strip():
        yield "The edition does not say what AI did in it."
        return
    admitted = [part for part in _CLAUSE_ENDS.split(front.disclosure) if not _DENIES.search(part)]
    generated = {
        "summary": front.summary_generated or bool(_GIVES_ITSELF_AWAY.search(front.summary)),
        "figure": any(figure.generated for figure in front.figures),
    }
    for what, words in _CONTENT.items():
        if generated[what] and not any(words.search(part) and _MACHINE.search(part) for part in admitted):
            yield f"A model made a {what}, and the disclosure does not say so."


def forbidden_figures(front: ManuscriptFront, venue: str, allowed: Collection[str]) -> Iterator[str]:
    if numbers := [str(number) for number, figure in enumerate(front.figures, 1) if figure.generated]:
        for name in sorted({name.strip().casefold() for name in (*front.venues, venue)} - {"", *allowed}):
            yield f"Figure {', '.join(numbers)} is generated, and {name!r} is not among the venues that take that."


def unattributed(front: ManuscriptFront) -> Iterator[str]:
    if not front.authors:
        yield "No author is named."
    if not front.license.strip():
        yield "No licence is given."
    for number, author in enumerate(front.authors, 1):
        if not author.name.strip():
            yield f"Author {number} has no name."
        if author.orcid and not _is_orcid(author.orcid.strip()):
            yield f"Author {number}'s ORCID iD is mistyped."
    yield from (f"[{number}] has no title." for number, each in enumerate(front.citations, 1) if not each.title.strip())
    for number, figure in enumerate(front.figures, 1):
        if not figure.credit.strip():
            yield f"Figure {number} has no credit."


def _is_orcid(text: str) -> bool:
    """Its last character is the check of ISO 7064 MOD 11-2."""
    if not (found := _ORCID.fullmatch(text)):
        return False
    digits, check = found[1][:-1].replace("-", ""), found[1][-1]
    total = 0
    for digit in digits:
        total = (total + int(digit)) * 2
    return check == "0123456789X"[(12 - total % 11) % 11]
