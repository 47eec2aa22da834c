import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from terret.router.dialects.fragments import MAX_CALLS, Fragments
from terret.router.failures import Failure


def piece(arguments=None, name=None, id=None, index=None):
    function = {key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None}
    return {key: value for key, value in {"id": id, "index": index, "function": function}.items() if value is not None}


def assemble(pieces):
    calls = []
    fragments = Fragments(calls)
    for fragment in pieces:
        fragments.add(fragment)
    return [(call.name, call.arguments.raw()) for call in calls]


X, Y = '{"p":"x"}', '{"p":"y"}'
CASES = {
    "interleaved": (
        [piece('{"p":', "a", "1", 0), piece('{"p":', "b", "2", 1), piece('"x"}', index=0), piece('"y"}', index=1)],
        [("a", X), ("b", Y)],
    ),
    "interleaved by id alone": (
        [piece('{"p":', "a", "1"), piece('{"p":', "b", "2"), piece('"x"}', id="1"), piece('"y"}', id="2")],
        [("a", X), ("b", Y)],
    ),
    "interleaved by id under one index": (
        [
            piece('{"p":', "a", "1", 0),
            piece('{"p":', "b", "2", 0),
            piece('"x"}', None, "1", 0),
            piece('"y"}', None, "2", 0),
        ],
        [("a", X), ("b", Y)],
    ),
    "a new id on each fragment": ([piece('{"p":', "a", "1", 0), piece('"x"}', "a", "2", 0)], [("a", X)]),
    "a new index on each fragment": ([piece('{"p":', "a", "1", 0), piece('"x"}', index=1)], [("a", X)]),
    "the name in two pieces": ([piece("", "read", "1", 0), piece(X, "_file", index=0)], [("read_file", X)]),
    "the name last": ([piece(X, id="1", index=0), piece(name="a", index=0)], [("a", X)]),
    "the name echoed at the end": ([piece(X, "a", "1", 0), piece("", "a", "1", 0)], [("a", X)]),
    "the whole call sent again": (
        [piece('{"p":', "a", "1", 0), piece('"x"}', index=0), piece(X, "a", "1", 0)],
        [("a", X)],
    ),
    "the same call twice, at two indexes": ([piece(X, "a", "1", 0), piece(X, "a", "1", 1)], [("a", X), ("a", X)]),
    "two calls without arguments": ([piece("", "a", "1", 0), piece("", "a", "2", 0)], [("a", ""), ("a", "")]),
    "an object for arguments": ([piece({"p": 1}, "a", "1", 0)], [("a", '{"p": 1}')]),
    "malformed arguments": ([piece('{"p":', "a", "1", 0), piece(Y, "b", "2", 0)], [("a", '{"p":'), ("b", Y)]),
    "two objects in one call": ([piece(X, "a", "1", 0), piece(Y, index=0)], [("a", X + Y)]),
}


@pytest.mark.parametrize(("pieces", "expected"), CASES.values(), ids=CASES)
def test_fragments_are_assembled(pieces, expected):
    assert assemble(pieces) == expected


@given(
    calls=st.lists(st.tuples(st.sampled_from("ab"), st.text('{}"x \\')), min_size=1, max_size=4),
    indexes=st.sampled_from(["own", "zero", "none"]),
    ids=st.sampled_from(["own", "same", "none"]),
    echo=st.booleans(),
    size=st.integers(1, 30),
)
def test_calls_in_turn_survive_any_habit_of_index_and_id(calls, indexes, ids, echo, size):
    expected = [(name, json.dumps({"n": number, "p": {"q": text}})) for number, (name, text) in enumerate(calls)]
    pieces = []
    for number, (name, arguments) in enumerate(expected):
        index = {"own": number, "zero": 0, "none": None}[indexes]
        call_id = {"own": f"id{number}", "same": "id", "none": None}[ids]
        pieces.append(piece("", name, call_id, index))
        for at in range(0, len(arguments), size):
            pieces.append(piece(arguments[at : at + size], *((name, call_id) if echo else (None, None)), index))
    assert assemble(pieces) == expected


def test_the_number_of_calls_is_bounded():
    with pytest.raises(Failure, match="TOO_LARGE"):
        assemble(piece("{}", "a", index=index) for index in range(MAX_CALLS + 1))
