"""A finished run's calls, from agent-runtime."""

from collections.abc import Iterable
from contextlib import suppress

import orjson

from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.skill.mining.steps import Call
from terret.v1.events_pb2 import TOOL_STATUS_OK, Event
from terret.v1.runs_pb2 import ReadLogRequest, ReadLogResponse

_MAX_PAGES = 10


class Log:
    def __init__(self) -> None:
        self.prompt = ""
        # Those that worked.
        self.calls: list[Call] = []
        self.local_only = False
        self._begun: dict[str, tuple[str, str]] = {}

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            match event.WhichOneof("body"):
                case "run_started":
                    self.prompt = event.run_started.prompt
                case "tool_called":
                    self._begun[event.tool_called.call_id] = event.tool_called.name, event.tool_called.arguments
                case "approval_decided" if event.approval_decided.arguments:
                    decided = event.approval_decided
                    self._begun[decided.call_id] = self._begun[decided.call_id][0], decided.arguments
                case "tool_finished" if event.tool_finished.call_id in self._begun:
                    tool, text = self._begun.pop(event.tool_finished.call_id)
                    with suppress(orjson.JSONDecodeError):
                        arguments = orjson.loads(text.strip() or "{}")
                        if event.tool_finished.status == TOOL_STATUS_OK and isinstance(arguments, dict):
                            self.calls.append(Call(tool, arguments))


async def read_log(peers: Peers, owner: str, run_id: str) -> Log:
    """It is empty where the session has been deleted. Of a very long run, it has the start."""
    log, request = Log(), ReadLogRequest(run_id=run_id)
    for _ in range(_MAX_PAGES):
        try:
            page = await peers.call(request, ReadLogResponse, Caller(owner))
        except TerretError as error:
            if error.kind is Kind.NOT_FOUND:
                return Log()
            raise
        log.add(page.events)
        log.local_only = page.local_only
        if not page.more:
            break
        request.after_seq = page.events[-1].seq
    return log
