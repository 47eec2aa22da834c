"""Finds the figures in a text, and says whether two are the same.

1,200 is "twelve hundred", and 12 litres a minute is 12,000 ml/min. 48.7% bears out 49% and "about 50%", but not 50%.
-3.3% bears out a fall of 3.3%, and a hazard ratio of 0.70 "30% lower". Numbers in words are read only in English.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from terret.research.grounding.numerals import LABELS
from terret.research.grounding.units import FRACTION, PERCENT, TIMES, Unit, unit_of
from terret.research.grounding.words import COMMON

# How far a figure that says it is rough, such as "about 50", may be from its source's.
_ROUGHLY = 0.1
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_VALUES = {word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS, 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_SHORT_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5, "tenth": 10}
_FACTORS = {"twice": 2, "doubl": 2, "tripl": 3}

_WORD, _SCALE = "|".join(sorted(_VALUES, key=len, reverse=True)), "|".join(_SCALES)
_DIGITS = r"\d{1,3}(?:[,\u2009\u202f]\d{3}){1,6}(?!\d)(?:[.·]\d{1,30})?|\d{1,30}(?:[.·]\d{1,30})?|\.\d{1,30}"
_FIGURE = re.compile(
    rf"""(?<![\w.·])(?:
      (?P<dotted>v?\d+(?:\.\d+){{2,}}+)
    | (?P<top>\d{{1,6}}|{_WORD})[ ](?:in|out[ ]of)[ ](?:every[ ])?(?P<bottom>\d{{1,3}}(?![\d,.]\d|\d)|(?:{_WORD})\b)
        (?![ -](?:{_SCALE}))
    | (?:(?P<parts>a|{_WORD})[ -](?P<part>third|quarter|fifth|tenth)s?(?=[ ](?:of|by|in)\b|[.,;)]|\Z)
        |half(?=[ ](?:of|the|as)\b))
    | (?P<factor>twice\b|(?:doubl|tripl)(?:e[ds]?|ing)\b)
    | (?P<sign>(?<![%)])[-−–](?<!\d[ ].)|−)?(?P<currency>[$€£])?(?P<digits>{_DIGITS})
        (?:(?:e|[ ]?[x×][ ]?10\^?)(?P<power>[-−+]?\d{{1,2}})\b)?
        (?:[ -](?P<scale>{_SCALE})\b|(?P<short>(?-i:[kKMB]|bn))\b)?
    | (?P<words>(?:{_WORD}|a(?=[ ](?:{_SCALE})))
        (?:[ -](?:{_SCALE})(?:(?:[ ]and)?[ ](?:{_WORD}))?|(?<=ty)[ -](?:{_WORD})){{0,6}})(?=\b|fold)
    )""",
    re.I | re.X,
)
_UNIT = re.compile(
    r"""(?:\s{1,12}|-)?(?:(?P<percent>per[ ]cent\b|percentage\b)
    |(?:°[ ]?|degrees[ ])(?P<degrees>[cf])(?:elsius|ahrenheit)?\b
    |(?P<word>[%×$€£]|[^\W\d_]+))(?:(?:[ ]?/[ ]?|[ ](?:per|an?|each|every)[ ])(?P<per>[^\W\d_]+))?""",
    re.I | re.X,
)
_JOINS = re.compile(r" ?[-–—,±] ?|,? (?:to|and|or|vs\.?|versus) |- (?:to|and|or) ")
_HEDGE = re.compile(
    r"""(?:(?P<about>\b(?:about|around|approximately|approx\.|roughly|some|close[ ]to)|[~≈])
    |(?P<above>\b(?:over|above|more[ ]than|at[ ]least)|[>≥])
    |(?P<below>\b(?:nearly|almost|under|below|(?:less|fewer)[ ]than)|[<≤]))[ ]?\Z""",
    re.I | re.X,
)
_NAMING = re.compile(rf"(?:[^\W\d_](?:[-‐‑]|\d+/)|\b(?i:{LABELS})\.? )\Z")
_NAME_GOES_ON = re.compile(r"-\d*[A-Z]|[^\W\d_]+\d|[A-Z]")
_WORD_BEFORE = re.compile(r"([^\W\d_]+) \Z")
_FALLS = re.compile(r"\b(?:f[ae]ll|drop|declin|decreas|reduc|cut|lower|less|los[ste]|down|below|minus|negative)")
_RATIO = re.compile(r"\b(?:[HRO]R|(?i:(?:hazard|risk|odds|rate) ratio|relative risk))\b")


@dataclass(frozen=True)
class Figure:
    # With its unit.
    written: str
    # Not a number for a version or an address, which is compared as it is written.
    value: float
    # The place of its last digit, to which its source's may have been rounded.
    step: float = 0
    unit: Unit | None = None
    per: Unit | None = None
    # What it counts, where that is no unit.
    noun: str = ""
    # "about", "above" or "below".
    hedge: str = ""
    # Its sentence speaks of a fall, which may stand for a minus sign.
    falls: bool = False
    # Its sentence gives a hazard, risk or odds ratio.
    ratio: bool = False
    # It may not be meant as a figure, as in "one of them". It can bear one out, but needs no support itself.
    loose: bool = False
    # The word before a plain whole number, with which it may make a name, as in "factor 21".
    follows: str = ""
    # The next in its range or list has the same value.
    repeated: bool = False


def figures_in(sentence: str) -> list[Figure]:
    found = [(match, *_read(sentence, match)) for match in _FIGURE.finditer(sentence)]
    falls, ratio = bool(_FALLS.search(sentence.lower())), bool(_RATIO.search(sentence))
    figures: list[Figure] = []
    following: tuple[re.Match[str], Figure] | None = None
    for match, figure, end in reversed(found):
        # In "5 to 6 million litres", the 5 has the scale and unit of the 6.
        if following and end == match.end() and _JOINS.fullmatch(sentence, end, following[0].start()):
            after = following[1]
            scale = _scale(following[0]) if _scale(match) == 1 and figure.value < 1000 else 1
            figure = replace(figure, unit=figure.unit or after.unit, per=after.per, noun=after.noun)
            figure = replace(figure, value=figure.value * scale, step=figure.step * scale)
            figure = replace(figure, repeated=figure.value == after.value)
        following = match, figure
        figures.append(replace(figure, falls=falls, ratio=ratio))
    return [*reversed(figures), *_spaced(sentence)]


def _read(sentence: str, match: re.Match[str]) -> tuple[Figure, int]:
    """Also gives where its unit ends."""
    before, end = sentence[max(match.start() - 24, 0) : match.start()], match.end()
    if match["dotted"]:
        return Figure(match[0].lstrip("vV"), math.nan), end
    if match["top"]:
        share = _number(match["top"]) / (_number(match["bottom"]) or math.inf)
        return Figure(match[0], share, unit=FRACTION, hedge="about"), end
    if match["factor"]:
        word = match[0].lower()[:5]
        return Figure(match[0], _FACTORS[word], unit=TIMES, hedge="about", loose=word != "twice"), end
    if not (match["digits"] or match["words"]):
        share = _number(match["parts"] or "a") / _PARTS[(match["part"] or "half").lower()]
        return Figure(match[0], share, unit=FRACTION, hedge="about"), end
    value, step = _value(match)
    unit, per, noun = unit_of(match["currency"] or ""), None, ""
    if tail := _UNIT.match(sentence, end):
        word = f"°{tail['degrees']}" if tail["degrees"] else tail["word"] or ""
        # The decade "1990s" is no number of seconds, nor "3D" of days.
        named = (
            PERCENT
            if tail["percent"]
            else None
            if tail[0] == "D" or (tail[0] == "s" and value > 999)
            else unit_of(word)
        )
        if named or word.lower() not in COMMON:
            unit, per, noun = unit or named, unit_of(tail["per"] or ""), "" if named else word.lower()
            end = (
                tail.end() if per else max(tail.end("word"), tail.end("percent")) if not tail["degrees"] else tail.end()
            )
    hedge = _HEDGE.search(before)
    names = not unit and (_NAMING.search(before) or _NAME_GOES_ON.match(sentence, match.end()))
    loose = bool(names) or (not unit and value <= 1 and bool(match["words"]))
    written = sentence[match.start() : end if unit else match.end()]
    figure = Figure(written, value, step, unit, per, noun, (hedge.lastgroup or "") if hedge else "", loose=loose)
    word_before = _WORD_BEFORE.search(before)
    if word_before and written.isdecimal() and not (hedge or word_before[1].lower() in COMMON):
        figure = replace(figure, follows=word_before[1].casefold())
    return figure, end


def _value(match: re.Match[str]) -> tuple[float, float]:
    if match["words"]:
        return _number(match["words"]), 1
    digits = re.sub("[,\u2009\u202f]", "", match["digits"]).replace("·", ".")
    scale = _scale(match) * 10.0 ** int((match["power"] or "0").replace("−", "-"))
    return float(digits) * scale * (-1 if match["sign"] else 1), scale / 10 ** len(digits.partition(".")[2])


def _scale(match: re.Match[str]) -> float:
    return _SCALES.get((match["scale"] or "").lower()) or _SHORT_SCALES.get(match["short"], 1)


def _number(words: str) -> float:
    total = group = 0.0
    for word in re.split("[ -]", words.lower()):
        if word in ("hundred", "dozen"):
            group *= _SCALES[word]
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        elif word != "and":
            group += int(word) if word.isdecimal() else _VALUES.get(word, 1)
    return total + group


def _spaced(sentence: str) -> Iterator[Figure]:
    """ "139 195" may be one number or two."""
    for match in re.finditer(r"(?<![\w.,])\d{1,3}(?:[ \xa0]\d{3}){1,4}(?!\d)", sentence):
        joined = re.sub(r"\s", "", match[0]) + sentence[match.end() :][:30]
        if found := _FIGURE.match(joined):
            yield replace(_read(joined, found)[0], loose=True)


def bears_out(given: Figure, claimed: Figure) -> bool:
    if math.isnan(claimed.value):
        return given.written == claimed.written
    if claimed.per and given.per and claimed.per != given.per:
        return False
    if claimed.unit and given.unit:
        same = claimed.unit.measures == given.unit.measures
        return same and _close(given.value * given.unit.size / claimed.unit.size, given, claimed)
    # A risk ratio of 0.7 is a fall of 30%.
    fall = claimed.falls and claimed.unit and claimed.unit.measures == "share" and given.ratio and 0 < given.value < 1
    if fall and claimed.unit and _close((1 - given.value) / claimed.unit.size, given, claimed):
        return True
    measured, plain = (claimed, given) if claimed.unit else (given, claimed)
    if measured.unit and plain.noun:
        return False
    # 0.25 for 25%.
    as_share = measured.unit == PERCENT and plain.step < 1 and abs(plain.value) < 1
    if as_share and _close(given.value * (100 if plain is given else 0.01), given, claimed):
        return True
    return _close(given.value, given, claimed)


def _close(value: float, given: Figure, claimed: Figure) -> bool:
    wanted = claimed.value
    if (value < 0 < wanted and claimed.falls) or (wanted < 0 < value and given.falls):
        value = -value
    gap = value - wanted
    if math.isclose(value, wanted):
        return True
    # A bare whole number is a count or a name, which nobody rounds.
    rounds = claimed.unit or claimed.hedge or claimed.step != 1 or same_kind(given, claimed)
    if rounds and abs(gap) <= claimed.step / 2 and abs(gap) <= abs(wanted) * _ROUGHLY / 2:
        return True
    # Neither a year nor "all of it" is rough.
    if wanted == 100 if claimed.unit == PERCENT else not (claimed.unit or claimed.noun) and 1000 < wanted < 2200:
        return False
    right_side = {"about": True, "above": gap > 0, "below": gap < 0}.get(claimed.hedge, False)
    # "About 50" leaves room, and "about 51" hardly any.
    digits = round(wanted / claimed.step) if claimed.step else 0
    return right_side and abs(gap) <= (abs(wanted) * _ROUGHLY if digits % 5 == 0 else claimed.step * 0.99)


def same_kind(one: Figure, other: Figure) -> bool:
    """Whether they measure or count the same sort of thing."""
    if one.unit and other.unit:
        return one.unit == other.unit
    if one.unit or other.unit:
        return False
    years = all(1000 < figure.value < 2200 and figure.step == 1 for figure in (one, other))
    return years or (bool(one.noun) and one.noun[:5] == other.noun[:5])
