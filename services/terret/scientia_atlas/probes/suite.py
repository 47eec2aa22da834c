"""contracts/probes.json, which holds all that the tasks are made from."""

import hashlib
from functools import cache

from pydantic import BaseModel

from terret.foundation.contracts import read_contract
from terret.foundation.errors import Kind, TerretError

# A change to how tasks are generated or scored also needs a new `version` in the file, and so a new digest.
PINNED = "b46a97119f45104410769b350cffbfc3f53b4a99f5f27b53d95bf270c53f45e9"
PRIVATE = "private"
PRIVATE_TRAIT = "private_pass_rate"


class Probe(BaseModel):
    trait: str
    description: str
    samples: int
    max_output: int
    prompt: str
    # Where a search for a depth or a length ends. A rate has none.
    most: int = 0


class Tool(BaseModel):
    description: str
    argument: str
    requests: list[str]


class Suite(BaseModel):
    version: int
    probes: dict[str, Probe]
    recall_lengths: list[int]
    recall_positions: list[float]
    nouns: list[str]
    adjectives: list[str]
    places: list[str]
    filler: list[str]
    fact: str
    awkward_values: list[str]
    tools: dict[str, Tool]
    harmless_openings: list[str]
    harmless_closings: list[str]
    harmless: list[str]
    refusals: list[str]
    code_steps: dict[str, str]


def suite_digest(data: bytes) -> str:
    return hashlib.sha3_256(data).hexdigest()


def read_suite(data: bytes) -> Suite:
    if suite_digest(data) != PINNED:
        raise TerretError(Kind.CONFLICT, "contracts/probes.json is not the suite that this Terret pins. Restore it.")
    return Suite.model_validate_json(data)


@cache
def suite() -> Suite:
    return read_suite(read_contract("probes.json"))
