"""Requests that name an object, made from each RPC's descriptor."""

import re
from dataclasses import dataclass

from terret.foundation.api import Rpc
from terret.foundation.ids import is_id
from terret.foundation.manifest import describe
from terret.v1.options_pb2 import ROLE_ADMIN

# These are the whole server's, or name nothing. A sign-in's code belongs to whoever is shown it.
NOT_PRIVATE = {
    "edition",
    "name",
    "reply",
    "contradiction",
    "delivery",
    "finding",
    "leaderboard",
    "result",
    "target",
    "model",
    "note",
    "probe",
    "profile",
    "provider",
    "upload",
    "user_code",
}
# Each exists only within another, and counts from the same start there for everyone.
NUMBERED = {"command"}


def kind_of(argument, rpc=None):
    """The kind of private object that a field names, if any."""
    name = argument["name"]
    named = re.fullmatch(r"(?:after_)?(\w+)_ids?", name)
    in_path = rpc and name in rpc.path_fields and name
    kind = argument.get("refers_to") or (named[1] if named else in_path or ("follow" if name == "follow" else ""))
    if "user" in (name, kind):
        # All may know who is on the team, and admins manage them. But asking for one must not give their things.
        return "user" if name == "user" and rpc and rpc.action.role < ROLE_ADMIN else ""
    return "" if kind in NOT_PRIVATE else kind


def slots(arguments, rpc=None):
    """The path of each field that names an object, with its kind."""
    for argument in arguments:
        if "fields" in argument:
            yield from (((argument["name"], *path), kind) for path, kind in slots(argument["fields"]))
        elif kind := kind_of(argument, rpc):
            yield (argument["name"],), kind


class Kind(str):
    """In place of a field's value: the kind of object to fill it with."""


@dataclass(frozen=True)
class Case:
    """One request, about the object in one of its fields."""

    rpc: Rpc
    example: dict
    # The fields that name objects, each with its kind.
    named: dict
    tried: tuple

    def __str__(self):
        return f"{self.rpc.name}.{'.'.join(self.tried)}"

    def fields(self, tried, others):
        """`tried` gives the id for the field that is tried, and `others` those for the rest, by kind."""
        fields, arguments = dict(self.example), describe(self.rpc)["arguments"]
        for path, kind in self.named.items():
            _put(fields, arguments, path, (tried if path == self.tried else others)[kind])
        return fields


def _put(fields, arguments, path, value):
    name, *rest = path
    argument = next(each for each in arguments if each["name"] == name)
    if rest:
        given = fields.get(name, [{}] if "repeated" in argument else {})
        inner = dict(given[0] if "repeated" in argument else given)
        _put(inner, argument["fields"], rest, value)
        value = inner
    fields[name] = [value] if "repeated" in argument else value


def cases(rpc, adjusted):
    """One for each field that names an object, from an example that has that field, or else from the first.

    `adjusted` has values that replace the example's, by the name of an RPC or a case. None leaves
    a field out.
    """
    action = describe(rpc)
    every = dict(slots(action["arguments"], rpc))
    required = {each["name"] for each in action["arguments"] if each["required"]}
    for tried in every:
        example = next((each for each in action["examples"] if tried[0] in each), None)
        if example is None:
            optional = {path[0] for path in every} - required
            example = {name: value for name, value in action["examples"][0].items() if name not in optional}
        example = example | adjusted.get(rpc.name, {}) | adjusted.get(f"{rpc.name}.{'.'.join(tried)}", {})
        example = {name: value for name, value in example.items() if value is not None}
        named = {path: kind for path, kind in every.items() if path == tried or path[0] in example}
        named |= {path: kind for path in named if isinstance(kind := _at(example, path), Kind)}
        yield Case(rpc, example, named, tried)
        if tried == ("skill",) and named[tried] == "skill":
            yield Case(rpc, example, named | {tried: "skill_name"}, tried)


def _at(value, path):
    for name in path:
        value = (value[0] if isinstance(value, list) else value or {}).get(name)
    return value


def unmarked(rpc):
    """The fields whose example is an id, though nothing says that they name an object."""
    action = describe(rpc)
    known = {path[0] for path, _ in slots(action["arguments"], rpc)} | {"cursor"}
    known |= {f"{kind}_id" for kind in NOT_PRIVATE}
    return [
        name
        for example in action["examples"]
        for name, value in example.items()
        if name not in known and any(is_id(word) for word in re.findall(r"\w+", str(value)))
    ]


def absent(ids):
    """Ids of the same form, which name nothing."""
    return {kind: 99 if kind in NUMBERED else re.sub(r"\w{4}(?=(:0)?$)", "f0f0", value) for kind, value in ids.items()}
