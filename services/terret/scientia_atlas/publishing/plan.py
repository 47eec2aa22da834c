"""Works out what a request to publish would send where. It makes no outside request."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from asyncpg import Record

from terret.foundation import live_settings
from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.publishing import store
from terret.scientia_atlas.publishing.channels import channels
from terret.scientia_atlas.publishing.channels.base import anew
from terret.scientia_atlas.publishing.channels.github import tag_of
from terret.scientia_atlas.publishing.texts import with_link
from terret.scientia_atlas.publishing.work import Work
from terret.v1 import publishing_pb2 as pb

_MAX_POST_CHARACTERS = 10_000
_LINKED_TO = ("zenodo", "github")
_ALREADY = {"delivered": "has gone", "unknown": "may have arrived. Settle that first"}


@dataclass
class Plan:
    # Each with the id of the delivery that it links to.
    parcels: list[tuple[pb.AtlasDelivery, str | None]] = field(default_factory=list)
    left_alone: list[pb.AtlasDelivery] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


def named(asked: Sequence[str], known: Sequence[str], noun: str) -> list[str]:
    """In the order of `known`."""
    wanted = {name.strip().lower() for name in asked}
    if strange := sorted(wanted.difference(known)):
        raise TerretError(Kind.INVALID, f"There is no {noun} {strange[0][:40]!r}. There are {', '.join(known)}.")
    return [name for name in known if name in wanted]


def clean_post(post: str) -> str:
    if len(post) > _MAX_POST_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"A post has at most {_MAX_POST_CHARACTERS:,} characters.")
    post = "\n".join(post.removeprefix("\ufeff").splitlines()).strip()
    if re.search("[\0-\b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", post):
        raise TerretError(Kind.INVALID, "The post holds a control character, which its approvers could not see.")
    return post


def make_plan(work: Work, asked: Sequence[str], post: str, rows: Sequence[Record]) -> Plan:
    """`rows` are the edition's deliveries so far."""
    settings, known, plan = live_settings.current().atlas, channels(), Plan()
    names = named(asked or settings.channels, list(known), "channel")
    # A request that still waits for its approvers gives way to this one.
    standing = {
        row["id"]: row for row in rows if row["status"] not in ("stopped", "failed") and row["standing"] != "waiting"
    }
    ids = {name: store.delivery_id(work.edition_id, name, channel.destination) for name, channel in known.items()}
    links = _expected_links(work, {name: standing[ids[name]] for name in _LINKED_TO if ids[name] in standing}, names)
    plan.missing += [store.DISARMED] * (not settings.armed) + ["List a channel in atlas.channels."] * (not names)
    for name in names:
        channel = known[name]
        if row := standing.get(ids[name]):
            plan.left_alone.append(store.shown(row))
            continue
        source = next((each for each in links if list(known).index(each) < list(known).index(name)), "")
        parcel = channel.pack(work, post, links.get(source, ""))
        parcel.delivery_id, parcel.edition_id, parcel.digest = ids[name], work.edition_id, work.digest
        parcel.channel, parcel.destination, parcel.link_from = name, channel.destination, source
        plan.parcels.append((parcel, ids.get(source)))
        faults = [*["Add it to atlas.channels."] * (name not in settings.channels), *channel.lacks()]
        if (record := standing.get(ids.get(source))) and store.shown(record).digest != work.digest:
            faults.append(f"It would link to an earlier revision on {known[source].title}. {anew(work.edition_id)}")
        if excess := channel.excess(with_link(parcel.text, links.get(source, ""))):
            faults.append(excess + " That is with room for its link." * bool(source))
        plan.missing += [f"{channel.title}: {fault}" for fault in faults]
    if names and not plan.parcels:
        plan.missing += [
            f"{known[name].title}: It {_ALREADY.get(standing[ids[name]]['status'], 'is on its way')}." for name in names
        ]
    return plan


def _expected_links(work: Work, standing: Mapping[str, Record], names: Sequence[str]) -> dict[str, str]:
    """Each address that posts could link to, or one that is at least as long as it will be."""
    settings = live_settings.current().atlas
    likely = {
        "zenodo": "https://doi.org/10.5281/zenodo." + "9" * 10,
        "github": f"{settings.github_url}/{settings.github_repository}/releases/tag/{tag_of(work.edition_id)}",
    }
    return {
        name: (standing[name]["url"] if name in standing else "") or likely[name]
        for name in _LINKED_TO
        if name in standing or name in names
    }


def proposal_text(work: Work, parcels: Sequence[pb.AtlasDelivery]) -> str:
    """All that the approvals are bound to. What people wrote is indented, so that it cannot pass for a heading."""
    lines = [f"# Publish {work.edition_id}", "", f"Digest: {work.digest}"]
    for parcel in parcels:
        lines += ["", f"## {parcel.channel}: {parcel.destination}"]
        parts = {"Title": parcel.title, "Text": parcel.text, "Fields": parcel.fields, "Files": " ".join(parcel.files)}
        for heading, text in parts.items():
            lines += ["", f"{heading}:", "", textwrap.indent(text, "    ")] * bool(text)
        lines += ["", f"The text ends with the edition's address on {parcel.link_from}."] * bool(parcel.link_from)
    return "\n".join(lines) + "\n"
