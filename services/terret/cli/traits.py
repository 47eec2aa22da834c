"""`terret atlas traits` and `show`."""

import time

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_fields, print_json, print_list, print_table, remark
from terret.cli.observations import print_note
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.v1 import atlas_traits_pb2 as pb
from terret.v1.atlas_parts_pb2 import SUPPORT_INFORMATIONAL, SUPPORT_STRONG, Profile

_WINDOWS_SHOWN = 20


async def list_profiles(model: str, key: str, categories: bool, as_json: bool) -> None:
    async with connect() as client:
        traits = await _traits(client)
        profiles = await _profiles(
            client, pb.ListAtlasProfilesRequest(model=model, trait=key, all_categories=categories)
        )
    subjects = {(each.subject.model, each.subject.endpoint) for each in profiles}
    moved = {name for name, endpoint in subjects if any(name == other and endpoint != at for other, at in subjects)}
    rows = [
        [
            each.subject.model + (f" at {each.subject.endpoint}" if each.subject.model in moved else ""),
            each.trait + (f" in {each.category}" if each.category else ""),
            *_figures(each, traits[each.trait]),
            *(f"{each.samples:,}", _support(each), local_time(each.drifted_at)),
        ]
        for each in profiles
    ]
    header = ["MODEL", "TRAIT", "VALUE", "95% INTERVAL", "SAMPLES", "SUPPORT", "DRIFTED"]
    none = "Nothing of the kind has been measured yet. Use a model, or run `terret atlas probe`."
    print_list(profiles, header, rows, none, "", as_json)


async def define(key: str, as_json: bool) -> None:
    async with connect() as client:
        traits = list((await _traits(client, key)).values())
    rows = [[each.key, each.source, f"{each.min_samples}/{each.strong_samples}", each.meaning] for each in traits]
    print_list(traits, ["TRAIT", "FROM", "NEEDS", "MEANING"], rows, "", "", as_json)


async def calibrate(key: str, as_json: bool) -> None:
    async with connect() as client:
        traits = await _traits(client, key)
        fits = [await client.call(pb.FitAtlasNoiseRequest(trait=each), pb.AtlasNoiseFit) for each in traits]
    fits = [fit for fit in fits if fit.windows]
    rows = [
        [
            *(fit.trait, str(fit.windows), f"{fit.measurement_noise:g}", f"{traits[fit.trait].measurement_noise:g}"),
            *(f"{fit.process_noise:g}", f"{traits[fit.trait].process_noise:g}"),
        ]
        for fit in fits
    ]
    header = ["TRAIT", "WINDOWS", "MEASUREMENT NOISE", "IN USE", "PROCESS NOISE", "IN USE"]
    print_list(fits, header, rows, "There is no evidence to fit them to yet.", "", as_json)


async def show(which: str, key: str, category: str, as_json: bool) -> None:
    async with connect() as client:
        if not is_id(which):
            which = await _find(client, which, key, category)
        shown = await client.call(pb.GetAtlasProfileRequest(profile_id=which), pb.GetAtlasProfileResponse)
    if as_json:
        print_json(shown)
        return
    profile, trait = shown.profile, shown.trait
    value, interval = _figures(profile, trait)
    drift = f"{local_time(profile.drifted_at)}, from {_amount(profile.value_before, trait)}"
    needs = f"It needs {trait.min_samples} samples to be supporting, and {trait.strong_samples} to be strong."
    if profile.one_user:
        needs = "On a server with several users, it needs the calls of two or more who agree."
    print_fields(
        {
            "Profile": profile.profile_id,
            "Model": f"{profile.subject.model}, at endpoint {profile.subject.endpoint}",
            "Category": profile.category,
            "Trait": [f"{trait.title} ({trait.direction} is better)", trait.meaning],
            "Value": f"{value} (95% interval: {interval})",
            "Support": [_support(profile), "" if profile.support == SUPPORT_STRONG else needs],
            "Samples": f"{profile.samples:,}, {local_time(profile.window_began)} to {local_time(profile.window_ended)}",
            "Drifted": drift if profile.HasField("drifted_at") else "",
            "Expires": local_time(profile.expires_at),
            "Evidence": [profile.evidence_digest, "It rests partly on local-only work." if profile.local_only else ""],
        }
    )
    print()
    rows = [
        [
            *(local_time(point.time), str(point.samples), _amount(point.measured, trait)),
            *(*_figures(point, trait), "drift" if point.drifted else ""),
        ]
        for point in shown.history[-_WINDOWS_SHOWN:]
    ]
    print_table(["WINDOW", "SAMPLES", "MEASURED", "VALUE", "95% INTERVAL", ""], rows)
    if len(shown.history) > _WINDOWS_SHOWN:
        remark(f"These are the last {_WINDOWS_SHOWN} windows. --json gives {len(shown.history)}.")
    for note in shown.notes:
        print()
        print_note(note)


async def _find(client: Client, model: str, key: str, category: str) -> str:
    """Of a model that has been at several endpoints, the latest."""
    found = await _profiles(client, pb.ListAtlasProfilesRequest(model=model, trait=key, category=category))
    if not found:
        raise TerretError(
            Kind.NOT_FOUND, f"That has not been measured of {model}. `terret atlas traits` lists what has."
        )
    if not key:
        keys = ", ".join(sorted({each.trait for each in found}))
        raise TerretError(Kind.INVALID, f"Name a trait after the model: {keys}.")
    return max(found, key=lambda each: each.window_ended.seconds).profile_id


async def _traits(client: Client, key: str = "") -> dict[str, pb.AtlasTrait]:
    listed = await client.call(pb.ListAtlasTraitsRequest(), pb.ListAtlasTraitsResponse)
    if traits := {each.key: each for each in listed.traits if key in ("", each.key)}:
        return traits
    raise TerretError(Kind.INVALID, f"There is no trait {key!r}. `terret atlas traits --definitions` lists them.")


async def _profiles(client: Client, request: pb.ListAtlasProfilesRequest) -> list[Profile]:
    return [profile async for page in client.pages(request) for profile in page.profiles]


def _figures(known: Profile | pb.AtlasHistoryPoint, trait: pb.AtlasTrait) -> tuple[str, str]:
    value, low = _amount(known.value, trait), _amount(known.low, trait)
    if known.at_least:
        return f"at least {value}", f"{low} or more"
    return value, f"{low} to {_amount(known.high, trait)}"


def _amount(value: float, trait: pb.AtlasTrait) -> str:
    if trait.type == "rate":
        return f"{value:.1%}"
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return number + {"ratio": "x", "seconds": " s"}.get(trait.unit, f" {trait.unit}")


def _support(profile: Profile) -> str:
    if profile.expires_at.seconds < time.time():
        return "expired"
    if profile.support == SUPPORT_INFORMATIONAL:
        return "one user's calls only" if profile.one_user else "too little evidence"
    return "strong" if profile.support == SUPPORT_STRONG else "supporting"
