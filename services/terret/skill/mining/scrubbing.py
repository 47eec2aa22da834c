"""Takes secrets and one-off values out of what a draft is written from, and out of the draft.

It goes by patterns: known forms of keys, long random strings, passwords in URLs, the values of names such as `token`,
e-mail addresses, UUIDs and home folders, and the file names, URLs, numbers and names that only one of the runs has.
"""

import mimetypes
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from terret.foundation.redaction import find_secrets, without_secrets

# These are never part of a procedure, however often they recur.
_PERSONAL = [
    (re.compile(r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})*\.[a-zA-Z]{2,}\b"), "<email>"),
    (re.compile(r"(?<![\w.])/(?:home|Users)/[\w.-]+"), "~"),
    (re.compile(r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b"), "<id>"),
]
_WORD = re.compile(r"\w+(?:(?:://|[./@:+-])\w+)*")
_PROPER_NOUN = re.compile(r"(?<=[\w,] )[A-Z][a-z]+\b")
_STANDARD = re.compile(r"(?i)(?:utf|sha|md|base|python|pip|sqlite|latin|iso|u?int|float|x|ipv|cp)-?[\d.-]{1,7}")
_MORE_SUFFIXES = frozenset({".md", ".yml", ".yaml", ".toml", ".log", ".sql", ".jsonl", ".parquet", ".xlsx", ".go"})
# Shorter than this, a secret's text may well be elsewhere by chance.
_LONG = 6


@dataclass(frozen=True)
class Sample:
    """One session's texts."""

    prompt: str
    # Commands, paths and other short arguments.
    arguments: str
    # What was written into files.
    contents: str


class Scrubber:
    """A value is one-off where only one of the sessions has it."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        texts = [f"{sample.prompt}\n{sample.arguments}\n{sample.contents}" for sample in samples]
        found = {found[1].strip("\"'").rstrip(".") for text in texts for found in find_secrets(text)}
        # One that is named a secret in one place is one everywhere.
        self._known = [secret for secret in found if len(secret) >= (2 * _LONG if secret.isalpha() else _LONG)]
        sessions = Counter(word for text in texts for word in _parts(text))
        self._one_off: set[str] = set()
        for sample, text in zip(samples, texts, strict=True):
            # What the request named and the calls then used is what this run was about.
            named = {word.lower() for word in _PROPER_NOUN.findall(sample.prompt)}
            named |= {word for word in _parts(sample.prompt) & _parts(sample.arguments) if len(word) > 3}
            named |= {word for word in _parts(sample.arguments) if "/" in word or "." in word}
            self._one_off |= {
                word for word in _parts(text) if sessions[word] == 1 and (word in named or _is_value(word))
            }

    def evidence(self, text: str) -> str:
        return self._scrubbed(text, prose=False)

    def draft(self, text: str) -> str:
        """Plain words stay. The model has not seen those that were one-off, so it wrote them for their meaning."""
        return self._scrubbed(text, prose=True)

    def _scrubbed(self, text: str, prose: bool) -> str:
        text = without_secrets(text, self._known)
        for pattern, blank in _PERSONAL:
            text = pattern.sub(blank, text)

        def blanked(found: re.Match[str]) -> str:
            word = found[0]
            if (prose and word.isalpha()) or text[found.start() - 1 : found.start()] == "<":
                return word
            if word.lower() not in self._one_off and word.lower().rpartition("/")[2] not in self._one_off:
                return word
            return "<url>" if "://" in word else f"<file>{suffix}" if (suffix := _suffix(word)) else "<value>"

        return _WORD.sub(blanked, text)


def _parts(text: str) -> set[str]:
    """Its words, and of a path also the file's name."""
    return {part for word in _WORD.findall(text.lower()) for part in (word, word.rpartition("/")[2])}


def _suffix(word: str) -> str:
    suffix = PurePosixPath(word).suffix.lower()
    return suffix if suffix in mimetypes.types_map or suffix in _MORE_SUFFIXES else ""


def _is_value(word: str) -> bool:
    numbered = len(word) > 2 and any(map(str.isdigit, word)) and not _STANDARD.fullmatch(word)
    return numbered or "://" in word or bool(_suffix(word))
