"""What every dialect must do, against a stand-in that keeps each vendor's rules."""

import asyncio
import base64
import io
import json
import random
import threading
from contextlib import aclosing

import pytest
from PIL import Image as Pillow

from terret.foundation.errors import Kind
from terret.router.conversations import Conversation
from terret.router.exchange import Exchange
from terret.router.history import UNSEEN_IMAGE
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH, ToolSpec
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER, ChatMessage, GenerateRequest, Image
from tests.router.test_requests import AWKWARD, TOOLS
from tests.support.model_server import refusal, shown
from tests.support.provider import Raw, Reply, call, sse
from tests.support.vendors import DIALECTS, PLACEHOLDER, Vendors, events

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
SIGNING = ["anthropic", "openai-responses", "gemini"]
ASK = ChatMessage(speaker=SPEAKER_USER, text="Read them.")
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}


@pytest.fixture
def server():
    with Vendors() as server:
        server.pulled = {"m:latest": shown("completion", "tools", "vision", "thinking")}
        yield server


def working():
    return Reply("Looking.", [call("read", p="a"), call("read", p="b")], reasoning="Two files.")


def answered(reply):
    """The reply and its results. As in a run, a call without an id is given one."""
    for number, made in enumerate(reply.message.tool_calls):
        made.call_id = made.call_id or f"c{number}"
    results = [ChatMessage(speaker=SPEAKER_TOOL, call_id=made.call_id, text="R") for made in reply.message.tool_calls]
    return [reply.message, *results]


def image(form="PNG", size=(40, 30)):
    data = io.BytesIO()
    Pillow.frombytes("L", size, random.Random(0).randbytes(size[0] * size[1])).save(data, form)
    return Image(media_type=f"image/{form.lower()}", data=data.getvalue())


def at(body, path):
    for step in path.split("."):
        body = body[int(step) if isinstance(body, list) else step]
    return body


@each_dialect
async def test_a_reply_streams_and_goes_back_as_it_came(start, server, dialect):
    server.script(working(), "Done.")
    rig = await start(server.settings(dialect))

    parts = await rig.generate(tools=TOOLS, messages=[ASK])
    said, usage = parts.reply.message, parts.reply.usage
    done = await rig.generate(tools=TOOLS, messages=[ASK, *answered(parts.reply)])

    assert (said.text, said.reasoning) == ("Looking.", "Two files.")
    assert (said.text, said.reasoning) == ("".join(parts.of("text")), "".join(parts.of("reasoning")))
    assert [json.loads(made.arguments) for made in said.tool_calls] == [{"p": "a"}, {"p": "b"}]
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (100, 10, False)
    cache = {"anthropic": (60, 30), "openai-responses": (60, 30), "gemini": (60, 0)}.get(dialect, (0, 0))
    assert (usage.cached_tokens, usage.cache_write_tokens) == cache
    assert (done.reply.message.text, server.refused) == ("Done.", [])
    kept = {"anthropic": b"redacted_thinking", "openai-responses": b'"phase":"commentary"', "gemini": b"thoughtSig"}
    assert kept.get(dialect, b"Two files.") in server.bodies[1]
    assert PLACEHOLDER.encode() not in server.bodies[1]


async def test_what_one_model_wrote_is_accepted_by_every_other_without_its_reasoning(start, server):
    models = [{"id": "m"}, {"id": "n"}]
    rig = await start(*(server.settings(dialect, name=dialect, models=models) for dialect in DIALECTS))
    for writer in DIALECTS:
        server.script(working())
        history = [ASK, *answered((await rig.generate(f"{writer}/m", tools=TOOLS, messages=[ASK])).reply)]
        for reader in DIALECTS:
            server.script("Done.")
            parts = await rig.generate(f"{reader}/n", tools=TOOLS, messages=history)
            assert (parts.reply.message.text, server.refused) == ("Done.", []), (writer, reader)
            # Reasoning that is only text carries no mark of its model, and the caller takes it out.
            assert writer in ("gemini", "ollama") or b"Two files." not in server.bodies[0]


@each_dialect
async def test_a_history_that_a_client_made_up_is_accepted(start, server, dialect):
    def calling(*ids):
        made = [{"call_id": each, "name": "read", "arguments": "{}", "provider_data": "[{"} for each in ids]
        return ChatMessage(speaker=SPEAKER_ASSISTANT, tool_calls=made, provider_data='{"layout": 5}')

    def result(call_id, text):
        return ChatMessage(speaker=SPEAKER_TOOL, call_id=call_id, text=text)

    disordered = [calling("x.1", "y"), result("y", "second"), ASK, result("x.1", "first"), result("z", "stray")]
    repeated = [calling("y", "y", "unanswered"), result("y", "third"), result("y", "fourth")]
    greeting = ChatMessage(speaker=SPEAKER_ASSISTANT, text="Hello.")
    server.script("Done.")
    rig = await start(server.settings(dialect))

    parts = await rig.generate(tools=TOOLS, messages=[greeting, *AWKWARD, *disordered, *repeated, greeting])

    assert (parts.error, server.refused) == (None, [])
    places = [server.bodies[0].index(word) for word in (b"first", b"second", b"stray", b"third", b"fourth")]
    assert places == sorted(places)


@pytest.mark.parametrize("dialect", SIGNING)
async def test_a_refused_replay_is_left_out_from_then_on(start, server, dialect):
    server.script(working(), working(), "Done.")
    rig = await start(server.settings(dialect))
    history = [ASK, *answered((await rig.generate(tools=TOOLS, messages=[ASK])).reply)]
    for field in "signature", "encrypted_content", "thoughtSignature":
        history[1].provider_data = history[1].provider_data.replace(f'"{field}": "', f'"{field}": "stale')

    recovered = await rig.generate(tools=TOOLS, messages=history)
    later = await rig.generate(tools=TOOLS, messages=history + answered(recovered.reply))

    assert "refused its own earlier reasoning" in recovered.of("warning")[0]
    assert (later.reply.message.text, later.of("warning"), len(server.refused)) == ("Done.", [], 1)
    mark = {"anthropic": b'"redacted_thinking"', "openai-responses": b'"rs_1"', "gemini": PLACEHOLDER.encode()}
    assert server.bodies[-1].count(mark[dialect]) == 1


@each_dialect
async def test_images_go_in_and_a_blind_model_is_told_of_them(start, server, dialect):
    photo, chart = image("JPEG"), image()
    history = [
        ChatMessage(speaker=SPEAKER_USER, images=[photo]),
        ChatMessage(speaker=SPEAKER_ASSISTANT, tool_calls=[{"call_id": each, "name": "read"} for each in "ab"]),
        ChatMessage(speaker=SPEAKER_TOOL, call_id="a", text="A chart.", images=[chart]),
        ChatMessage(speaker=SPEAKER_TOOL, call_id="b", text="Text."),
    ]
    models = [{"id": "m"}, {"id": "plain", "tools": False, "images": True}, {"id": "blind", "images": False}]
    server.script(*["Done."] * 3)
    rig = await start(server.settings(dialect, models=models))

    seen, _, blind = [await rig.generate(f"lab/{each['id']}", tools=TOOLS, messages=history) for each in models]

    encoded = [base64.b64encode(each.data).decode() for each in (photo, chart)]
    first, second = {
        "openai-chat": ("messages.0.content.0.image_url.url", "messages.4.content.1.image_url.url"),
        "openai-responses": ("input.0.content.0.image_url", "input.3.output.1.image_url"),
        "anthropic": ("messages.0.content.0.source.data", "messages.2.content.0.content.1.source.data"),
        "gemini": ("contents.0.parts.0.inlineData.data", "contents.3.parts.1.inlineData.data"),
        "ollama": ("messages.0.images.0", "messages.2.images.0"),
    }[dialect]
    assert [at(server.requests[0], path).rpartition(",")[2] for path in (first, second)] == encoded
    assert [[data.encode() in body for data in encoded] for body in server.bodies[1:]] == [[True] * 2, [False] * 2]
    assert (server.bodies[2].count(UNSEEN_IMAGE.encode()), server.refused, seen.of("warning")) == (2, [], [])
    assert "cannot see images" in blind.of("warning")[0]


async def test_an_image_is_converted_where_its_type_is_not_taken(start, server):
    server.script("Done.")
    await (await start(server.settings("gemini"))).generate(
        messages=[{"speaker": SPEAKER_USER, "images": [image("GIF")]}]
    )
    sent = at(server.requests[0], "contents.0.parts.0.inlineData")
    assert (sent["mimeType"], Pillow.open(io.BytesIO(base64.b64decode(sent["data"]))).format) == ("image/png", "PNG")


async def test_an_image_counts_by_its_pixels_and_not_its_bytes(start, server):
    server.script(Reply(["Half", threading.Event()]))
    rig = await start(server.settings("openai-chat"))
    messages = [ChatMessage(speaker=SPEAKER_USER, images=[image(size=(1000, 750))])]
    async with aclosing(rig.stream(messages=messages)) as parts:
        await anext(parts)
    entry = await rig.router.catalog.find("lab/m", False)
    # Anthropic counts 1,000 tokens for it, and Gemini up to 2,240.
    assert 1000 <= (await rig.calls())[0]["input_tokens"] < 1200
    assert (
        2240
        < Exchange(GenerateRequest(), Conversation(messages), entry).most_input_tokens
        < 4200
        < len(server.bodies[0])
    )


async def test_the_bound_on_a_long_history_builds_on_what_the_provider_counted(start, server):
    server.script(Reply("Done.", usage=(25_000, 10)))
    rig = await start(server.settings("openai-chat"))
    entry = await rig.router.catalog.find("lab/m", False)
    long, more = (ChatMessage(speaker=SPEAKER_USER, text="é" * size) for size in (50_000, 10_000))
    said = (await rig.generate(messages=[long])).reply.message
    assert 100_000 < Exchange(GenerateRequest(), Conversation([long]), entry).most_input_tokens < 100_500
    assert 45_000 < Exchange(GenerateRequest(), Conversation([long, said, more]), entry).most_input_tokens < 45_500


OPTIONS = {
    "max_output": 300,
    "schema": json.dumps(SCHEMA),
    "tool_choice": "required",
    "required_tool": "read",
    "temperature": 0,
    "stop": ["END"],
    "reasoning_effort": "low",
}
ON_THE_WIRE = {
    "openai-chat": "max_tokens response_format.json_schema.schema tool_choice.function.name temperature stop.0 "
    "reasoning_effort",
    "openai-responses": "max_output_tokens text.format.schema tool_choice.name temperature - reasoning.effort",
    "anthropic": "max_tokens output_config.format.schema tool_choice.name temperature stop_sequences.0 "
    "output_config.effort",
    "gemini": "generationConfig.maxOutputTokens generationConfig.responseJsonSchema "
    "toolConfig.functionCallingConfig.allowedFunctionNames.0 generationConfig.temperature "
    "generationConfig.stopSequences.0 generationConfig.thinkingConfig.thinkingLevel",
    "ollama": "options.num_predict - format.anyOf.0.required.0 options.temperature - think",
}


@each_dialect
async def test_options_reach_the_provider_in_its_own_fields(start, server, dialect):
    server.script("Done.")
    await (await start(server.settings(dialect))).generate(tools=TOOLS, options=OPTIONS)
    expected = [300, SCHEMA, "read", 0, "END", "low"]
    if dialect == "gemini":
        expected[1], expected[-1] = {key: SCHEMA[key] for key in ("type", "properties", "required")}, "LOW"
    for path, value in zip(ON_THE_WIRE[dialect].split(), expected, strict=True):
        assert path == "-" or at(server.requests[0], path) == value


@each_dialect
async def test_a_stop_sequence_and_one_call_at_a_time_hold_whatever_the_provider_does(start, server, dialect):
    server.script("One END two", working())
    rig = await start(server.settings(dialect))
    stopped = await rig.generate(options={"stop": ["END"]})
    assert stopped.reply.message.text == "".join(stopped.of("text")) == "One "
    assert len((await rig.generate(tools=TOOLS, options={"one_call_at_a_time": True})).reply.message.tool_calls) == 1


async def test_options_shape_constrained_output(start, server):
    server.script(*['{"reply": {"message": {"n": 7}}}'] * 4)
    rig = await start(server.settings("ollama", models=[{"id": "m", "tools": False}]))
    tools = [*TOOLS, ToolSpec(name="ls")]
    wishes = {"tool_choice": "none"}, {"tool_choice": "required"}, {"tool_choice": "required", "required_tool": "ls"}
    for options in wishes:
        await rig.generate(tools=tools, options=options)
    parts = await rig.generate(
        tools=tools, options={"schema": json.dumps(SCHEMA), "temperature": 0.5, "max_output": 50}
    )

    forms = [[form["required"][0] for form in body["format"]["anyOf"]] for body in server.requests]
    assert forms == [["reply"], ["read", "ls"], ["ls"], ["read", "ls", "reply"]]
    assert at(server.requests[3], "format.anyOf.2.properties.reply.properties.message") == SCHEMA
    assert server.requests[3]["options"].items() >= {"temperature": 0.5, "num_predict": 50}.items()
    assert parts.reply.message.text == '{"n": 7}'


async def test_the_cap_fits_the_window_and_holds_against_a_provider_that_ignores_it(start, server):
    server.script("Done.", Reply(["word " * 200, threading.Event()]))
    rig = await start(server.settings("openai-chat", models=[{"id": "m", "context": 8000}]))
    await rig.generate(system="x" * 15_000, options={"max_output": 7000})
    assert 1000 < server.requests[0]["max_tokens"] < 3000
    reply = (await rig.generate(options={"max_output": 20})).reply
    assert (reply.stop_reason, reply.usage.output_tokens, reply.usage.estimated) == (STOP_REASON_LENGTH, 20, True)
    assert await asyncio.to_thread(server.hung_up.wait, 10)


@pytest.mark.parametrize(
    ("dialect", "finish", "reason"),
    [
        ("anthropic", "pause_turn", STOP_REASON_LENGTH),
        ("anthropic", "model_context_window_exceeded", STOP_REASON_LENGTH),
        ("anthropic", "refusal", STOP_REASON_FILTERED),
        ("openai-responses", "content_filter", STOP_REASON_FILTERED),
        ("gemini", "RECITATION", STOP_REASON_FILTERED),
    ],
)
async def test_stop_reasons(start, server, dialect, finish, reason):
    server.script(Reply("Half", finish=finish))
    assert (await (await start(server.settings(dialect))).generate()).reply.stop_reason == reason


async def test_a_prompt_that_gemini_blocks_is_a_filtered_reply(start, server):
    server.script(events({"promptFeedback": {"blockReason": "SAFETY"}}))
    assert (await (await start(server.settings("gemini"))).generate()).reply.stop_reason == STOP_REASON_FILTERED


HALF = {
    "anthropic": {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Half"}},
    "openai-responses": {"type": "response.output_text.delta", "delta": "Half"},
    "gemini": {"candidates": [{"content": {"parts": [{"text": "Half"}]}}]},
}


@pytest.mark.parametrize(
    ("dialect", "end", "words"),
    [
        *((dialect, b"", "ended before the reply did") for dialect in SIGNING),
        ("anthropic", sse({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}), "failed: Busy"),
        ("anthropic", sse({"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}}), "schema"),
        ("openai-responses", sse({"type": "error", "code": "rate_limit_exceeded", "message": "Wait"}), "is limiting"),
        ("openai-responses", sse({"type": "response.failed", "response": {"error": {"message": "Oops"}}}), "Oops"),
        ("gemini", json.dumps({"error": {"code": 503, "message": "Busy"}}, indent=2).encode(), "503): Busy"),
        ("gemini", sse({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), "rejected the model's tool"),
    ],
)
async def test_a_stream_that_fails_after_status_200_is_no_answer(start, server, dialect, end, words):
    server.script(Raw([sse(HALF[dialect]), end]), "Whole.")
    parts = await (await start(server.settings(dialect))).generate()
    [retry] = parts.of("retry")
    assert words in retry.text
    assert (retry.usage.output_tokens, parts.reply.message.text) == (1, "Whole.")


@pytest.mark.parametrize(
    ("dialect", "whole"),
    [
        ("anthropic", {"type": "message", "content": [{"type": "tool_use", "name": "a", "input": {"n": 10**25}}]}),
        (
            "gemini",
            {
                "candidates": [
                    {
                        "content": {"parts": [{"functionCall": {"name": "a", "args": {"n": 10**25}}}]},
                        "finishReason": "STOP",
                    }
                ]
            },
        ),
        (
            "openai-responses",
            {
                "object": "response",
                "output": [{"type": "function_call", "name": "a", "arguments": json.dumps({"n": 10**25})}],
            },
        ),
    ],
)
async def test_a_server_may_ignore_stream_and_large_integers_stay_exact(start, server, dialect, whole):
    server.script(Raw([json.dumps(whole, indent=1).encode()]))
    [made] = (await (await start(server.settings(dialect))).generate()).reply.message.tool_calls
    assert (made.name, made.arguments) == ("a", '{"n": 10000000000000000000000000}')


async def test_a_refusal_that_nothing_can_mend_is_not_sent_again(start, server):
    server.script(refusal(400, "temperature must be at most 2"), "Unreached.")
    parts = await (await start(server.settings("openai-chat"))).generate(options={"temperature": 9})
    assert (parts.error.kind, len(server.requests)) == (Kind.PROVIDER, 1)
