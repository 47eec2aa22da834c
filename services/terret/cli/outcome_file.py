"""Reads JSON Lines of outcomes, and checks all of it before any is sent."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from terret.cli.json_lines import read_object
from terret.cli.text import count, shorten
from terret.cli.text_files import utf8_lines
from terret.foundation.errors import Kind, TerretError
from terret.foundation.outcome_limits import (
    MAX_MODELS,
    MAX_OUTCOMES,
    MAX_PROMPT_CHARACTERS,
    MAX_PROMPTS,
    MAX_SCORES_A_PROMPT,
)

_MAX_LINE_BYTES = 16 << 20
_MAX_FILE_BYTES = 2 << 30
_MAX_MODEL_CHARACTERS = 300
_REPORTED_LINES = 10
_KEYS = "prompt", "model", "score"
_EXAMPLE = '{"prompt": "Sort a list", "model": "lab/coder", "score": 1}'


@dataclass
class OutcomeFile:
    name: str
    # By prompt: each model as it was written, with its score.
    prompts: dict[str, list[tuple[str, float]]] = field(default_factory=lambda: defaultdict(list))
    # The line on which each model is first named.
    models: dict[str, int] = field(default_factory=dict)
    outcomes: int = 0


def read_outcomes(path: str) -> OutcomeFile:
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise TerretError(Kind.INVALID, f"Name a file, or pipe one in. Each line is like {_EXAMPLE}")
    file = OutcomeFile("standard input" if path == "-" else Path(path).name)
    if problems := _fill(file, utf8_lines(path, _MAX_LINE_BYTES + 1)):
        raise TerretError(Kind.INVALID, "\n".join([f"Nothing was taken from {file.name}.", *problems]))
    if not file.outcomes:
        raise TerretError(Kind.INVALID, f"There are no outcomes in {file.name}. Each line is like {_EXAMPLE}")
    return file


def _fill(file: OutcomeFile, lines: Iterable[bytes]) -> list[str]:
    problems: list[str] = []
    size = 0
    for number, line in enumerate(lines, 1):
        if len(problems) == _REPORTED_LINES:
            return [*problems, f"Line {number} and those after it were not checked."]
        size += len(line)
        if len(line) > _MAX_LINE_BYTES or size > _MAX_FILE_BYTES:
            limits = f"A line is at most {_MAX_LINE_BYTES >> 20} MiB, and a file {_MAX_FILE_BYTES >> 30} GiB."
            return [*problems, f"Line {number}: {limits}"]
        try:
            if not (text := line.decode("utf-8-sig").strip()):
                continue
            prompt, model, score = _parse(text)
        except UnicodeDecodeError:
            return [*problems, f"Line {number}: It is not UTF-8. Save the file as UTF-8."]
        except ValueError as error:
            problems.append(f"Line {number}: {error}")
            continue
        file.prompts[prompt].append((sys.intern(model), score))
        file.models.setdefault(model, number)
        file.outcomes += 1
        for have, most, noun in (
            (len(file.prompts), MAX_PROMPTS, "different prompts"),
            (file.outcomes, MAX_OUTCOMES, "outcomes"),
            (len(file.models), MAX_MODELS, "models"),
            (len(file.prompts[prompt]), MAX_SCORES_A_PROMPT, "scores for one prompt"),
        ):
            if have > most:
                return [*problems, f"Line {number}: A file can have at most {most:,} {noun}. Import a sample of it."]
    return problems


def _parse(text: str) -> tuple[str, str, float]:
    found: dict[str, Any] = {}
    for key, value in read_object(text, _EXAMPLE).items():
        if (name := key.strip().lower()) in _KEYS and found.setdefault(name, value) != value:
            raise ValueError(f'It has "{name}" twice, with different values.')
    if missing := [f'"{key}"' for key in _KEYS if found.get(key) is None]:
        raise ValueError(f"It has no {' or '.join(missing)}.")
    return (
        _text(found, "prompt", MAX_PROMPT_CHARACTERS),
        _text(found, "model", _MAX_MODEL_CHARACTERS),
        _score(found["score"]),
    )


def _text(found: dict[str, Any], key: str, longest: int) -> str:
    value = found[key]
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f'"{key}" must be text that is not empty.')
    if len(value) > longest:
        raise ValueError(f'"{key}" has {count(len(value), "character")}, and the limit is {longest:,}.')
    return value.strip()


def _score(value: Any) -> float:
    """Evaluation tools also write true and false, and numbers in quotes."""
    try:
        if 0 <= (score := float(value)) <= 1:
            return score
    except (TypeError, ValueError):
        pass
    raise ValueError(f'"score" must be a number from 0 to 1, not {shorten(orjson.dumps(value).decode(), 40)}.')
