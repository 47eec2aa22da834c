"""Prompts and model names, model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from terret.router.choice.cards import Facts, make_cards
from terret.router.choice.classify import CATEGORIES, HARD, Task, classify
from terret.router.choice.follow_up import task_for


@pytest.mark.parametrize(
    "category, prompts",
    {
        "chat": ["hi", "\ufeffHELLO!\r\n", "Thanks a lot :)", "¡Hola! ¿Qué tal?", "你好", "नमस्ते", "👍", ""],
        "code": [
            "hi, fix the failing test",
            "Write a function that reverses a string",
            "Why is this slow?\r\n\r\nfor (i = 0; i < n; i++) {\r\n  go(i);\r\n}",
            "what's wrong in main.rs",
            "Escribe una función en Python que ordene una lista",
            "帮我调试这段代码",
            "Ｐｙｔｈｏｎで実装して",
        ],
        "math": ["What is 17 * 23?", r"Simplify \frac{a}{b}", "Prove that there are infinitely many prime numbers"],
        "reasoning": ["Here is a riddle: what has keys and no doors?", "Give the pros and cons of renting"],
        "writing": ["Write a haiku about rain", "Pretend you are a pirate", "Напиши стихотворение о море"],
        "summary": ["Summarise these notes on our Python meetup", "TL;DR of the thread below"],
        "translation": ["Translate 'the server crashed' into French", "Übersetze das ins Englische"],
        "general": ["Who wrote Hamlet?", "tidy up", "Mikä on Perun pääkaupunki?"],
    }.items(),
)
def test_categories(category, prompts):
    assert {prompt: classify(prompt).category for prompt in prompts} == dict.fromkeys(prompts, category)


def test_what_is_hard():
    for prompt in (
        "Design a lock-free queue and prove it correct",
        "Design a thread-safe cache for high contention",
        "Entwirf eine sperrfreie Warteschlange und beweise ihre Korrektheit",
        "设计一个无锁队列并证明其正确性",
    ):
        assert classify(prompt).complexity >= HARD, prompt
    for prompt in "Rename x to count in a.py", "When did Gothic architecture begin?", "Write a poem about a deadlock":
        assert 0 < classify(prompt).complexity < HARD, prompt


def test_a_request_is_found_at_either_end_of_a_huge_paste():
    paste = "lorem ipsum dolor " * 200_000
    assert classify(f"Summarise this.\n{paste}").category == "summary"
    assert classify(f"{paste}\nTranslate that into Dutch.").category == "translation"
    assert classify("hi" + " " * 5000 + "clear out the attic").category != "chat"


@given(st.text(), st.integers(1, 300))
def test_any_text_is_classified(text, repeats):
    task = classify(text * repeats)
    assert task.category in CATEGORIES and 0 <= task.complexity <= 1


def test_what_a_message_inherits():
    poem, design = Task("writing", 0.3), Task("code", 0.88)
    assert task_for("shorter please", poem) == (poem, True)
    assert task_for("now as a Python script", poem) == (Task("code", 0.45), False)
    assert task_for("tidy up", Task("chat", 0)) == (Task("general", 0.3), False)
    objection = "That does not seem right to me, because the second one can still get in ahead of the first. " * 2
    assert task_for(objection, design) == (Task("code", 0.66), False)


@pytest.mark.parametrize(
    "weaker, stronger",
    [
        ("qwen3:0.6b", "qwen3:4b-instruct"),
        ("SmolLM2-135M-Instruct", "SmolLM2-1.7B-Instruct"),
        ("mistral-7b-instruct", "mixtral-8x7b-instruct"),
        ("qwen3-30b-a3b", "qwen3-32b"),
        ("claude-haiku-4-5", "claude-sonnet-4-5-20250929"),
        ("claude-opus-4-1", "claude-opus-4-5"),
        ("gemini-2.5-flash-lite", "gemini-2.5-flash"),
        ("gpt-5-mini", "gpt-5"),
        ("gpt-4o", "gpt-5"),
    ],
)
def test_names_alone_order_models(weaker, stronger):
    first, second = make_cards([Facts(weaker), Facts(stronger)])
    assert first.strength < second.strength


def test_an_older_model_is_guessed_weaker():
    old, new = make_cards([Facts("wren", created=1_700_000_000), Facts("lark", created=1_760_000_000)])
    assert old.strength < new.strength
