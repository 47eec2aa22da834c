"""Schemas rewritten for the providers that take only a subset."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from terret.router.schemas import Unconvertible, reply_schema, tool_schema
from terret.v1.common_pb2 import ToolSpec
from tests.support.vendors import Vendors

WHO = {
    "type": "object",
    "properties": {"who": {"$ref": "#/$defs/U", "title": "Who"}},
    "$defs": {"U": {"type": ["string", "null"]}},
    "additionalProperties": False,
}
TREE = {
    "type": "object",
    "properties": {"title": {"const": "x"}, "children": {"type": "array", "items": {"$ref": "#"}}},
}


def converted(schema, subset="gemini"):
    return json.loads(tool_schema(json.dumps(schema), subset))


async def test_gemini_gets_every_tool_that_can_be_converted(start):
    schemas = {"who": WHO, "tree": TREE, "far": {"type": "object", "properties": {"a": {"$ref": "other.json#/A"}}}}
    with Vendors() as server:
        server.script("Done.")
        rig = await start(server.settings("gemini"))
        parts = await rig.generate(tools=[ToolSpec(name=name, parameters=json.dumps(s)) for name, s in schemas.items()])
    who, tree = server.requests[0]["tools"][0]["functionDeclarations"]
    assert who["parametersJsonSchema"] == {"type": "object", "properties": {"who": {"type": ["string", "null"]}}}
    inner = tree["parametersJsonSchema"]["properties"]["children"]["items"]
    assert inner["properties"]["title"] == {"type": "string", "enum": ["x"]}
    assert (parts.reply.message.text, server.refused) == ("Done.", [])
    assert parts.of("warning") == [
        "lab/m was not given the tool far, because its schema refers to a definition that it does not hold."
    ]


def test_a_schema_that_needs_no_change_keeps_its_bytes():
    assert tool_schema(text := json.dumps(WHO, indent=3), "any") == text


def test_what_a_subset_lacks_is_told_in_words():
    number = {"type": "number", "exclusiveMinimum": 0, "description": "Size."}
    assert converted({"properties": {"n": number}})["properties"]["n"]["description"] == "Size. (exclusiveMinimum: 0)"


def test_alternatives_at_the_top_become_one_object():
    cases = [{"properties": {"kind": {"const": k}, k: {"type": "string"}}, "required": [k]} for k in "ab"]
    schema = converted({"oneOf": cases}, "any")
    assert (schema.keys(), schema["properties"].keys()) == ({"type", "properties"}, {"kind", "a", "b"})
    assert schema["properties"]["kind"] == {"anyOf": [{"const": "a"}, {"const": "b"}]}


def test_anthropics_replies_get_closed_objects_or_no_schema():
    closed = json.loads(
        reply_schema(
            json.dumps(TREE["properties"]["children"] | {"items": {"type": "object", "properties": {}}}), "closed"
        )
    )
    assert closed["items"]["additionalProperties"] is False
    with pytest.raises(Unconvertible):
        reply_schema(json.dumps(TREE), "closed")


DOUBLING = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(20)} | {"d20": {}}


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"type": "string"}',
        '{"properties": 5}',
        '{"anyOf": [{"properties": 5}]}',
        '{"properties": {"a": {"$ref": 5}}}',
        '{"properties": {"a":' * 100 + "{}" + "}}" * 100,
        json.dumps({"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": DOUBLING}),
    ],
    ids=range(8),
)
def test_what_cannot_be_converted_says_so(text):
    with pytest.raises(Unconvertible):
        tool_schema(text, "gemini")


WORDS = st.sampled_from(
    ["type", "object", "properties", "required", "items", "$ref", "#", "anyOf", "allOf", "enum", "const", "description"]
)
ANYTHING = st.recursive(
    WORDS | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(schema=st.dictionaries(WORDS, ANYTHING, max_size=3), subset=st.sampled_from(["gemini", "inline", "grammar"]))
def test_any_schema_becomes_an_object_or_is_refused(schema, subset):
    with suppress(Unconvertible):
        result = converted(schema, subset)
        assert result["type"] == "object" and isinstance(result["properties"], dict)
