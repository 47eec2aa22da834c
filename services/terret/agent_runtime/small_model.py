"""What a model without native tool calls is given: fewer tools, short instructions and worked examples."""

import json

from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER, ChatMessage, ToolCall

TOOLS: tuple[str, ...] = ("read_file", "grep", "edit_file", "write_file", "shell", "read_output")

INSTRUCTIONS = "You are Terret, an assistant that works on the user's files with tools."


def _example(request: str, tool: str, arguments: dict[str, str], result: str, answer: str) -> list[ChatMessage]:
    call = ToolCall(call_id="example", name=tool, arguments=json.dumps(arguments))
    return [
        ChatMessage(speaker=SPEAKER_USER, text=request),
        ChatMessage(speaker=SPEAKER_ASSISTANT, tool_calls=[call]),
        ChatMessage(speaker=SPEAKER_TOOL, call_id=call.call_id, tool_name=tool, text=result),
        ChatMessage(speaker=SPEAKER_ASSISTANT, text=answer),
    ]


EXAMPLES: list[ChatMessage] = [
    *_example(
        "What does plan.md say about the launch?",
        "read_file",
        {"path": "plan.md"},
        "The launch is on 4 May.\n",
        "The launch is on 4 May.",
    ),
    *_example(
        "Open team.txt and give me the owner.",
        "read_file",
        {"path": "team.txt"},
        "Owner: platform-group\n",
        "Owner: platform-group",
    ),
]
