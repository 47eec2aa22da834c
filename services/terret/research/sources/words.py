"""Text on its way to a search engine, and back."""

import html
import re
import unicodedata

from terret.research.intake import reading

# fmt: off
COMMON = frozenset([
    "a", "about", "above", "after", "again", "against", "all", "also", "although", "among", "an", "and", "andnot",
    "any", "are", "as", "at", "be", "because", "been", "before", "being", "between", "both", "but", "by", "can",
    "could", "did", "do", "does", "during", "each", "either", "for", "from", "further", "had", "has", "have", "he",
    "her", "here", "his", "how", "however", "i", "if", "in", "into", "is", "it", "its", "many", "may", "might", "more",
    "most", "much", "must", "no", "nor", "not", "of", "on", "only", "or", "other", "our", "over", "s", "she", "should",
    "so", "some", "such", "than", "that", "the", "their", "them", "then", "there", "therefore", "these", "they", "this",
    "those", "through", "thus", "to", "under", "upon", "very", "via", "was", "we", "were", "what", "when", "where",
    "whereas", "whether", "which", "while", "who", "why", "will", "with", "within", "without", "would", "you", "your",
])
# fmt: on

# Attributes must look like attributes, so that "a<b and c>d" is left as it is.
_TAG = re.compile(r"""</?(?:[a-z]+:)?([a-z][\w-]*)(?:\s+[\w:-]+=(?:"[^"<>]*"|'[^'<>]*'))*\s*/?>""", re.IGNORECASE)
_BLOCKS = frozenset(
    ["p", "br", "div", "sec", "title", "label", "list", "list-item", "li", "td", "tr", "h2", "h3", "h4"]
)
_HEADING = re.compile(r"^\s*(<(\w+:)?\w+>\s*)+(abstract|summary)\s*(</(\w+:)?\w+>)+", re.IGNORECASE)


def words_of(text: str) -> list[str]:
    """In lower case and without punctuation, so that no index reads an operator, a field or a wildcard in them."""
    folded = unicodedata.normalize("NFKC", text).lower()
    return "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in folded).split()


def telling(words: list[str]) -> list[str]:
    """For an index that wants every word to match."""
    return [word for word in words if word not in COMMON] or words


def tidy(text: str | None) -> str:
    return " ".join(reading.tidy(text or "").split())


def without_markup(text: str | None) -> str:
    """Publishers deposit titles and abstracts with JATS or HTML in them."""
    bare = _TAG.sub(lambda tag: " " * (tag[1].lower() in _BLOCKS), _HEADING.sub("", text or ""))
    return tidy(html.unescape(bare))
