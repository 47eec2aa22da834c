"""What a history looks like on the wire."""

import json
import re
from itertools import pairwise

import pytest

from terret.v1.common_pb2 import ToolSpec
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER, ChatMessage, ToolCall
from tests.support.model_server import ollama_reply, shown

TOOLS = [
    ToolSpec(name="read", description="Reads.", parameters='{"type":"object","properties":{"p":{"type":"string"}}}')
]
CALLS = [
    ToolCall(call_id="a", name="read", arguments='{"p":  "é"}'),
    ToolCall(call_id="b" * 100, name="read", arguments=" "),
    ToolCall(call_id="c|1", name="no such.tool", arguments='{"p": "cut'),
    ToolCall(call_id="d", name="", arguments="[1]"),
]
AWKWARD = [
    ChatMessage(speaker=SPEAKER_USER, text="One."),
    ChatMessage(speaker=SPEAKER_ASSISTANT, text="\n"),
    ChatMessage(speaker=SPEAKER_USER, text="Two.\0"),
    ChatMessage(speaker=SPEAKER_ASSISTANT, tool_calls=CALLS),
    *(ChatMessage(speaker=SPEAKER_TOOL, call_id=call.call_id, tool_name=call.name) for call in CALLS),
    ChatMessage(speaker=SPEAKER_USER, text="Three."),
]
ARGUMENTS = [{"p": "é"}, {}, {"invalid_json": '{"p": "cut'}, {"invalid_json": "[1]"}]


async def sent(start, server, provider):
    server.script("Done.")
    await (await start(provider)).generate(system="Be brief.", tools=TOOLS, messages=AWKWARD)
    return server.requests[0]


async def test_an_awkward_history_becomes_a_request_that_strict_servers_accept(start, server, lab):
    system, user, assistant, *results, last = (await sent(start, server, lab()))["messages"]
    assert (system["content"], user["content"], last["content"]) == ("Be brief.", "One.\n\nTwo.\0", "Three.")
    assert assistant.keys() == {"role", "content", "tool_calls"}
    calls = assistant["tool_calls"]
    assert [json.loads(call["function"]["arguments"]) for call in calls] == ARGUMENTS
    assert calls[0]["function"]["arguments"] == CALLS[0].arguments
    assert [call["id"] for call in calls] == [result["tool_call_id"] for result in results]
    for call in calls:
        assert re.fullmatch(r"[\w-]{1,40} [\w-]{1,64}", f"{call['id']} {call['function']['name']}")
    assert all(result["content"] for result in results)


async def test_ollama_gets_objects_for_arguments_and_may_not_cut_the_prompt(start, server, ollama):
    server.pulled = {"m:latest": shown()}
    body = await sent(start, server, ollama())
    assert [call["function"]["arguments"] for call in body["messages"][2]["tool_calls"]] == ARGUMENTS
    assert body["messages"][3]["tool_name"] == "read"
    assert (body["options"], body["truncate"], body["shift"]) == ({"num_ctx": 32768}, False, False)


async def test_mistrals_rules(start, server, lab):
    body = await sent(start, server, lab(preset="mistral"))
    assert "stream_options" not in body
    assert all(re.fullmatch("[A-Za-z0-9]{9}", call["id"]) for call in body["messages"][2]["tool_calls"])
    assert [message["role"] for message in body["messages"][-3:]] == ["tool", "assistant", "user"]


async def test_another_models_calls_get_what_deepseek_and_gemini_require(start, server, lab):
    assert (await sent(start, server, lab(preset="deepseek")))["messages"][2]["reasoning_content"] == ""
    first, second, *_ = (await sent(start, server, lab(preset="gemini")))["messages"][2]["tool_calls"]
    assert first["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert "extra_content" not in second


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("dialect", ["openai-chat", "ollama"])
async def test_a_longer_history_starts_with_the_same_bytes(start, server, lab, ollama, dialect, native):
    server.pulled = {"m:latest": shown()}
    provider = (ollama if dialect == "ollama" else lab)(models=[{"id": "m", "tools": native}])
    server.script(*[ollama_reply("Done.") if dialect == "ollama" else "Done."] * 3)
    later = [ChatMessage(speaker=SPEAKER_ASSISTANT, text="Done."), ChatMessage(speaker=SPEAKER_USER, text="Four.")]
    for messages in AWKWARD[:3], AWKWARD, AWKWARD + later:
        await (await start(provider)).generate(system="Be brief.", tools=TOOLS, messages=messages)
    assert len(server.bodies) == 3
    for earlier, longer in pairwise(server.bodies):
        assert longer.startswith(earlier.removesuffix(b"]}"))
