"""Every tool: how it is described to the model, and how a call's arguments are checked."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import orjson
from pydantic import ValidationError

from terret.agent_runtime import small_model
from terret.agent_runtime.children import delegating
from terret.agent_runtime.messages import tools as messages
from terret.agent_runtime.tools import (
    background,
    conversation,
    files,
    git,
    mcp,
    memory,
    research,
    search,
    shell,
    skills,
    tasks,
)
from terret.agent_runtime.tools.base import Arguments, Tool
from terret.foundation.errors import Kind, TerretError
from terret.v1.common_pb2 import ToolSpec
from terret.v1.events_pb2 import ToolCalled

TOOLS: dict[str, Tool[Any]] = {
    tool.name: tool
    for module in (
        *(files, search, shell, background, git, conversation, memory, skills, research, mcp),
        *(delegating, messages),
    )
    for tool in module.TOOLS
} | {tool.name: tool for tool in tasks.TOOLS}
_USUAL = [tool.name for module in (files, search, shell, background, git, conversation) for tool in module.TOOLS]
REMEMBERING = tuple(tool.name for tool in memory.TOOLS)
RUN_COMMANDS = frozenset(tool.name for module in (shell, background, git) for tool in module.TOOLS)
# Offered only to runs that are part of a team.
TEAM = tuple(tool.name for tool in messages.TOOLS)
_MAX_PROBLEMS = 10


def tool_specs(native: bool, optional: tuple[str, ...] = ()) -> list[ToolSpec]:
    """A model without native tool calls gets fewer tools."""
    return specs_of((*_USUAL, *optional) if native else small_model.TOOLS)


def research_specs(native: bool, optional: tuple[str, ...]) -> list[ToolSpec]:
    """A research run has no tool that touches a workspace."""
    return specs_of((*optional, "todo", "read_output") if native else optional)


@cache
def specs_of(names: tuple[str, ...]) -> list[ToolSpec]:
    specs = []
    for name in names:
        schema = TOOLS[name].arguments.model_json_schema()
        schema.pop("description", None)
        parameters = orjson.dumps(_plain(schema, schema.pop("$defs", {}))).decode()
        specs.append(ToolSpec(name=name, description=TOOLS[name].description, parameters=parameters))
    return specs


def _plain(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Drops titles, references and unions with null, which cost tokens and which some providers refuse."""
    if reference := schema.pop("$ref", None):
        schema = definitions[reference.rpartition("/")[2]] | schema
    if len(choices := [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]) == 1:
        del schema["anyOf"]
        schema = _plain(choices[0], definitions) | schema
    plain = {key: value for key, value in schema.items() if key != "title" and value is not None}
    if "items" in plain:
        plain["items"] = _plain(plain["items"], definitions)
    if "properties" in plain:
        plain["properties"] = {name: _plain(value, definitions) for name, value in plain["properties"].items()}
    return plain


def validate(call: ToolCalled, offered: Iterable[ToolSpec]) -> tuple[Tool[Any], Arguments]:
    if call.cut_off:
        raise TerretError(
            Kind.INVALID,
            "The reply was cut off before this call's arguments were complete, so it did not run. "
            "Send it again, in smaller pieces if it is long.",
        )
    names = [spec.name for spec in offered]
    if call.name not in names:
        raise TerretError(
            Kind.INVALID, f"There is no tool named {call.name[:80]!r}. The tools are: {', '.join(names)}."
        )
    tool = TOOLS[call.name]
    try:
        return tool, tool.arguments.model_validate_json(call.arguments.strip() or "{}")
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc']))[:80] or 'arguments'}: {problem['msg']}"
            for problem in error.errors()[:_MAX_PROBLEMS]
        ]
        raise TerretError(
            Kind.INVALID,
            f"Invalid arguments, so {tool.name} did not run. {'; '.join(problems)}. "
            f"It takes a JSON object with: {', '.join(tool.arguments.model_fields) or 'no fields'}.",
        ) from None
