"""Says which sources a reply's numbers stand for."""

import re

from terret.cli.text import one_line, shorten
from terret.v1.events_pb2 import Event
from terret.v1.research_parts_pb2 import Passage, Source

_NUMBER = re.compile(r"(?:\[|[,;] ?)(\d{1,6})(?=[\]:,;])")


class Cited:
    def __init__(self) -> None:
        self._session_id = self._reply = ""
        self._names: dict[int, str] = {}

    def add(self, event: Event) -> None:
        if event.HasField("run_started"):
            self._names = self._names if event.session_id == self._session_id else {}
            self._session_id, self._reply = event.session_id, ""
        elif event.HasField("message"):
            self._reply = event.message.text
        self._names.update((source.number, _name(source)) for source in event.sources_given.sources)
        # These also name what an earlier run found.
        for claim in event.answer_checked.grounding.claims:
            self._names.update((each.number, _name(each.passage)) for each in claim.citations if each.passage.text_id)

    def lines(self) -> list[str]:
        """For the latest reply."""
        numbers = {int(number) for number in _NUMBER.findall(self._reply)} & self._names.keys()
        return [f"[{number}] {self._names[number]}" for number in sorted(numbers)]


def _name(source: Source | Passage) -> str:
    notices = [f"{notice.kind} notice" for notice in source.work.notices]
    parts = [shorten(one_line(source.work.title), 100), source.source_id, *notices]
    return one_line(" · ".join(dict.fromkeys(filter(None, parts))))
