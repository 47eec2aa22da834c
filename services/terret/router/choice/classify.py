"""What kind of task a prompt is, and how hard, from its words alone.

Only 2,000 characters are read, from the start, the middle and the end. A prompt that matches nothing is "general", and
never small talk. `make bench ARGS=categories` compares the categories with public labels, to which the word lists were
not fitted.
"""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from terret.router.choice import cues

# The complexity of a plain request of each kind. Where cues tie, the earlier category wins.
_BASE = {
    "summary": 0.25,
    "code": 0.45,
    "math": 0.4,
    "translation": 0.25,
    "writing": 0.3,
    "reasoning": 0.45,
    "general": 0.3,
    "chat": 0.0,
}
CATEGORIES = tuple(_BASE)
HARD = 0.7

# A request stands at the start or the end of what is pasted with it, so the rest is only sampled.
_HEAD, _MIDDLE, _TAIL = 1200, 300, 500
_EDGE_WORDS = 12
_SMALL_TALK_WORDS = 10
_STRONG, _WEAK = 3, 1
_ENOUGH = 2

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")
# Indic vowel signs are not letters to `\w`.
_WORD = re.compile(f"[{_UNSPACED}]+|c\\+\\+|c#|[\u0900-\u0dff]+|[^\\W_{_UNSPACED}]+")


@dataclass(frozen=True)
class Task:
    category: str
    # From 0 to 1. It is a heuristic.
    complexity: float


def _index() -> dict[str, list[tuple[str, int]]]:
    """What each cue counts towards, and by how much."""
    lists = [("hard", _STRONG, cues.HARD), ("hard", _WEAK, cues.CAREFUL), ("hard", 0, cues.DESIGN)]
    for category, (strong, weak) in cues.WORDS.items():
        lists += [(category, _STRONG, strong), (category, _WEAK, weak)]
    index: dict[str, list[tuple[str, int]]] = {}
    for target, weight, words in lists:
        for cue in set(words.split()):
            index.setdefault(cue, []).append((target, weight))
    return index


_CUES = _index()
_PAIRS = {(first, last + s): cue for cue in _CUES if "_" in cue for first, last in [cue.split("_")] for s in ("", "s")}
_UNSPACED_CUES = [cue for cue in _CUES if _HAS_UNSPACED.search(cue)]
_DESIGN = frozenset(cues.DESIGN.split())
_SMALL_TALK = frozenset(cues.SMALL_TALK.split())


def classify(prompt: str) -> Task:
    text = _sample(prompt)
    folded = unicodedata.normalize("NFKC", text).lower()[: 2 * len(text)]
    words = _WORD.findall(folded)
    if len(prompt) < _HEAD and len(words) <= _SMALL_TALK_WORDS and _SMALL_TALK.issuperset(words):
        return Task("chat", 0.0)

    found = _cues_in(words)
    if not folded.isascii():
        found.update(cue for cue in _UNSPACED_CUES if cue in folded)
    points: Counter[str] = Counter()
    for cue in found:
        for target, weight in _CUES[cue]:
            points[target] += weight
    difficulty = points.pop("hard", 0)
    # "Summarise this" outweighs the subject of what is pasted with it.
    for cue in _cues_in(words[:_EDGE_WORDS] + words[-_EDGE_WORDS:]):
        for target, weight in _CUES[cue]:
            points[target] += weight * (weight == _STRONG)
    for name, shapes in cues.SHAPES.items():
        points[name] += _STRONG * sum(shape.search(text) is not None for shape in shapes)

    category = max(CATEGORIES, key=points.__getitem__)
    # A long text holds a few weak cues by chance.
    if points[category] < _ENOUGH + len(words) // 100:
        category = "general"
    if category == "code" and not found.isdisjoint(_DESIGN):
        difficulty += _STRONG
    return Task(category, _complexity(category, difficulty, len(prompt)))


def _sample(prompt: str) -> str:
    if len(prompt) <= _HEAD + _MIDDLE + _TAIL:
        return prompt
    middle = len(prompt) // 2
    return "\n".join((prompt[:_HEAD], prompt[middle : middle + _MIDDLE], prompt[-_TAIL:]))


def _cues_in(words: list[str]) -> set[str]:
    found = {cue for word in set(words) for cue in _cues_of(word[:30])}
    return found | {_PAIRS[pair] for pair in _PAIRS.keys() & pairwise(words)}


@lru_cache(maxsize=20_000)
def _cues_of(word: str) -> tuple[str, ...]:
    forms = [word, word.removesuffix("s"), *(f"{word[:length]}*" for length in range(3, len(word) + 1))]
    return tuple(form for form in forms if form in _CUES)


def _complexity(category: str, difficulty: int, length: int) -> float:
    # Hard words in a text to translate, or in a poem's subject, do not make the job hard, and one alone may be chance.
    if category in ("translation", "summary", "writing") or (category == "general" and difficulty <= _STRONG):
        difficulty //= 3
    bulk = min(0.15, 0.03 * math.log2(max(1, length / 200)))
    base = _BASE[category] + bulk
    return round(base + (0.95 - base) * (1 - math.exp(-difficulty / 5)), 2)
