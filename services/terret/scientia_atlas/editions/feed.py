"""The edition as an Atom feed (RFC 4287). Its id is the series', so each can replace the last at one address."""

import uuid
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from terret.scientia_atlas.editions import manifest
from terret.scientia_atlas.editions.document import visible
from terret.scientia_atlas.editions.report import by_subject, overview
from terret.v1.editions_pb2 import EditionData


def write_feed(data: EditionData) -> bytes:
    edition, front = data.edition, data.edition.front
    series, revised = uuid.UUID(data.series), edition.revised_at.ToJsonString()

    def add(parent: Element, **children: str) -> None:
        for name, text in children.items():
            SubElement(parent, name).text = visible(text)

    def add_entry(key: str, title: str, updated: str, anchor: str, lines: list[str]) -> None:
        entry = SubElement(feed, "entry")
        add(entry, id=uuid.uuid5(series, key).urn, title=title, updated=updated)
        SubElement(entry, "link", type="text/html", href=manifest.BODY + anchor)
        add(entry, content="\n\n".join(filter(None, lines)))

    feed = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    add(feed, id=series.urn, title="Provider Atlas", subtitle=front.title, updated=revised)
    for name in [each.name for each in front.authors] or ["Not named"]:
        add(SubElement(feed, "author"), name=name)
    if front.license:
        add(feed, rights=front.license)
    SubElement(feed, "generator", version=visible(edition.version)).text = "Terret"
    add_entry(edition.edition_id, front.title, revised, "", [overview(data), front.summary, front.disclosure])
    for subject in by_subject(data):
        if subject.claims:
            labels, claims = zip(*subject.claims.values(), strict=True)
            profiles = [each.evidence.profile for each in claims]
            verified = max((each.window_ended for each in profiles), key=lambda time: time.ToNanoseconds())
            # A reader shows a model again only when its evidence has changed.
            key = " ".join(each.profile_id + each.evidence_digest for each in profiles)
            add_entry(key, subject.name, verified.ToJsonString(), f"#{labels[0]}", [each.text for each in claims])
    indent(feed)
    written: bytes = tostring(feed, "utf-8", xml_declaration=True)
    return written + b"\n"
