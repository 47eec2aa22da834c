"""Rewrites a JSON Schema into the subset that a provider takes. Arguments are still checked against the original.

References are written out, a recursive one three deep, and constraints that are dropped move to the description.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import orjson

Schema = dict[str, Any]

MAX_DEPTH = 48
# How often a recursive definition is written inside itself, where there is room.
_REPEATS = 3
_ONE = ("items", "additionalProperties", "not", "contains", "if", "then", "else", "propertyNames")
_SEVERAL = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED = ("properties", "patternProperties")
_DEFINITIONS = ("$defs", "definitions", "$schema", "$id")
_BASIC = {"type", "description", "enum", "items", "properties", "required", "anyOf", "additionalProperties"}
_GEMINI = _BASIC | {"minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern"}
# Left out of a subset, these are still worth telling the model.
_HINTS = (
    *("format", "default", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "enum"),
)
# Grammars are built from a schema. These keywords make them huge, or fail.
_NOT_IN_GRAMMAR = {"title", "description", "default", "pattern", "minLength", "maxLength", "minItems", "maxItems"}


class Unconvertible(Exception):
    """Says what is wrong with the schema, to follow "its schema"."""


class _TooLarge(Exception):
    pass


@contextmanager
def _checked() -> Iterator[None]:
    """A client's schema may have anything under any keyword."""
    try:
        yield
    except (TypeError, AttributeError, ValueError, RecursionError):
        raise Unconvertible("is not valid JSON Schema") from None


@lru_cache(maxsize=256)
@_checked()
def tool_schema(text: str, subset: str) -> str:
    """Every provider wants a plain object at the top."""
    schema = _parse(text or "{}")
    plain = schema.get("type") == "object" and not schema.keys() & {"$ref", "anyOf", "oneOf", "allOf"}
    if subset == "any" and plain and "properties" in schema:
        return text
    schema = _joined(_rewrite(schema, len(text), dict), ("anyOf", "oneOf", "allOf"))
    kinds = schema.get("type", "object")
    if "object" not in (kinds if isinstance(kinds, list) else [kinds]):
        raise Unconvertible("does not describe an object")
    whole = _written(schema := schema | {"type": "object", "properties": schema.get("properties") or {}})
    return whole if subset in ("any", "inline") else _written(_rewrite(schema, len(whole), _EDITS[subset]))


@lru_cache(maxsize=64)
@_checked()
def reply_schema(text: str, subset: str) -> str:
    schema = _parse(text)
    return text if subset == "any" else _written(_rewrite(schema, len(text), _EDITS[subset]))


def _written(schema: Schema) -> str:
    return json.dumps(schema, separators=(",", ":"))


def _parse(text: str) -> Schema:
    try:
        schema = orjson.loads(text)
    except orjson.JSONDecodeError:
        raise Unconvertible("is not JSON") from None
    if not isinstance(schema, dict):
        raise Unconvertible("is not a JSON object")
    return schema


def _rewrite(root: Schema, size: int, edit: Callable[[Schema], Schema]) -> Schema:
    """Writes out references and edits each node. The work is bounded by the schema's size as text."""
    room = repeats = 0

    def walk(node: Any, within: tuple[str, ...], depth: int) -> Any:
        nonlocal room
        if not isinstance(node, dict):
            return node
        if (room := room - 1) < 0 or depth > MAX_DEPTH:
            raise _TooLarge
        own = {key: value for key, value in node.items() if key not in _DEFINITIONS}
        if (reference := own.pop("$ref", None)) is not None:
            target = _resolve(root, reference)
            if within.count(reference) >= repeats:
                target = {key: target[key] for key in ("type", "description") if key in target}
            return walk(target | own, (*within, reference), depth + 1)
        if not isinstance(own.get("required", []), list):
            # The oldest drafts put a flag on the property itself.
            del own["required"]
        if isinstance(own.get("items"), list):
            own["prefixItems"] = own.pop("items")
        for key, value in own.items():
            if key in _ONE:
                own[key] = walk(value, within, depth + 1)
            elif key in _SEVERAL:
                own[key] = [walk(item, within, depth + 1) for item in value]
            elif key in _NAMED:
                own[key] = {name: walk(item, within, depth + 1) for name, item in value.items()}
        return edit(own)

    for repeats in range(_REPEATS, 0, -1):  # noqa: B007 - `walk` reads it
        room = 500 + size // 2
        with suppress(_TooLarge):
            rewritten: Schema = walk(root, (), 0)
            return rewritten
    raise Unconvertible(f"is too large, or over {MAX_DEPTH} levels deep, once its references are written out")


def _resolve(root: Schema, reference: str) -> Schema:
    target: Any = root
    try:
        document, *steps = unquote(reference).split("/")
        for step in steps:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        if document == "#" and isinstance(target, dict | bool):
            return target if isinstance(target, dict) else {}
    except (LookupError, ValueError, TypeError):
        pass
    raise Unconvertible("refers to a definition that it does not hold")


def _joined(node: Schema, keywords: tuple[str, ...]) -> Schema:
    """One schema that allows whatever the parts under `keywords` do."""
    for keyword in keywords:
        for part in node.pop(keyword, None) or ():
            if not isinstance(part, dict):
                continue
            properties = dict(node.get("properties") or {})
            for name, value in (part.get("properties") or {}).items():
                alike = keyword == "allOf" or properties.get(name, value) == value
                properties[name] = value if alike else {"anyOf": [properties[name], value]}
            if keyword == "allOf":
                required = list(dict.fromkeys([*node.get("required", ()), *part.get("required", ())]))
                node = part | node | ({"required": required} if required else {})
            if properties:
                node["properties"] = properties
    return node


def _only(node: Schema, keywords: set[str]) -> Schema:
    node = _joined(node, ("allOf",))
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if (values := node.get("enum")) and all(isinstance(value, str) for value in values):
        node.setdefault("type", "string")
    if parts := node.get("prefixItems"):
        node["items"] = {"anyOf": parts}
    if hints := ", ".join(f"{key}: {json.dumps(node[key])}" for key in _HINTS if key in node and key not in keywords):
        node["description"] = f"{node.get('description', '')} ({hints})".lstrip()
    return {key: value for key, value in node.items() if key in keywords}


def _gemini(node: Schema) -> Schema:
    node = _only(node, _GEMINI)
    if not isinstance(node.get("additionalProperties"), dict):
        node.pop("additionalProperties", None)
    if "properties" in node:
        node["properties"] = {
            name: {} if value is True else value for name, value in node["properties"].items() if value is not False
        }
    if "required" in node:
        node["required"] = [name for name in node["required"] if name in node.get("properties", ())]
    if node.get("type") == "array":
        node.setdefault("items", {})
    return node


def _closed(node: Schema) -> Schema:
    """Anthropic's structured output, where an object has only the properties that are named."""
    node = _only(node, _BASIC)
    kinds = node.get("type") or []
    if not (kinds or node.keys() & {"anyOf", "enum"}):
        raise Unconvertible("leaves a value's type open")
    if "object" in kinds:
        if node.get("additionalProperties", "properties" not in node):
            raise Unconvertible("has an object whose properties are not all named")
        node["additionalProperties"] = False
    return node


def _grammar(node: Schema) -> Schema:
    return {key: value for key, value in node.items() if key not in _NOT_IN_GRAMMAR}


_EDITS: dict[str, Callable[[Schema], Schema]] = {"gemini": _gemini, "closed": _closed, "grammar": _grammar}
