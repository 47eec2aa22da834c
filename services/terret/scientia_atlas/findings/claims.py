"""A profile, as a sentence."""

import math

from terret.foundation.wording import count
from terret.scientia_atlas.traits.definitions import Trait
from terret.v1.atlas_parts_pb2 import Profile


def amount(value: float, trait: Trait) -> str:
    if trait.type == "rate":
        return f"{value:.1%}"
    places = 0 if trait.unit == "tokens" else 1 if trait.type == "count" else 2
    if places and trait.type == "magnitude" and 0 < value < 1:
        places = 2 - math.floor(math.log10(value))
    return f"{value:,.{places}f} {'times the list price' if trait.unit == 'ratio' else trait.unit}"


def sentence(profile: Profile, trait: Trait) -> str:
    if profile.at_least:
        measured = f"at least {amount(profile.low, trait)} (the probe ended before the model failed"
    else:
        interval = f"95% interval {amount(profile.low, trait)} to {amount(profile.high, trait)}"
        measured = f"{amount(profile.value, trait)} ({interval}"
    samples = count(profile.samples, "sample")
    until = profile.window_ended.ToDatetime().date()
    return f"{trait.title} of {profile.subject.model}: {measured}; {samples} up to {until})."
