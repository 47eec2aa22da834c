"""A session's history is sent, tidied and written once, and the provider must not be able to tell."""

import random
from dataclasses import replace

import orjson
import pytest

from terret.router import history
from terret.router.conversations import Conversations
from terret.router.dialects import DIALECTS
from terret.router.dialects.base import Prompt
from terret.router.profiles import Profile
from terret.v1.models_pb2 import (
    SPEAKER_ASSISTANT,
    SPEAKER_TOOL,
    SPEAKER_USER,
    ChatMessage,
    GenerateRequest,
    ReplyOptions,
    ToolCall,
)

PROFILES = [
    Profile(),
    Profile().without("replay"),
    replace(Profile(), assistant_after_tools=True, user_at_both_ends=True, requires_reasoning=True),
]
SIGNED = {"author": "m", "reasoning_details": ["signed"], "extra_content": {}, "id": "own"}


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


def sent(dialect, messages, profile, author, earlier):
    turns = history.tidy(messages, profile, author, earlier)
    prompt = Prompt("m", 8000, profile, "Be brief.", turns, [], ReplyOptions(), False, "")
    return orjson.dumps(DIALECTS[dialect].conversation(prompt))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_what_is_sent_does_not_depend_on_what_was_sent_before(dialect):
    dice = random.Random(0)
    for _ in range(4):
        messages, profile, author, earlier = [], PROFILES[0], "m", history.Tidied()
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
            assert sent(dialect, messages, profile, author, earlier) == sent(dialect, messages, profile, author, None)


def steps(count, size=10):
    step = [
        ChatMessage(speaker=SPEAKER_ASSISTANT, tool_calls=[ToolCall(call_id="a", name="ls")]),
        ChatMessage(speaker=SPEAKER_TOOL, call_id="a", text="x" * size),
    ]
    return step * count


def test_earlier_turns_are_not_made_again():
    earlier = history.Tidied()
    before, after = (history.tidy(steps(count), Profile(), "m", earlier) for count in (20, 21))
    assert [old is new for old, new in zip(before, after, strict=False)] == [True] * 19 + [False]


def asking(messages, kept=0, session="s", history_id="h"):
    return GenerateRequest(messages=messages[kept:], kept_messages=kept, session_id=session, history_id=history_id)


def test_each_replica_gives_the_whole_conversation_or_none():
    dice, replicas, messages, kept, answers = random.Random(0), [Conversations(), Conversations()], [], 0, set()
    for _ in range(200):
        if messages and dice.random() < 0.3:
            messages[-1] = any_message(dice)
        messages += [any_message(dice) for _ in range(dice.randint(not messages, 2))]
        replica = dice.choice(replicas)
        found = replica.of("ann", asking(messages, kept))
        answers.add(bool(found))
        assert (found or replica.of("ann", asking(messages))).messages == messages
        kept = len(messages) - 1
    assert answers == {True, False}


def test_messages_are_kept_for_one_owner_session_and_history():
    conversations, messages = Conversations(), steps(10)
    conversations.of("ann", asking(messages))
    assert not conversations.of("bob", asking(messages, 19))
    assert not conversations.of("ann", asking(messages, 19, session="another"))
    assert conversations.of("ann", asking(messages, 19))
    assert not conversations.of("ann", asking(messages, 19, history_id="compacted"))


@pytest.mark.parametrize(("size", "sessions", "left"), [(10, 300, 256), (800_000, 3, 2), (2_000_000, 1, 0)])
def test_the_longest_unused_sessions_are_forgotten(size, sessions, left):
    conversations, messages = Conversations(), steps(10, size)
    for session in range(sessions):
        assert conversations.of("ann", asking(messages, session=str(session))).messages == messages
    kept = [bool(conversations.of("ann", asking(messages, 19, str(session)))) for session in reversed(range(sessions))]
    assert kept == [True] * left + [False] * (sessions - left)
