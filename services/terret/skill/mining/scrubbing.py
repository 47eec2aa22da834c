"""Takes secrets and one-off values out of what a draft is written from, and out of the draft."""

import mimetypes
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

SECRET = "<secret>"

_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|(?:api|access|private|auth)[_ -]?key|credentials?|[_-]key|[_-]pass)"
)
_VALUE = r"""(?:"(?![$<])[^"\n]{1,500}"|'(?![$<])[^'\n]{1,500}'|(?![$<{-])[^\s"'`,;&|()\[\]]{1,500}+(?![(\[]))"""
# Each has the secret as its one group.
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)(-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z))",
        r"://[^\s/:@]{0,200}:((?![$<])[^\s/]{1,500})@",
        r"(?i)\b(?:bearer|authorization: *(?:basic|token)) +((?![$<])(?![a-z]{1,14}\b)[\w.~+/=-]{6,})",
        r"(?i)\bcookie: *([^\s\"'=]{1,100}=[^\n\"']+)",
        rf"""(?i){_NAME}["']? *(?:=(?!=)|:) *({_VALUE})""",
        rf"(?i)--[a-z-]{{0,30}}{_NAME} +({_VALUE})",
        rf"(?i){_NAME} +is +((?![a-z]+\b[^\S]){_VALUE})",
        rf"(?i){_NAME} +((?=[^\s]{{0,40}}\d){_VALUE})",
        r"(?:-u|--user) +[\"']?[^\s:]{1,200}:((?![$<])[^\s\"']+)",
        rf"\b(?:(?:mysql\w*|mariadb)\b[^\n]{{0,200}}? -p|(?:sshpass|login)\b[^\n]{{0,200}}? -p *)({_VALUE})",
        r"(?<![\w-])((?:[sprk]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|AIza)(?=[\w-]*[\dA-Z])[\w-]{12,})",
        r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b",
        r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
        # Long, and too mixed to be words.
        r"(?<![\w+/-])((?=[\w+/-]{0,60}?[a-z]\d{1,3}[A-Z]|[\w+/-]{0,60}?[A-Z]\d{1,3}[a-z])[\w+/-]{24,}={0,2})",
        r"\b([0-9a-fA-F]{32,})\b",
    )
]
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


def _secrets(text: str) -> Iterator[re.Match[str]]:
    return (found for pattern in _SECRETS for found in pattern.finditer(text))


def without_secrets(text: str, known: Sequence[str] = ()) -> str:
    spans = [
        (found.start(1) + quoted, found.end(1) - quoted)
        for found in _secrets(text)
        for quoted in [found[1][0] in "'\""]
    ]
    spans += [found.span() for secret in known for found in re.finditer(re.escape(secret), text)]
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], SECRET]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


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
        found = {found[1].strip("\"'").rstrip(".") for text in texts for found in _secrets(text)}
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
