"""A session's history is tidied and written once, and the provider must not be able to tell."""

import random
from dataclasses import replace

import orjson
import pytest

from terret.router import history
from terret.router.dialects import DIALECTS
from terret.router.dialects.base import Prompt
from terret.router.profiles import Profile
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER, ChatMessage, ReplyOptions, ToolCall

PROFILES = [
    Profile(),
    Profile().without("replay"),
    replace(Profile(), assistant_after_tools=True, user_at_both_ends=True, requires_reasoning=True),
]
SIGNED = {"author": "m", "reasoning_details": ["signed"], "extra_content": {}, "id": "own"}


@pytest.fixture(autouse=True)
def remembered(monkeypatch):
    monkeypatch.setattr(history, "_starts", starts := {})
    return starts


def any_message(dice):
    text, ids = dice.choice(["", " ", "Yes.", str(dice.random())]), ["a", "b", "not an id", ""]
    data = orjson.dumps(SIGNED | {"afresh": dice.random() < 0.05}).decode() if dice.random() < 0.5 else ""
    calls = [ToolCall(call_id=dice.choice(ids), name="ls", provider_data=data) for _ in range(dice.randrange(3))]
    return dice.choice(
        [
            ChatMessage(speaker=SPEAKER_USER, text=text),
            ChatMessage(speaker=SPEAKER_ASSISTANT, text=text, reasoning="Hm.", provider_data=data, tool_calls=calls),
            ChatMessage(speaker=SPEAKER_TOOL, text=text, call_id=dice.choice(ids)),
        ]
    )


def sent(dialect, messages, profile, author, session):
    turns = history.tidy(messages, profile, author, session)
    prompt = Prompt("m", 8000, profile, "Be brief.", turns, [], ReplyOptions(), False, "")
    return orjson.dumps(DIALECTS[dialect].conversation(prompt))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_what_is_sent_does_not_depend_on_what_was_sent_before(dialect, remembered):
    dice = random.Random(0)
    for session in "abcd":
        messages, profile, author = [], PROFILES[0], "m"
        for _ in range(60):
            messages = [*messages, *(any_message(dice) for _ in range(dice.randrange(4)))]
            match dice.randrange(25):
                case 0 if messages:
                    messages[dice.randrange(len(messages))] = any_message(dice)
                case 1:
                    messages = messages[:-5]
                case 2:
                    profile = dice.choice(PROFILES)
                case 3:
                    author = dice.choice("mn")
            assert sent(dialect, messages, profile, author, session) == sent(dialect, messages, profile, author, "")
    assert len(remembered) == 4


def steps(count, size=10):
    step = [
        ChatMessage(speaker=SPEAKER_ASSISTANT, tool_calls=[ToolCall(call_id="a", name="ls")]),
        ChatMessage(speaker=SPEAKER_TOOL, call_id="a", text="x" * size),
    ]
    return step * count


def test_earlier_turns_are_not_made_again():
    before, after = (history.tidy(steps(count), Profile(), "m", "s") for count in (20, 21))
    assert [old is new for old, new in zip(before, after, strict=False)] == [True] * 19 + [False]


def test_the_longest_unused_sessions_are_forgotten(remembered):
    for session in range(200):
        history.tidy(steps(10), Profile(), "m", str(session))
    assert list(remembered) == [str(session) for session in range(72, 200)]
    for session in "abc":
        history.tidy(steps(10, size=700_000), Profile(), "m", session)
    assert list(remembered) == ["b", "c"]
