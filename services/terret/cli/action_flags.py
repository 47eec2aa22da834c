"""An action's arguments as flags, in both directions."""

import argparse
import base64
import json
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from terret.cli.text import plain
from terret.cli.text_files import read_bytes, read_text
from terret.foundation.declarations import MAX_UPLOAD_BYTES
from terret.foundation.errors import TerretError
from terret.foundation.manifest import Json

_METAVARS = {"string": "TEXT", "integer": "N", "number": "NUMBER", "time": "TIME", "object": "JSON", "bytes": "BASE64"}
_READERS: dict[str, Callable[[str], Any]] = {
    "integer": int,
    "number": float,
    "object": json.loads,
    "boolean": json.loads,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(plain(message))


def parser_for(action: Json) -> argparse.ArgumentParser:
    """What it reads has `request`, `yes`, and under `flag:NAME` each argument that was given."""
    asks = " It cannot be taken back." if action["effect"] == "destroys" else ""
    parser = _Parser(
        prog=f"terret call {action['name']}",
        usage="%(prog)s [FLAGS] [JSON]",
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.description = f"{action['summary']}{asks}"
    whole = "The whole request: JSON, @FILE, or - for standard input. Flags take the place of its fields."
    parser.add_argument("request", metavar="JSON", nargs="?", default={}, type=_request, help=whole)
    parser.add_argument(
        "--yes", "-y", action="store_true", default=False, help="Do not ask first." if asks else argparse.SUPPRESS
    )
    for argument in action["arguments"]:
        _add(parser, argument)
    return parser


def read_flags(action: Json, words: list[str]) -> tuple[Json, bool]:
    """The request as the API's JSON, and whether --yes was given."""
    parser = parser_for(action)
    given = vars(parser.parse_args(words))
    request = dict(given["request"])
    for argument in action["arguments"]:
        name = argument["name"]
        if (value := given.get(f"flag:{name}")) is not None:
            request[name] = dict(value) if argument.get("map") else value
        if argument["required"] and request.get(name) in (None, "", []):
            parser.error(f"{_flag(argument)} is required")
    return request, given["yes"]


def as_command(action: Json, request: Json) -> str:
    words = ["terret", "call", action["name"]]
    arguments = {argument["name"]: argument for argument in action["arguments"]}
    if any(_only_from_file(arguments[name]) for name in request):
        return shlex.join([*words, json.dumps(request)])
    for name, value in request.items():
        flag = _flag(arguments[name])
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{flag[2:]}")
            continue
        if arguments[name].get("map"):
            value = [f"{key}={_as_text(item)}" for key, item in value.items()]
        for text in map(_as_text, value if isinstance(value, list) else [value]):
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)


def _add(parser: argparse.ArgumentParser, argument: Json) -> None:
    flag, kind = _flag(argument), argument["type"]
    many = argument.get("repeated") or argument.get("map")
    notes = {
        "Required.": argument["required"],
        "Give it once for each.": many,
        f"Its fields: {_outline(argument.get('fields', []))}.": kind == "object",
    }
    text = " ".join([argument["description"], *(note for note, holds in notes.items() if holds)])
    add = partial(parser.add_argument, dest=f"flag:{argument['name']}", action="append" if many else "store")
    if kind == "boolean" and not many:
        add(flag, action=argparse.BooleanOptionalAction, help=_as_help(text))
    elif argument.get("map"):
        add(flag, metavar="NAME=VALUE", type=partial(_pair, kind), help=_as_help(text))
    elif kind == "enum":
        add(flag, choices=argument["values"], metavar="|".join(argument["values"]), help=_as_help(text))
    elif _only_from_file(argument):
        add(flag, metavar="FILE", type=partial(_from_file, argument), help=_as_help(f"{text} - is standard input."))
        add(flag.removesuffix("-file"), type=partial(_refuse, flag), help=argparse.SUPPRESS)
    else:
        metavar = argument.get("refers_to", "").upper() or _METAVARS.get(kind)
        add(flag, metavar=metavar, type=partial(_value, kind), help=_as_help(text))
        if argument.get("lines"):
            add(f"{flag}-file", metavar="FILE", type=partial(_from_file, argument), help="The same, from a file.")


def _only_from_file(argument: Json) -> bool:
    """Other users can see a command line, and shells keep it."""
    return argument["type"] == "bytes" or bool(argument.get("secret") and not argument.get("map"))


def _flag(argument: Json) -> str:
    return f"--{argument['name'].replace('_', '-')}{'-file' if _only_from_file(argument) else ''}"


def _outline(fields: list[Json]) -> str:
    def kind(field: Json) -> str:
        one = f"{{{_outline(field['fields'])}}}" if "fields" in field else field["type"].replace("bytes", "base64")
        return f"[{one}]" if field.get("repeated") else f"{{NAME: {one}}}" if field.get("map") else str(one)

    return ", ".join(f"{field['name']} {kind(field)}" for field in fields)


def _as_help(text: str) -> str:
    return text.replace("%", "%%")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _value(kind: str, text: str) -> Any:
    try:
        return _READERS.get(kind, str)(text)
    except (ValueError, RecursionError) as error:
        problem = {"integer": "must be a whole number", "number": "must be a number"}.get(kind, f"is not JSON: {error}")
        raise argparse.ArgumentTypeError(problem) from None


def _pair(kind: str, text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError("must be NAME=VALUE")
    return name, _value(kind, value)


def _refuse(flag: str, _text: str) -> None:
    raise argparse.ArgumentTypeError(f"cannot stand on the command line. Use {flag} FILE, or - for standard input")


def _request(text: str) -> Json:
    source = _from_file({"type": "string"}, text.removeprefix("@")) if text == "-" or text.startswith("@") else text
    if not source.lstrip().startswith("{"):
        raise argparse.ArgumentTypeError("must be a JSON object. --help lists the flags")
    request: Json = _value("object", source)
    return request


def _from_file(argument: Json, path: str) -> str:
    try:
        if argument["type"] == "bytes":
            return base64.b64encode(read_bytes(path, MAX_UPLOAD_BYTES)).decode()
        text = read_text(path, MAX_UPLOAD_BYTES)
    except TerretError as error:
        raise argparse.ArgumentTypeError(error.message) from None
    return text.strip() if argument.get("secret") else text
