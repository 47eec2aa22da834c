"""Reads a leaderboard from CSV or JSON Lines. One bad row refuses the whole file.

Cells may be parted by commas, semicolons or tabs, and `%`, `±` and a decimal comma are understood. The other scores
decide what `128.000` means, and a file with semicolons in which they do not is refused. Cells such as `N/A` and columns
of text are left out, and the import says so.
"""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import islice

import orjson

from terret.foundation.errors import Kind, TerretError
from terret.v1 import leaderboards_pb2 as pb

MAX_CHARACTERS = 3_000_000
MAX_RESULTS = 50_000
_MAX_COLUMNS = 500
_MAX_NAME = 300
_MOST_LINES_ABOVE = 20
_REPORTED = 10
_ALIASES = {
    "model": ("model", "model name", "model id", "fullname", "name", "system"),
    "benchmark": ("benchmark", "benchmark name", "task", "dataset", "eval", "trait"),
    "score": ("score", "value", "result"),
    "version": ("benchmark version", "version"),
    "unit": ("unit",),
    "source": ("source",),
    "license": ("license", "licence"),
    "date": ("date",),
}
_NO_BENCHMARK = {"", "#", "rank", "position", "index", "id", "unnamed: 0"}
_NO_SCORE = {"", "-", "–", "—", "n/a", "na", "nan", "none", "null"}
_SCORE = re.compile(r"([-+]?(?:\d[\d.,]*|\.\d+)(?:e[-+]?\d+)?) ?(%?)(?: ?(?:±|\+/-) ?[\d.,]+ ?%?)?", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

Row = dict[str, str]


def read(request: pb.ImportLeaderboardRequest) -> tuple[list[pb.LeaderboardResult], list[str]]:
    """The results, and what was left out."""
    rows, delimiter = _rows(request.text)
    names = {_key(name): name for _, row in rows for name in row}
    columns = {
        role: found
        for role, aliases in _ALIASES.items()
        if (found := next((alias for alias in aliases if alias in names), None))
    }
    if "model" not in columns:
        raise _refusal("It has no `model` column. Its first line must name the columns.")
    keyed = [(line, {_key(name): cell for name, cell in row.items()}) for line, row in rows]
    others = [key for key in names if key not in columns.values()]
    scored = {columns["score"]} if "score" in columns else _benchmark_columns(keyed, others)
    if not scored:
        raise _refusal("It has no `score` column, and no other column of numbers.")
    marks = _decimal_marks(cell for _, row in keyed for key, cell in row.items() if key in scored)
    comma = bool(delimiter) and marks == {","}
    # Spreadsheets that part cells by ; write both 1.234 and 1,234.
    in_doubt = delimiter == ";" and len(marks) != 1

    results: dict[tuple[str, ...], pb.LeaderboardResult] = {}
    problems, empty = [], 0
    for line, row in keyed:
        try:
            for key in (key for key in row if key in scored):
                if row[key].lower() in _NO_SCORE:
                    empty += 1
                    continue
                if in_doubt and (score := _SCORE.fullmatch(row[key])) and _EITHER.fullmatch(score[1]):
                    raise ValueError(
                        f"{score[1]} may be thousands or a fraction. Drop its mark, or add a fourth decimal."
                    )
                result = _result(request, {role: row.get(name, "") for role, name in columns.items()}, row[key], comma)
                if "score" not in columns:
                    result.benchmark = " ".join(filter(None, (result.benchmark, names[key])))
                result.unit = result.unit or "%" * ("%" in key)
                _check(result)
                same = (result.model, result.benchmark, result.version, result.date, result.source)
                if results.setdefault(same, result) != result:
                    raise ValueError(f"{result.model} has another score on {result.benchmark} in an earlier row.")
        except ValueError as error:
            problems.append(f"Line {line}: {error}")
            # What no row has is said once.
            if isinstance(error, _Missing) or len(problems) == _REPORTED:
                problems.append("The lines after it were not checked.")
                break
        if len(results) > MAX_RESULTS:
            raise TerretError(Kind.TOO_LARGE, f"A leaderboard can have at most {MAX_RESULTS:,} results.")
    if problems or not results:
        raise _refusal(*problems or ["No row has a score."])
    left_out = [f"Cells without a score: {empty:,}."] if empty else []
    if unread := [names[key][:_MAX_NAME] for key in others if key and key not in scored]:
        left_out.append(f"Columns that are no score: {', '.join(unread)}.")
    return list(results.values()), left_out


class _Missing(ValueError):
    pass


def _refusal(*problems: str) -> TerretError:
    return TerretError(Kind.INVALID, "\n".join(["Nothing was imported.", *problems]))


def _key(name: str) -> str:
    return name.casefold().replace("_", " ")


def _tidy(cell: str) -> str:
    return " ".join(cell.replace("\0", " ").split())


def _rows(text: str) -> tuple[list[tuple[int, Row]], str]:
    """Each with its line, and what parts their cells."""
    if len(text) > MAX_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"A leaderboard can have at most {MAX_CHARACTERS:,} characters.")
    text = _from_header(text.removeprefix("\ufeff"))
    first = next(iter(text.lstrip().splitlines()), "")
    if first.startswith("["):
        raise _refusal("It is one JSON array. Save it with an object on each line, as `jq -c '.[]'` does.")
    delimiter = "" if first.startswith("{") else max(",;\t", key=first.count)
    rows = list(islice(_csv_rows(text, delimiter) if delimiter else _json_rows(text), MAX_RESULTS + 1))
    if len(rows) > MAX_RESULTS:
        raise TerretError(Kind.TOO_LARGE, f"A leaderboard can have at most {MAX_RESULTS:,} rows.")
    if not rows:
        raise _refusal("It has no rows.")
    return rows, delimiter


def _from_header(text: str) -> str:
    """Blanks what spreadsheets and exports put above the columns' names, such as a title or `sep=;`."""
    lines = re.split(r"\r\n?|\n", text, maxsplit=_MOST_LINES_ABOVE + 1)
    for above, line in enumerate(lines[:-1]):
        if line.lstrip().startswith(("{", "[")):
            break
        cells = [_key(cell.strip(' "')) for cell in re.split(r"[,;\t]", line)]
        if sum(map(bool, cells)) > 1 and any(cell in _ALIASES["model"] for cell in cells):
            return "\n".join([""] * above + lines[above:])
    return text


def _csv_rows(text: str, delimiter: str) -> Iterator[tuple[int, Row]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    header: list[str] = []
    try:
        for cells in ([_tidy(cell) for cell in cells] for cells in reader):
            if not any(cells):
                continue
            if not header:
                header = cells
                named = [_key(name) for name in header if name]
                if len(set(named)) < len(named) or len(header) > _MAX_COLUMNS:
                    raise _refusal(f"Its columns must have different names, and be at most {_MAX_COLUMNS}.")
            elif any(cells[len(header) :]):
                raise _refusal(f"Line {reader.line_num}: It has more cells than the first line has names.")
            else:
                yield reader.line_num, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise _refusal(f"Line {reader.line_num}: {error}.") from None


def _json_rows(text: str) -> Iterator[tuple[int, Row]]:
    names: set[str] = set()
    for line, content in enumerate(text.split("\n"), 1):
        if not content.strip():
            continue
        try:
            row = orjson.loads(content)
        except orjson.JSONDecodeError as error:
            raise _refusal(f"Line {line}: It is not one JSON object ({error.msg}).") from None
        if not isinstance(row, dict):
            raise _refusal(f"Line {line}: It is not one JSON object.")
        names.update(row)
        if len(names) > _MAX_COLUMNS:
            raise _refusal(f"Line {line}: The rows have more than {_MAX_COLUMNS} different keys.")
        yield line, {_tidy(name): "" if value is None else _tidy(str(value)) for name, value in row.items()}


def _benchmark_columns(rows: list[tuple[int, Row]], others: list[str]) -> set[str]:
    """Those in which most of what is written is a number."""
    lead = dict.fromkeys((key for key in others if key not in _NO_BENCHMARK), 0)
    for _, row in rows:
        for key, cell in row.items():
            if key in lead and cell.lower() not in _NO_SCORE:
                lead[key] += 1 if _number(cell, False) or _number(cell, True) else -1
    return {key for key, numbers in lead.items() if numbers > 0}


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    """Those that the numbers show beyond doubt."""
    numbers = (found[1] for cell in cells if (found := _SCORE.fullmatch(cell)) and not _EITHER.fullmatch(found[1]))
    marks = (re.findall("[.,]", number) for number in numbers)
    return {each[-1] for each in marks if each and each.count(each[-1]) == 1}


def _number(cell: str, comma: bool) -> tuple[float, str] | None:
    if not (found := _SCORE.fullmatch(cell)):
        return None
    digits = found[1]
    if comma and ("," in digits or _THOUSANDS.fullmatch(digits.replace(".", ","))):
        digits = digits.replace(".", "")
    elif _THOUSANDS.fullmatch(digits):
        digits = digits.replace(",", "")
    try:
        value = float(digits.replace(",", "."))
    except ValueError:
        return None
    return (value, found[2]) if math.isfinite(value) else None


def _result(request: pb.ImportLeaderboardRequest, row: Row, cell: str, comma: bool) -> pb.LeaderboardResult:
    if not (number := _number(cell, comma)):
        raise ValueError(f"The score {cell[:40]!r} is not a number.")
    fields = ("benchmark", "version", "unit", "source", "license", "date")
    result = pb.LeaderboardResult(model=row["model"], score=number[0])
    for name in fields:
        setattr(result, name, row.get(name) or _tidy(getattr(request, name)))
    result.unit = number[1] or result.unit
    return result


def _check(result: pb.LeaderboardResult) -> None:
    if not result.model:
        raise ValueError("It names no model.")
    needed = ("benchmark", "source", "license", "date", "version")
    if missing := [name for name in needed if not getattr(result, name)]:
        options = " ".join(f"--{name}" for name in missing)
        raise _Missing(f"It has no {', '.join(missing)}. Add each as a column, or give {options}.")
    if any(len(getattr(result, name)) > _MAX_NAME for name in ("model", "unit", *needed)):
        raise ValueError(f"A name can have at most {_MAX_NAME} characters.")
    try:
        result.date = date.fromisoformat(re.split("[T ]", result.date)[0].replace("/", "-")).isoformat()
    except ValueError:
        raise _Missing(f"The date {result.date[:40]!r} is not written as YYYY-MM-DD.") from None
