"""Tools through constrained output, and calls that a model prints as text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from terret.router.emulation import AnswerStream, as_turns, interpret
from terret.router.printed_calls import has_printed_call, lift_printed_calls
from terret.v1.common_pb2 import STOP_REASON_LENGTH, ToolSpec
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, ChatMessage, ToolCall
from tests.support.provider import Reply


def read(text, cut_off=False):
    message = ChatMessage(text=text)
    interpret(message, {"ls"}, cut_off)
    return message.text, [(call.name, call.arguments) for call in message.tool_calls]


@given(
    text=st.text() | st.text('\\"}u😀\n'),
    escaped=st.booleans(),
    indent=st.sampled_from([None, 2]),
    size=st.integers(1, 9),
)
def test_an_answer_streams_as_plain_text(text, escaped, indent, size):
    raw = json.dumps({"reply": {"message": text}}, ensure_ascii=escaped, indent=indent)
    answer = AnswerStream()
    assert "".join(answer.feed(raw[at : at + size]) for at in range(0, len(raw), size)) == text
    assert read(raw) == (text, [])


def test_an_answer_is_shown_before_it_ends_and_a_call_never():
    assert AnswerStream().feed('{"reply": {"message": "So far\\n\\u00') == "So far\n"
    assert AnswerStream().feed('{"ls": {"reply": "no"}}') == ""


@pytest.mark.parametrize(
    ("raw", "arguments"),
    [
        ('{"ls": {"n":  10000000000000000000000001 }\n}', '{"n":  10000000000000000000000001 }'),
        ('```json\n{"ls": {}}\n```', "{}"),
        ('{"ls": {"path": "cut', '{"path": "cut'),
        ('{"ls": {}, "rm": {}}', '{}, "rm": {}}'),
    ],
)
def test_a_calls_arguments_stay_as_written(raw, arguments):
    assert read(raw) == ("", [("ls", arguments)])


@pytest.mark.parametrize("raw", ["Plain words.", '{"other": {}}', '{"reply": {"message": "a "quoted" word"}}'])
def test_nothing_is_lost_when_a_server_ignores_the_schema(raw):
    assert read(raw) == (raw, [])


def test_an_answer_that_the_model_leaves_open_is_still_plain_text():
    assert read('{"reply": {"message": "Hello') == ("Hello", [])


async def test_an_answer_that_is_cut_off_keeps_its_text(start, server, lab):
    server.script(Reply(['{"reply": {"mes', 'sage": "Half an'], finish="length"))
    parts = await (await start(lab(models=[{"id": "m", "tools": False}]))).generate(tools=[ToolSpec(name="ls")])
    assert parts.reply.message.text == "".join(parts.of("text")) == "Half an"
    assert parts.reply.stop_reason == STOP_REASON_LENGTH


def test_calls_made_together_become_one_turn_each():
    calls = [ToolCall(call_id=name, name="ls", arguments=json.dumps({"path": name})) for name in "ab"]
    messages = [
        ChatMessage(speaker=SPEAKER_ASSISTANT, tool_calls=calls),
        ChatMessage(speaker=SPEAKER_TOOL, call_id="a", text="x\n"),
        ChatMessage(speaker=SPEAKER_TOOL, call_id="b", text="No such folder", failed=True),
    ]
    turns = as_turns(messages)
    expected = [{"ls": {"path": "a"}}, {"result": "x"}, {"ls": {"path": "b"}}, {"error": "No such folder"}]
    assert [json.loads(turn.text) for turn in turns] == expected


async def test_the_schema_has_no_references_and_keeps_every_property(start, server, lab):
    node = {
        "type": "object",
        "properties": {"pattern": {"type": "string", "maxLength": 10_000}, "next": {"$ref": "#/$defs/N"}},
    }
    tool = ToolSpec(name="find", parameters=json.dumps(node | {"$defs": {"N": node}}))
    server.script("Done.")
    await (await start(lab(models=[{"id": "m", "tools": False}]))).generate(tools=[tool])
    form, _answer = server.requests[0]["response_format"]["json_schema"]["schema"]["anyOf"]
    assert "$" not in json.dumps(form)
    assert form["properties"]["find"]["properties"]["next"]["properties"]["pattern"] == {"type": "string"}


TAG = '<tool_call>{"name": "ls", "arguments": {}}</tool_call>'


@pytest.mark.parametrize(
    ("text", "printed", "kept", "calls"),
    [
        (f"Looking.\n{TAG}\n{TAG}", True, "Looking.", 2),
        ('{"name": "ls", "parameters": {}}', True, "", 1),
        ("<tool_call>\n<function=ls>\n</function>\n</tool_call>", True, None, 0),
        ('<tool_call>{"name": "ls", "argu', True, None, 0),
        (f"Qwen writes `{TAG}`, as in:\n```\n{TAG}\n```", False, None, 0),
        ("The <tool_call> tag is Qwen's.", False, None, 0),
        ('{"name": "my-package", "arguments": []}', False, None, 0),
    ],
)
def test_printed_calls(text, printed, kept, calls):
    message = ChatMessage(text=text)
    lift_printed_calls(message, {"ls"})
    assert has_printed_call(text, {"ls"}) == printed
    assert message.text == (text if kept is None else kept)
    assert [(call.name, call.arguments) for call in message.tool_calls] == [("ls", "{}")] * calls
