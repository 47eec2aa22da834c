"""The closed list of traits, in contracts/traits.json."""

from collections.abc import Mapping
from typing import Literal

import orjson
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from terret.foundation.contracts import read_contract
from terret.foundation.errors import Kind, TerretError


class Trait(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    key: str
    # Of the list.
    version: PositiveInt
    title: str
    meaning: str
    # A rate's samples are from 0 to 1. A magnitude is filtered as its logarithm, since its errors are relative.
    type: Literal["rate", "count", "magnitude"]
    unit: str
    # Which is better.
    direction: Literal["higher", "lower"]
    strength: str
    kind: Literal["capability", "reliability"]
    # Probes and traffic ask different things, so no trait has samples of both.
    source: Literal["probe", "traffic"]
    # It is learned for each of the router's categories, as well as for all work.
    by_category: bool
    # No sample is larger.
    most: PositiveFloat
    # On the filter's scale: the variance of one sample, and that of the true value's change in a day.
    measurement_noise: PositiveFloat
    process_noise: PositiveFloat
    min_samples: PositiveInt
    strong_samples: PositiveInt
    expiry_hours: PositiveFloat


def read_traits(contract: bytes) -> Mapping[str, Trait]:
    try:
        listed = orjson.loads(contract)
        traits = [Trait(version=listed["version"], **each) for each in listed["traits"]]
    except (ValueError, LookupError, TypeError) as error:
        raise TerretError(Kind.INVALID, f"traits.json is not a list of traits: {error}") from None
    return {trait.key: trait for trait in traits}


TRAITS = read_traits(read_contract("traits.json"))
VERSION = next(iter(TRAITS.values())).version


def find_trait(key: str, traits: Mapping[str, Trait] = TRAITS) -> Trait:
    if key not in traits:
        raise TerretError(Kind.INVALID, f"There is no trait {key[:80]!r}. There are: {', '.join(traits)}.")
    return traits[key]
