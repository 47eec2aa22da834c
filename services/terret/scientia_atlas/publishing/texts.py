"""Measures and escapes text as each venue does.

Nobody is notified: an invisible U+2060 follows the `@` of a name.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable

import regex

# Without the punctuation of the sentence around it.
URL = re.compile(r"https?://[^\s<>]*[^\s<>.,;:!?'\")\]]")
# What X takes for a link, with or without a scheme. It knows fewer endings, so this never counts too little.
_X_LINK = re.compile(rf"{URL.pattern}|(?P<bare>\b(?:[a-z0-9-]{{1,63}}\.){{1,9}}[a-z]{{2,24}}\b)", re.I)
_X_LIGHT = re.compile("[\0-\u10ff\u2000-\u200d\u2010-\u201f\u2032-\u2037]")
_SHORTENED_URL = 23


def graphemes(text: str) -> int:
    return len(regex.findall(r"\X", text))


def utf8(text: str) -> int:
    return len(text.encode())


def utf16(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def on_mastodon(text: str, url_length: int = _SHORTENED_URL) -> int:
    return graphemes(URL.sub("x" * url_length, text))


def on_x(text: str) -> int:
    text = unicodedata.normalize("NFC", text)
    text = _X_LINK.sub(lambda link: "x" * max(_SHORTENED_URL, len(link["bare"] or "")), text)
    return sum(
        2 if regex.search(r"\p{Emoji_Presentation}|\ufe0f", each) else 2 * len(each) - len(_X_LIGHT.findall(each))
        for each in regex.findall(r"\X", text)
    )


def fitted(text: str, fits: Callable[[str], bool]) -> str:
    """Ends in "..." if it was cut, which is between words where it can be, so that no figure loses its last digits."""
    if fits(text):
        return text
    clusters = regex.findall(r"\X", text)
    too_many = bisect_left(range(len(clusters)), True, key=lambda count: not fits("".join(clusters[:count]) + "..."))
    kept = "".join(clusters[: max(too_many - 1, 0)])
    return (kept.rpartition(" ")[0] or kept).rstrip() + "..."


def shorten(text: str, limit: int, measure: Callable[[str], int] = len) -> str:
    return fitted(text, lambda part: measure(part) <= limit)


def unmentioned(text: str) -> str:
    """An invisible word joiner keeps @name from calling on whoever has that name. Addresses keep theirs."""
    return re.sub(rf"({URL.pattern})|(?<![A-Za-z0-9])([@\uff20])(?=\w)", lambda at: at[1] or at[2] + "\u2060", text)


def as_markdown(text: str) -> str:
    """Shows as it was written, and mentions nobody."""
    plain_url_or_mark = r"(https?://[\w./#&?=%~:@+-]+)|[\\`*_~|\[\]<>#&$]"
    return re.sub(plain_url_or_mark, lambda found: found[1] or "\\" + found[0], unmentioned(text))


def with_link(text: str, link: str) -> str:
    return f"{text}\n\n{link}" if link else text


def is_address(text: str) -> bool:
    return re.fullmatch(r"https?://[!#-;=?-~]{1,500}", text) is not None
