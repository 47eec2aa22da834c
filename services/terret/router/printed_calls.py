"""Tool calls that a model printed in its text, where its server should have reported them as calls."""

import json
import re
from collections.abc import Collection

from terret.router.dialects.fragments import MAX_CALLS, arguments_text
from terret.router.draft import well_formed, well_formed_json
from terret.v1.models_pb2 import ChatMessage, ToolCall

# A call that is quoted as code is being talked about, not made.
_CODE_OR_CALL = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]*`|(?P<call><tool_call>\s*(?=[{<])|<function=[\w-]+>|\[TOOL_CALLS\])", re.DOTALL
)
_CLOSE = "</tool_call>"


def has_printed_call(text: str, tools: Collection[str]) -> bool:
    bare = _parse(text)
    return bool(bare and bare.name in tools) or any(match["call"] for match in _CODE_OR_CALL.finditer(text))


def lift_printed_calls(message: ChatMessage, tools: Collection[str]) -> None:
    """Moves each well-formed call from the message's text to its calls."""
    text = message.text
    if (bare := _parse(text)) and bare.name in tools:
        message.text = ""
        message.tool_calls.append(bare)
        return
    kept, copied, position = [], 0, 0
    while len(message.tool_calls) < MAX_CALLS and (match := _CODE_OR_CALL.search(text, position)):
        position = match.end()
        if not match[0].startswith("<tool_call>"):
            continue
        if (end := text.find(_CLOSE, position)) < 0:
            break
        call, position = _parse(text[position:end]), end + len(_CLOSE)
        if call:
            message.tool_calls.append(call)
            kept.append(text[copied : match.start()])
            copied = position
    if message.tool_calls:
        message.text = "".join([*kept, text[copied:]]).strip()


def _parse(text: str) -> ToolCall | None:
    try:
        call = json.loads(text)
    except (ValueError, RecursionError):
        return None
    match call:
        case {"name": str(name), "arguments": arguments} | {"name": str(name), "parameters": arguments}:
            return ToolCall(name=well_formed(name), arguments=well_formed_json(arguments_text(arguments)))
    return None
