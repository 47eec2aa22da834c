"""Finds what looks like a password, token or key in a text."""

import re
from collections.abc import Iterator, Sequence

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
        r"(?<![\w-])((?:[sprk]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|AIza|terret_)"
        r"(?=[\w-]*[\dA-Z])[\w-]{12,})",
        r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b",
        r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
        # Long, and too mixed to be words.
        r"(?<![\w+/-])((?=[\w+/-]{0,60}?[a-z]\d{1,3}[A-Z]|[\w+/-]{0,60}?[A-Z]\d{1,3}[a-z])[\w+/-]{24,}={0,2})",
        r"\b([0-9a-fA-F]{32,})\b",
    )
]


def find_secrets(text: str) -> Iterator[re.Match[str]]:
    return (found for pattern in _SECRETS for found in pattern.finditer(text))


def without_secrets(text: str, known: Sequence[str] = ()) -> str:
    spans = [
        (found.start(1) + quoted, found.end(1) - quoted)
        for found in find_secrets(text)
        for quoted in [found[1][0] in "'\""]
    ]
    spans += [found.span() for secret in known for found in re.finditer(re.escape(secret), text)]
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], SECRET]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
