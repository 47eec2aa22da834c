"""The RPCs that opt in, as tools. A call goes through the same door and handlers as any other request."""

from dataclasses import dataclass
from functools import cache

from terret.foundation import codec, manifest
from terret.foundation.api import PUBLIC_RPCS, Rpc
from terret.foundation.errors import Kind, TerretError
from terret.foundation.manifest import Json
from terret.foundation.rpc import Handlers
from terret.gateway import sizes
from terret.gateway.accounts import Visitor
from terret.gateway.door import AGENT_MODES, Door
from terret.gateway.mcp.results import fitted
from terret.v1.common_pb2 import Mode
from terret.v1.options_pb2 import EFFECT_DESTROYS, EFFECT_READS

_BY_NAME = {rpc.snake_name: rpc for rpc in PUBLIC_RPCS}
_STRINGS = {"time": {"format": "date-time"}, "bytes": {"contentEncoding": "base64"}}
_HIDDEN = "It is local-only, so it goes ahead, but only a person can follow it or read its result."


class NoSuchTool(Exception):
    pass


@cache
def definition(name: str) -> Json:
    rpc = _BY_NAME[name]
    assert rpc.action
    offer, reads = rpc.action.mcp, rpc.action.effect == EFFECT_READS
    arguments = [each for each in manifest.describe(rpc)["arguments"] if each["name"] not in offer.omit_arguments]
    return {
        "name": name,
        "title": rpc.action.title,
        "description": f"{manifest.summary(rpc)} {offer.advice}".strip(),
        "inputSchema": _object(arguments),
        "annotations": {
            "readOnlyHint": reads,
            "destructiveHint": rpc.action.effect == EFFECT_DESTROYS or offer.open_world,
            # One with a key is so only when the caller gives it.
            "idempotentHint": rpc.repeatable and "idempotency_key" not in rpc.request.DESCRIPTOR.fields_by_name,
            "openWorldHint": offer.open_world,
        },
    }


def _object(arguments: list[Json]) -> Json:
    return {
        "type": "object",
        "properties": {each["name"]: _property(each) for each in arguments},
        "required": [each["name"] for each in arguments if each["required"]],
        "additionalProperties": False,
    }


def _property(argument: Json) -> Json:
    kind = argument["type"]
    schema: Json = {"type": "string", **_STRINGS[kind]} if kind in _STRINGS else {"type": kind}
    if kind == "object":
        schema = _object(argument["fields"])
    elif kind == "enum":
        modes = [codec.enum_name(Mode, mode) for mode in AGENT_MODES]
        schema = {"type": "string", "enum": modes if argument["name"] == "mode" else argument["values"]}
    if "map" in argument:
        schema = {"type": "object", "additionalProperties": schema}
    elif "repeated" in argument:
        schema = {"type": "array", "items": schema}
    return schema | {"description": argument["description"]}


@dataclass(frozen=True)
class Toolbox:
    door: Door
    handlers: Handlers
    caller: Visitor

    def listed(self) -> list[Json]:
        """Those that this token can call."""
        return [definition(name) for name, rpc in _BY_NAME.items() if rpc.mcp_tool and self._may_call(rpc)]

    def _may_call(self, rpc: Rpc) -> bool:
        assert rpc.action
        return self.caller.role >= rpc.action.role and (rpc.action.effect == EFFECT_READS or not self.caller.read_only)

    async def call(self, name: str, arguments: Json, *, from_run: bool) -> Json:
        rpc = _BY_NAME.get(name)
        if rpc and rpc.action:
            # Also for what is not a tool, so that a try at approving is told why not, and is in the audit log.
            await self.door.allow(self.caller, rpc.name, rpc.action)
        if not (rpc and rpc.action and rpc.mcp_tool):
            known = ", ".join(tool["name"] for tool in self.listed())
            raise NoSuchTool(f"There is no tool {name[:100]!r}. The tools are: {known}.")
        if from_run and rpc.action.effect != EFFECT_READS:
            # What it started would have neither its label, its limits nor its budget, and could start more in turn.
            raise TerretError(
                Kind.FORBIDDEN,
                f"A run of Terret's can only read through Terret's MCP server, so {name} did nothing. "
                "Use your own tools, such as delegate and remember.",
            )
        _check(arguments, definition(name)["inputSchema"])
        response = await self.handlers[rpc.request](codec.decode(rpc.request, arguments), self.caller)
        result = {key: value for key, value in codec.encode(response).items() if key not in rpc.action.mcp.omit_results}
        if result.get("local_only") and rpc.action.mcp.open_world:
            return {key: value for key, value in result.items() if value} | {"note": _HIDDEN}
        return fitted(result, rpc)


def _check(arguments: Json, schema: Json) -> None:
    """The codec checks their types."""
    sizes.check_nesting(arguments)
    if unknown := [name for name in arguments if name not in schema["properties"]]:
        known = ", ".join(schema["properties"])
        raise TerretError(Kind.INVALID, f"{unknown[0][:100]} is not an argument. The arguments are: {known}.")
    if missing := [name for name in schema["required"] if arguments.get(name) in (None, "")]:
        raise TerretError(Kind.INVALID, f"Give {' and '.join(missing)}.")
