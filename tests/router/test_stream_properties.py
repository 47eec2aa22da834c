"""Providers' streams, cut anywhere and damaged in any field."""

import json
import random

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from terret.router import emulation, history
from terret.router.dialects import DIALECTS
from terret.router.dialects.base import MISSHAPEN, Prompt
from terret.router.draft import Draft
from terret.router.failures import Failure
from terret.router.framing import Framer
from terret.router.printed_calls import has_printed_call, lift_printed_calls
from terret.router.profiles import Profile
from terret.v1.models_pb2 import SPEAKER_USER, ChatMessage, ReplyOptions
from tests.support import vendors
from tests.support.fuzzing import TIMES, as_unicode, broken_texts, cut, examples, sizes, texts
from tests.support.provider import Reply, call

RENDER = {
    "openai-chat": lambda reply: reply,
    "openai-responses": lambda reply: vendors.responses_reply(reply, {"model": "m"}),
    "anthropic": lambda reply: vendors.anthropic_reply(reply, {"model": "m", "messages": []}),
    "gemini": lambda reply: vendors.gemini_reply(reply, "m"),
    "ollama": vendors.ollama_calling,
}
each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
endings = st.sampled_from(["\n", "\r\n", "\r"])
ODD_VALUES = [None, True, 0, -1, 1.5, 10**30, float("nan"), "", "x", "\ud800\0", [], [None], ["x"], [{}], {}, {"a": {}}]


def framed(pieces):
    framer = Framer()
    return [*(event for piece in pieces for event in framer.feed(piece)), *framer.close()]


def drafted(dialect, events):
    reader = DIALECTS[dialect].reader(draft := Draft())
    for name, data in events:
        if not draft.closed:
            reader.read(name, data)
    return draft


@examples(60)
@given(st.lists(st.tuples(st.sampled_from(["", "delta"]), texts), min_size=1), endings, st.booleans(), sizes)
def test_events_and_lines_arrive_whole_wherever_the_body_is_cut(sent, ending, marked, sizes):
    events = lines = "\ufeff" * marked
    for name, text in sent:
        data = "".join(f"data: {line}\n" for line in json.dumps({"t": text}, ensure_ascii=False, indent=1).split("\n"))
        events += f": comment\nevent: {name}\n{data}\n"
        lines += json.dumps({"t": text}, ensure_ascii=False) + "\n\n"

    for body, expected in (events, sent), (lines, [("", text) for _, text in sent]):
        found = framed(cut(body.rstrip("\n").replace("\n", ending).encode(), sizes))
        assert [(name.decode(), json.loads(data)["t"]) for name, data in found] == expected


@examples(100)
@given(st.lists(st.sampled_from([*b"data:|event:|error:|{|}|[|\r|\n| |x|\xef\xbb\xbf|\0".split(b"|")])), sizes)
def test_any_bytes_are_framed_alike_wherever_they_are_cut(parts, sizes):
    body = b"".join(parts)
    assert framed(cut(body, sizes)) == framed([body])


@each_dialect
@examples(15)
@given(broken_texts, broken_texts, st.lists(broken_texts, max_size=2), endings, sizes)
def test_a_reply_arrives_as_it_was_written(dialect, text, reasoning, values, ending, sizes):
    arguments = [{"v": value, "n": 2**70} for value in values]
    reply = RENDER[dialect](Reply(text, [call("read", **each) for each in arguments], reasoning))

    draft = drafted(dialect, framed(cut(b"".join(reply.parts()).replace(b"\n", ending.encode()), sizes)))

    message = ChatMessage.FromString(draft.message().SerializeToString())
    assert draft.complete and (message.text, message.reasoning) == (as_unicode(text), as_unicode(reasoning))
    assert [json.loads(made.arguments) for made in message.tool_calls] == json.loads(json.dumps(arguments))


def places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from places(value)


@each_dialect
def test_a_damaged_stream_is_a_failure_or_a_reply_that_can_be_sent_back(dialect):
    """A reply that could not be sent back would fail each later step of its session."""
    reply = RENDER[dialect](Reply("Looking.", [call("read", p="a"), call("read", p="b")], "Two files."))
    sound = [data for _, data in framed(reply.parts()) if data != b"[DONE]"]
    dice, replies = random.Random(0), 0
    for _ in range(150 * TIMES):
        documents = [json.loads(data) for data in sound]
        for _ in range(dice.randint(1, 3)):
            holder, key = dice.choice(list(places(documents)))
            if dice.random() < 0.2:
                del holder[key]
            else:
                holder[key] = json.loads(json.dumps(dice.choice([*ODD_VALUES, dice.choice(documents)])))
            documents = documents or [{}]
        try:
            draft = drafted(dialect, [(b"", json.dumps(each).encode()) for each in documents])
        except (Failure, *MISSHAPEN):
            continue
        if draft.complete:
            replies += 1
            messages = [ChatMessage(speaker=SPEAKER_USER, text="Go."), draft.message("m")]
            turns = history.tidy(messages, Profile(), "m")
            prompt = Prompt("m", 8000, Profile(), "", turns, [], ReplyOptions(), False, "")
            assert orjson.loads(orjson.dumps(DIALECTS[dialect].conversation(prompt)))
    assert replies > 10


FORMS = [
    *('{"reply": {"message": "', '{"reply": {"message": {', '{"ls": ', '{"name": "ls", "arguments": ', "<tool_call>"),
    *(
        "</tool_call>",
        "```json\n",
        "`",
        '"',
        "{",
        "}",
        "{}",
        "[",
        "\\",
        "\\u",
        "\\ud83d",
        "\\ude00",
        "\\n",
        "\0",
        " ",
        "a",
    ),
]


@examples(150)
@given(st.lists(st.sampled_from(FORMS), max_size=10).map("".join), sizes)
def test_any_text_is_shown_alike_wherever_it_is_cut_and_calls_only_tools_that_it_names(text, sizes):
    answer = emulation.AnswerStream()
    assert "".join(map(answer.feed, cut(text, sizes))) == emulation.AnswerStream().feed(text)

    emulated, printed = ChatMessage(text=text), ChatMessage(text=text)
    emulation.interpret(emulated, {"ls"}, cut_off=False)
    lift_printed_calls(printed, {"ls"})
    assert all(made.name == "ls" and made.arguments in text for made in emulated.tool_calls)
    assert has_printed_call(text, {"ls"}) if printed.tool_calls else printed.text == text


@examples(30)
@given(st.lists(broken_texts, min_size=1, max_size=3))
def test_printed_calls_keep_their_arguments(values):
    calls = [json.dumps({"name": "ls", "arguments": {"v": value}}) for value in values]
    message = ChatMessage(text="Now. " + "\n".join(f"<tool_call>\n{each}\n</tool_call>" for each in calls))

    lift_printed_calls(message, {"ls"})

    assert message.text == "Now."
    assert [json.loads(made.arguments) for made in message.tool_calls] == [json.loads(c)["arguments"] for c in calls]
