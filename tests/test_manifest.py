"""Every action has all that a form or a command needs."""

import pytest

from terret.foundation import codec
from terret.foundation.api import PUBLIC_RPCS
from terret.foundation.manifest import describe, manifest

# The fields of a response that each kind of output is shown from.
SHOWN_FROM = {"text": {"text"}, "diff": {"files"}, "image": {"media_type", "data"}}
each_action = pytest.mark.parametrize("rpc", PUBLIC_RPCS, ids=lambda rpc: rpc.name)


def undescribed(arguments):
    for argument in arguments:
        if not argument["description"]:
            yield argument["name"]
        yield from (f"{argument['name']}.{name}" for name in undescribed(argument.get("fields", [])))


@each_action
def test_an_action_is_fully_described(rpc):
    action, response = describe(rpc), rpc.response.DESCRIPTOR

    assert [key for key in ("title", "summary", "role", "effect", "output", "examples") if not action[key]] == []
    assert list(undescribed(action["arguments"])) == [], "each needs a comment above it"
    for example in action["examples"]:
        codec.decode(rpc.request, example)
        assert {each["name"] for each in action["arguments"] if each["required"]} <= set(example)
    assert (action["output"] == "stream") == rpc.streams
    assert SHOWN_FROM.get(action["output"], set()) <= set(response.fields_by_name)
    assert action["output"] != "table" or any(field.is_repeated for field in response.fields)
    if rpc.http[0] == "GET":
        in_a_query = {"string", "integer", "boolean", "enum", "time"}
        assert all(each["type"] in in_a_query and not {"repeated", "map"} & set(each) for each in action["arguments"])
    assert rpc.http[0] != "DELETE" or action["effect"] == "destroys"


def test_no_two_actions_share_a_name_or_a_title():
    for key in ("name", "title"):
        assert len({action[key] for action in manifest()}) == len(PUBLIC_RPCS)
