"""The narrow patterns that an approval can be remembered by."""

import re
import shlex

from terret.approval.words import Part, Role

# A wildcard is offered only after these. Any other program may be an interpreter, so it is remembered word for word.
_STEMS = re.compile(
    r"(cd|pwd|ls|cat|head|tail|wc|grep|echo|true|sleep|diff|mkdir|touch"
    r"|((uv|poetry) run )?([\w./-]*/)?(python[\d.]* -m )?(pytest|unittest|mypy|ruff|black|flake8|pylint|pyright|tox)"
    r"|(npx )?(tsc|eslint|prettier|jest|vitest)|rspec|rubocop|gofmt"
    r"|git (add|commit|status|diff|log|show|fetch|pull|switch|merge|mv|stash|tag|branch)"
    r"|(npm|pnpm|yarn|bun) (install|i|ci|add|test|run [\w:-]+)"
    r"|([\w./-]*/)?(python[\d.]* -m |uv )?pip3? install|(uv|poetry) (add|sync|lock|install)|(bundle|composer) install"
    r"|cargo (build|check|test|clippy|fmt|fetch|add)|go (build|test|vet|fmt|get|mod (tidy|download))"
    r"|dotnet (build|test|restore))"
)
_LONGEST_STEM = 5


def command_pattern(part: Part) -> str:
    """Empty where no pattern would be safe."""
    if part.role not in (Role.COMMAND, Role.VARIABLE):
        return ""
    for length in range(1, _LONGEST_STEM + 1):
        stem = part.words[:length]
        text = " ".join(word.text for word in stem)
        if all(word.known and " " not in word.text for word in stem) and _STEMS.fullmatch(text):
            return f"{text} *"
    exact = all(word.known and "*" not in word.text for word in part.words)
    return shlex.join(word.text for word in part.words) if exact else ""


def path_pattern(path: str) -> str:
    return "/" + re.sub(r"[][*?\\{ ]", r"\\\g<0>", path)
