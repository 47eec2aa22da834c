"""What a memory may say, and when two say the same or give one thing different values.

"The staging port is 5432" and "The staging port is 5433" give one thing different values. "We support Python 3.11" and
"We support Python 3.12" do not. The rules know only English.
"""

import re
import unicodedata
from collections.abc import Iterator

from terret.foundation.errors import Kind, TerretError
from terret.foundation.redaction import find_secrets
from terret.foundation.unicode_forms import normalized

MAX_CHARACTERS = 2000
MAX_SUBJECT_CHARACTERS = 100
# Follows the headings that an imported statement stood under.
UNDER = " \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} "

_JOINERS = "\u200c\u200d"
_SHORTEST_SECRET = 5
# The name of a variable or a file, which says where a secret is.
_WHEREABOUTS = re.compile(r"[A-Z]+(_[A-Z0-9]+)+|[~.]?/[\w./-]+|\.[a-z.]+|op://.*|1Password")
_HASH_OF = re.compile(r"(?i)\b(commit|sha\d*|rev|revision|digest|checksum|hash|md5)\b\W{0,3}(is\W{1,2})?$")

_TOKEN = re.compile(r"[~/$#]?\w+(?:[-./:@+']+\w+)*[+#%]*|[=:;]")
_FILLER = frozenset(["now", "currently", "nowadays"])
_IS = frozenset(["is", "are", "=", ":"])
_LINKS = _IS | {
    *("use", "uses", "runs", "run", "listens", "takes", "lasts", "expires", "expire", "costs", "requires", "needs"),
    *("defaults", "starts", "ends", "happens", "happen", "lives", "live", "pinned", "targets", "out", "keep", "wrap"),
}
# With one of these, a second value adds to the first.
_ADDING = re.compile(r"also|too|support\w*|include\w*|allow\w*|known|fail\w*|broken|never|not|no|avoid|don't|a|an|one")
# What follows one of these says which case is meant, and is no value.
_NARROWING = frozenset(["for", "of", "when", "if", "since", "by", "with", "from", "and", "or"])
_NUMBERED = re.compile(r"(issue|ticket|bug|pr|migration|step|rule|item|task|case|note|fact|rfc|adr|chapter|page)s?")
_SINGLE = re.compile(
    r"default|current|preferred|favou?rite|primary|branch|port|name|version|editor|manager|region|owner|lead|host|"
    r"hostname|url|address|e-?mail|timezone|zone|language|licen[sc]e|shell|format|formatter|linter|runner|framework|"
    r"command|folder|directory|path|limit|timeout|deadline|prefix|theme|database|provider|bucket|channel|status"
)
_NAMING = {("lives", "in"), ("live", "in"), ("based", "in"), ("is", "called"), ("is", "named"), ("defaults", "to")}
_VALUE = re.compile(r"[v$~]?\d.*|(mon|tues|wednes|thurs|fri|satur|sun)days?|true|false|enabled|disabled")
_UNIT = re.compile(r"(second|minute|hour|day|week|month|year)s?|ms|s|min|h|[kmgt]i?b|[ap]m")
_STATE = re.compile(r"\w{3,}(ed|ing|able|ly)|slow|fast|large|small|big|old|new|down|up|public|private|read-only|very")
_LONGEST_VALUE = 2
_LONGEST_STATEMENT = 60


def checked(text: str) -> str:
    """As it is stored. Characters that a model would read and a person would not see are taken out."""
    if len(text) > 2 * MAX_CHARACTERS or len(text := visible(text)) > MAX_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"A memory is at most {MAX_CHARACTERS:,} characters. Split it up.")
    if not any(map(str.isalnum, text)):
        raise TerretError(Kind.INVALID, "A memory needs some words.")
    if _holds_secret(text):
        raise TerretError(
            Kind.INVALID, "It seems to hold a password, token or key, so it is not stored. Say where that is instead."
        )
    return text


def checked_subject(subject: str) -> str:
    if len(subject) > MAX_SUBJECT_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"A subject is at most {MAX_SUBJECT_CHARACTERS} characters.")
    words = " ".join(re.sub(r"[_-]", " ", visible(subject)).casefold().split())
    return checked(subject) and words if words else ""


def visible(text: str) -> str:
    text = normalized("NFC", "\n".join(text.splitlines()))
    return "".join(
        c
        for c in text
        if c in f"\n\t{_JOINERS}" or not (unicodedata.category(c) in ("Cc", "Cf", "Cs") or c >= "\U000e0000")
    ).strip()


def _holds_secret(text: str) -> bool:
    """Blanking too much in a draft is harmless. Refusing "Auth token: see the vault" is not."""
    bare = text.replace("`", "").replace("**", "")
    for found in find_secrets(bare):
        value = found[1].strip("\"'").rstrip(".")
        prose = value.isalpha() and value[1:].islower() and re.match(r" \w", bare[found.end(1) :])
        hashed = _HASH_OF.search(bare[max(found.start(1) - 20, 0) : found.start(1)])
        if len(value) >= _SHORTEST_SECRET and not (prose or hashed or _WHEREABOUTS.fullmatch(value)):
            return True
    return False


def gist(text: str) -> str:
    """The same for texts that differ only in letter case, spacing, emphasis or a full stop."""
    return " ".join(text.replace("`", "").replace("**", "").casefold().split()).rstrip(".!")


def slots(text: str) -> frozenset[str]:
    """The statement with a value blanked, for each value that it gives. Two that share one cannot both hold.

    It errs towards none, since two memories that disagree are both shown, and one that is superseded is not.
    """
    headings, _, body = gist(text).rpartition(UNDER)
    tokens = [token for token in _TOKEN.findall(body) if token not in _FILLER]
    if len(tokens) > _LONGEST_STATEMENT:
        return frozenset()
    return frozenset(" ".join([headings, *tokens[:start], "\0", *tokens[end:]]) for start, end in _values(tokens))


def _values(tokens: list[str]) -> Iterator[tuple[int, int]]:
    link = None
    for place, token in enumerate(tokens):
        before, after = tokens[:place], tokens[place + 1 :]
        if _ADDING.fullmatch(token) or (link is not None and token in _NARROWING):
            return
        if link is not None:
            if _VALUE.fullmatch(token) and not _NUMBERED.fullmatch(before[-1]) and _LINKS.isdisjoint(after):
                yield place, place + 1 + bool(after and _UNIT.fullmatch(after[0]))
            single = place == link + 1 and before[-1] in _IS and link > 0 and _SINGLE.fullmatch(tokens[link - 1])
            named = tuple(before[-2:]) in _NAMING
            # "The database is Postgres" names one. "The database is slow" does not.
            if len(after) < _LONGEST_VALUE and (named or (single and _names_one(before, token))):
                yield place, len(tokens)
        elif token in _LINKS:
            link = place


def _names_one(before: list[str], value: str) -> bool:
    chosen = re.search(r"\b(default|current|preferred|favou?rite|primary|main|my|name|manager)\b", " ".join(before))
    return not _STATE.fullmatch(value) and bool(chosen or not value.isalpha())
