"""Reads JSON Lines of requests and the skills that served them, and checks all of it before any is sent."""

from terret.cli.json_lines import read_object
from terret.cli.text_files import utf8_lines
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_limits import MAX_IMPORTED_USES
from terret.v1.skill_search_pb2 import ImportedSkillUse

_MAX_FILE_BYTES = 200 << 20
_MAX_LINE_BYTES = 16 << 20
_MAX_CHARACTERS = {"request": 400_000, "skill": 1000}
_REPORTED_LINES = 10
_EXAMPLE = '{"request": "Merge these two scans", "skill": "pdf"}'


def read_uses(path: str) -> list[ImportedSkillUse]:
    name = "standard input" if path == "-" else path
    uses, problems, size = [], [], 0
    for number, line in enumerate(utf8_lines(path, _MAX_LINE_BYTES + 1), 1):
        if len(line) > _MAX_LINE_BYTES:
            raise TerretError(Kind.TOO_LARGE, f"Line {number} of {name} is over {_MAX_LINE_BYTES >> 20} MiB.")
        if (size := size + len(line)) > _MAX_FILE_BYTES:
            raise TerretError(Kind.TOO_LARGE, f"{name} is over {_MAX_FILE_BYTES >> 20} MiB. Import a sample of it.")
        try:
            if text := line.decode("utf-8-sig").strip():
                uses.append(_parse(text))
        except UnicodeDecodeError:
            problems.append(f"Line {number}: It is not UTF-8. Save the file as UTF-8.")
            break
        except ValueError as error:
            problems.append(f"Line {number}: {error}")
        if len(uses) > MAX_IMPORTED_USES:
            problems.append(f"Line {number}: You can import {MAX_IMPORTED_USES:,} uses. Import a sample of the file.")
            break
        if len(problems) == _REPORTED_LINES:
            problems.append("Any later lines were not checked.")
            break
    if problems:
        raise TerretError(Kind.INVALID, "\n".join([f"Nothing was taken from {name}.", *problems]))
    if not uses:
        raise TerretError(Kind.INVALID, f"There are no uses in {name}. Each line is like {_EXAMPLE}")
    return uses


def _parse(text: str) -> ImportedSkillUse:
    found = {key.strip().lower(): value for key, value in read_object(text, _EXAMPLE).items()}
    for key, longest in _MAX_CHARACTERS.items():
        if not isinstance(found.get(key), str) or not found[key].strip():
            raise ValueError(f'It needs "{key}", with text that is not empty, as in {_EXAMPLE}')
        if len(found[key]) > longest:
            raise ValueError(f'"{key}" is over {longest:,} characters.')
    return ImportedSkillUse(request=found["request"].strip(), skill=found["skill"].strip())
