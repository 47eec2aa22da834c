"""What every channel has."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from terret.foundation.settings.publishing import Publishing
from terret.scientia_atlas.publishing.texts import fitted, with_link
from terret.scientia_atlas.publishing.wire import Journal
from terret.scientia_atlas.publishing.work import Work
from terret.v1.publishing_pb2 import AtlasDelivery


@dataclass(frozen=True)
class Channel(ABC):
    settings: Publishing

    name: ClassVar[str]
    title: ClassVar[str]
    # Holds its secret.
    variable: ClassVar[str]
    # The settings that it cannot do without.
    needs: ClassVar[tuple[str, ...]] = ()

    @property
    def secret(self) -> str:
        return os.environ.get(self.variable, "").strip()

    def lacks(self) -> list[str]:
        lacking = [f"Set atlas.{name}." for name in self.needs if not getattr(self.settings, name)]
        if not re.fullmatch(r"[ -~]+", self.secret):
            lacking.append(f"Give scientia-atlas its secret in {self.variable}, and restart it.")
        return lacking

    def is_its_address(self, url: str, parcel: AtlasDelivery) -> bool:
        """Whether a person may give this as the place where it arrived. Approved posts may come to link to it."""
        return True

    @property
    @abstractmethod
    def destination(self) -> str: ...

    @abstractmethod
    def pack(self, work: Work, post: str, link: str) -> AtlasDelivery:
        """`post` is the requester's own words, if any. `link` is as long as the one that will follow the text."""

    @abstractmethod
    def excess(self, text: str) -> str:
        """Says how the text is over a limit, if it is."""

    @abstractmethod
    async def deliver(self, parcel: AtlasDelivery, files: Mapping[str, bytes], journal: Journal) -> str:
        """Does what earlier tries left undone, and gives the address where it can be seen."""


class Network(Channel):
    """Takes a short post."""

    @abstractmethod
    def escaped(self, text: str) -> str: ...

    def pack(self, work: Work, post: str, link: str) -> AtlasDelivery:
        def worded(title: str) -> str:
            return self.escaped(f"{title}\n\n{work.pitch}")

        title = fitted(work.title, lambda title: not self.excess(with_link(worded(title), link)))
        return AtlasDelivery(text=self.escaped(post) if post else worded(title))


def anew(edition_id: str) -> str:
    return f"Publish the change as a new edition: terret atlas make candidate --like {edition_id}"


def over_limit(count: int, limit: int, unit: str) -> str:
    return f"The text has {count:,} {unit}, and the limit is {limit:,}." if count > limit else ""
