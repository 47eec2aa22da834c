"""The page of settings and environment variables."""

import json
from collections.abc import Iterator
from typing import Any, get_args

from pydantic.fields import FieldInfo

from terret.foundation.settings import FROM_VARIABLES, LIVE_TABLES, Settings
from terret.foundation.settings.values import Section
from terret.gateway.settings_handlers import EDITABLE
from terret.reference.markdown import codes, document, prose, table
from terret.reference.variables import VARIABLES

_INTRODUCTION = """
Settings are in `$TERRET_HOME/config.toml`, by default `~/.terret/config.toml`, in UTF-8. All are optional. A wrong or
unknown setting is reported with its key, and a wrong edit leaves the earlier settings in force. Paths are absolute, or
start with `~/`.

```toml
[budget]
daily_usd = 20

[[providers]]
name = "lab"
dialect = "openai-chat"
base_url = "http://127.0.0.1:8000/v1"
locality = "local"

[[providers.models]]
id = "coder"
context = 32768
```

An admin can also change some tables in the dashboard, or with `POST /v1/settings`. The gateway then rewrites its own
`config.toml` in one step, keeping its comments, line endings and mode, so all services must share that file. It refuses
where the file is read-only or is mounted by itself.
"""
_TYPES = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean", "object": "table"}


def page() -> str:
    return document("Settings", "foundation/settings", [_INTRODUCTION, *_tables(), *_variables()])


def sections(parent: type[Section] = Settings, prefix: str = "") -> Iterator[tuple[str, type[Section], bool]]:
    """Each table's name and model, and whether the file holds a list of them."""
    for name, field in parent.model_fields.items():
        listed = get_args(field.annotation)
        model = listed[0] if listed else field.annotation
        if isinstance(model, type) and issubclass(model, Section):
            yield prefix + name, model, bool(listed)
            yield from sections(model, f"{prefix}{name}.")


def _tables() -> Iterator[str]:
    for name, model, listed in sections():
        schemas = model.model_json_schema()["properties"]
        notes = [
            "A change applies once it is saved." if name.split(".")[0] in LIVE_TABLES else "A change needs a restart."
        ]
        if name in EDITABLE:
            notes.append("An admin can make it in the dashboard.")
        yield f"## `[[{name}]]`" if listed else f"## `[{name}]`"
        yield " ".join([prose(model.__doc__ or ""), *notes])
        yield table(
            ("Key", "Type", "Default", "Meaning"),
            (
                (f"`{key}`", _type(schemas[key]), _default(field), _meaning(field))
                for key, field in model.model_fields.items()
            ),
        )


def _meaning(field: FieldInfo) -> str:
    """A description is written to be read under its title."""
    return (f"**{field.title}.** " if field.title else "") + prose(field.description or "")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default in (None, "", [], {}) else f"`{json.dumps(field.default)}`"


def _type(schema: dict[str, Any]) -> str:
    schema = schema | schema.get("anyOf", [{}])[0]
    if "enum" in schema:
        return codes(schema["enum"])
    if "$ref" in schema:
        return "table"
    if schema["type"] == "array":
        return f"list of {_type(schema['items'])}" + (f", at most {most:,}" if (most := schema.get("maxItems")) else "")
    bounds = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to"}
    return " ".join(
        [_TYPES[schema["type"]], *(f"{word} {schema[key]:,}" for key, word in bounds.items() if key in schema)]
    )


def _variables() -> Iterator[str]:
    yield "## Environment variables"
    for heading, meanings in VARIABLES.items():
        yield f"### {heading}"
        yield table(("Variable", "Meaning"), ((codes(names.split()), text) for names, text in meanings.items()))
    yield "### In place of a setting"
    yield table(("Variable", "Replaces"), ((f"`{name}`", f"`{'.'.join(key)}`") for name, key in FROM_VARIABLES.items()))
