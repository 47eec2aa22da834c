"""Strict JSON, with and without a schema."""

from typing import Any

import orjson

from terret.scientia_atlas.probes.suite import suite
from terret.scientia_atlas.probes.task import Task


def parse_object(text: str) -> dict[str, Any] | None:
    """No fence, no prose, no trailing comma and no NaN."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def json_fault(text: str, schema: dict[str, Any] | None = None) -> str:
    if (value := parse_object(text)) is None:
        return "The reply is not one JSON object."
    if not schema:
        return ""
    from jsonschema import Draft202012Validator
    from referencing import Registry

    # An empty registry fetches no reference.
    return "" if Draft202012Validator(schema, registry=Registry()).is_valid(value) else "The reply breaks the schema."


def _fields(task: Task) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each with its value in words, and its schema."""
    words, chance = suite(), task.random
    kinds: list[tuple[str, dict[str, Any]]] = [
        (task.word(), {"type": "string"}),
        (chance.choice(words.awkward_values), {"type": "string"}),
        (str(chance.randrange(1, 1000)), {"type": "integer"}),
        (chance.choice(["yes", "no"]), {"type": "boolean"}),
        (chance.choice(words.places), {"type": "string", "enum": words.places}),
        (", ".join(chance.sample(words.adjectives, 3)), {"type": "array", "items": {"type": "string"}}),
    ]
    return dict(zip(chance.sample(words.nouns, 5), chance.sample(kinds, 5), strict=True))


def _record(fields: dict[str, tuple[str, dict[str, Any]]]) -> str:
    return "\n".join(f"- {name}: {value}" for name, (value, _) in fields.items())


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


async def json_mode(task: Task) -> None:
    reply = await task.ask(task.probe.prompt.format(record=_record(_fields(task))), schema="{}")
    task.judge(json_fault(reply.message.text))


async def json_schema(task: Task) -> None:
    fields = _fields(task)
    kinds = [(name, kind) for name, (_, kind) in fields.items()]
    schema = _object(dict(kinds[:3]) | {"details": _object(dict(kinds[3:]))})
    text = orjson.dumps(schema).decode()
    reply = await task.ask(task.probe.prompt.format(record=_record(fields), schema=text), schema=text)
    task.judge(json_fault(reply.message.text, schema))
