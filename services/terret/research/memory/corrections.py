"""Finds the sentences in which a user tells a model how to work, and when two ask for the same. It calls no LLM."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from terret.foundation.errors import TerretError
from terret.foundation.vectors import keywords
from terret.research.memory import statements

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_LONGEST = 200
_MOST_IN_A_MESSAGE = 3
_CODE = re.compile(r"```.*?(```|\Z)|^\s*>.*?$", re.DOTALL | re.MULTILINE)
_SENTENCES = re.compile(r"(?<=[.!?])\s+|\n+")
_OPENER = re.compile(
    r"(?:(?:(?:no+|nope|wrong|stop|wait|hey|ugh)(?=\s*[,:!—-])|ok(?:ay)?|actually|also|and|but|please|pls|just|"
    r"(?P<again>(?:once )?again|remember(?: to| that)?|(?:as|like) i (?:said|told you)(?: before| earlier)?|"
    r"i(?:'ve| have)? (?:already )?(?:told|asked) you(?: before| already)?(?: to(?= )| that)?|"
    r"i said|i keep telling you(?: to)?|"
    r"for the (?:last|\w+) time|from now on|in (?:the )?future|next time|going forward)|"
    r"(?:can|could|would) you(?: please)?|you (?:should|must|need to|have to)|i (?:want|need) you to)\b[\s,:!—-]*)+",
    re.IGNORECASE,
)
_VERBS = (
    "use|write|run|put|keep|make|add|name|call|answer|reply|respond|indent|format|commit|ask|be|stick|prefer|install|"
    "sort|wrap|spell|test|check|leave|give|show|import|log|return|raise|quote|end|start|go with|do it|switch"
)
_DIRECTIVE = re.compile(
    rf"(?:don'?t|do not|not to|never|always|stop \w+ing|quit \w+ing|avoid|no more|only use)\b"
    rf"|(?:{_VERBS})\b.*\b(?:instead|rather than|not|never|always|every time|only|without)\b"
    r"|(?:we|i) (?:always |never |only |don'?t |do not )?(?:use|write|indent|prefer)\b"
    r"|(?:this|the|our) (?:project|repo|repository|codebase|team) (?:uses|doesn'?t use|does not use)\b"
    r"|it'?s \S+,? not \S+|\S+( \S+)?, (?:not|never) \S+( \S+)?$"
    r"|no (?!thanks|worries|problems)(\w+s( in [\w ]+)?|\w+( in [\w ]+)?,? please)\W*$",
    re.IGNORECASE,
)
_IMPERATIVE = re.compile(rf"(?:{_VERBS})\b", re.IGNORECASE)
_REBUKE = re.compile(r"(no+|nope|wrong|stop|ugh)\b", re.IGNORECASE)
# It is about this one case.
_ONE_OFF = re.compile(
    r"\b(this time|for now|today|right now|yet|this one|that one|never ?mind|don'?t (worry|bother|know|have|mind)|"
    r"prefer (not )?to|do (that|this|it)\W*$)|\d{3}",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"\b(?:don'?t|do not|doesn'?t|does not|never|stop|quit|avoid|no more|instead of|rather than|not|no|without|over)\b",
    re.IGNORECASE,
)
_DOUBLE_NEGATION = re.compile(r"(?i)\b(?:never|don'?t|do not)\b(.{1,200}?)\bwithout\b")
_CLAUSES = re.compile(r"[,;:—]|\s-\s|\bbut\b")
_CUES = re.compile(
    r"(?i)\b(us(?:e|es|ing)|always|instead|please|prefer|only|here|want|project|repo|add(?:ing)?|writ(?:e|ing)|"
    r"put(?:ting)?|run(?:ning)?|mak(?:e|ing)|keep|stick|every time|again|ever|file|code)\b"
)
_SAME_MEANING = 0.8
_NEAR_MEANING = 0.5
_MOST_WORDS = 0.66
_SOME_WORDS = 0.5


def corrections_in(message: str, *, answering: bool, denial: bool = False) -> list[str]:
    """Each as a sentence that stands by itself. A session's first message is not `answering` anything."""
    return list(dict.fromkeys(_corrections(message.replace("\u2019", "'"), answering, denial)))[:_MOST_IN_A_MESSAGE]


def _corrections(message: str, answering: bool, rebuked: bool) -> Iterator[str]:
    for sentence in _SENTENCES.split(_CODE.sub("", message)):
        if len(sentence := sentence.strip()) > _LONGEST:
            continue
        rebuked |= bool(_REBUKE.match(sentence))
        opener = _OPENER.match(sentence)
        again, rest = bool(opener and opener["again"]), sentence[opener.end() :] if opener else sentence
        asks = rest.endswith("?") and not (opener and "you" in opener[0].lower())
        directs = _DIRECTIVE.match(rest) or ((again or rebuked) and _IMPERATIVE.match(rest))
        if directs and (answering or again) and not asks and not _ONE_OFF.search(rest) and len(rest.split()) > 1:
            rest = re.sub(r"(?i)^not to\b", "do not", re.sub(r"(?i),? please\W*$", "", rest)).rstrip(".!? ")
            try:
                yield statements.checked(f"{rest[:1].upper()}{rest[1:]}.")
            except TerretError:
                continue


@dataclass(frozen=True)
class Wish:
    # The stems of what it asks for, and of what it asks to stop.
    wanted: frozenset[int]
    unwanted: frozenset[int]
    numbers: frozenset[str]
    vector: "NDArray[np.float32] | None"

    @classmethod
    def of(cls, text: str, vector: "NDArray[np.float32] | None") -> "Wish":
        wanted, unwanted = set(), set()
        for clause in _CLAUSES.split(text.rpartition(statements.UNDER)[2]):
            before, *after = _NEGATION.split(_DOUBLE_NEGATION.sub(r"\1", clause))
            wanted |= _stems(before)
            unwanted |= _stems(" ".join(after))
        both = wanted & unwanted
        return cls(frozenset(wanted - both), frozenset(unwanted - both), frozenset(re.findall(r"\d+", text)), vector)

    def agrees_with(self, other: "Wish") -> bool:
        """Embeddings put "tabs, not spaces" beside "spaces, not tabs", so the words must also point the same way."""
        same = len(self.wanted & other.wanted) + len(self.unwanted & other.unwanted)
        opposed = len(self.wanted & other.unwanted) + len(self.unwanted & other.wanted)
        if opposed >= max(same, 1) or (self.numbers and other.numbers and self.numbers != other.numbers):
            return False
        sizes = sorted(len(wish.wanted) + len(wish.unwanted) for wish in (self, other))
        if self.vector is None or other.vector is None:
            return same >= _MOST_WORDS * max(sizes[0], 1) and same >= _SOME_WORDS * sizes[1]
        cosine = float(self.vector @ other.vector)
        return bool(same) and (cosine >= _SAME_MEANING or (cosine >= _NEAR_MEANING and same >= _SOME_WORDS * sizes[0]))


def _stems(text: str) -> set[int]:
    return set(keywords.of_query(_CUES.sub(" ", text)).indices)
