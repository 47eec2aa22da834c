"""Runs a research question, and prints, saves and lists reports."""

import asyncio
import signal
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from terret.cli.connection import Connection, connect, start_and_connect
from terret.cli.conversation import Conversation
from terret.cli.lines import FilePage
from terret.cli.listing import local_time, print_json, print_list, remark
from terret.cli.one_turn import INTERRUPTED
from terret.cli.options import Options
from terret.cli.readable import Split
from terret.cli.terminal import Terminal, find_terminal
from terret.cli.text import count, plain, shorten, well_formed
from terret.cli.transcript import Transcript
from terret.cli.turn import Turn, first_of
from terret.foundation.errors import Kind, TerretError
from terret.v1 import events_pb2
from terret.v1.grounding_parts_pb2 import GATE_ACTION_ABSTAINED, GATE_ACTION_ASKED
from terret.v1.reports_pb2 import GetReportRequest, ListReportsRequest, ListReportsResponse, Report

_FAILED, _NOT_PASSED = 1, 5
_STATUSES = {events_pb2.RESEARCH_OUTCOME_NOTHING_FOUND: 3, events_pb2.RESEARCH_OUTCOME_SOURCE_UNAVAILABLE: 4}


@dataclass(frozen=True)
class Wanted:
    output: str
    force: bool
    as_json: bool
    bibtex: bool = False

    @property
    def files(self) -> dict[Path, str]:
        """The report's field that goes into each."""
        if not self.output:
            return {}
        path = Path(self.output).expanduser()
        if path.is_dir():
            raise TerretError(Kind.INVALID, f"{path} is a folder. Give --output a file's name.")
        if self.bibtex or path.suffix.lower() == ".bib":
            return {path: "bibtex"}
        return {path: "markdown", path.with_suffix(".bib"): "bibtex"}

    def check(self) -> None:
        """Before the work is done and paid for."""
        if self.as_json and self.bibtex:
            raise TerretError(Kind.INVALID, "Give --json or --bibtex, not both. The JSON holds the BibTeX.")
        for path in self.files:
            if not path.parent.is_dir():
                raise TerretError(Kind.INVALID, f"There is no folder {path.parent}.")
            if path.exists() and not self.force:
                raise TerretError(Kind.CONFLICT, f"{path} is there already. Add --force to replace it.")

    def give(self, report: Report) -> None:
        for path, field in self.files.items():
            try:
                with path.open("w" if self.force else "x", encoding="utf-8") as file:
                    file.write(getattr(report, field))
            except OSError as error:
                problem = f"{path} cannot be written: {error.strerror}."
                raise TerretError(Kind.INVALID, f"{problem} See `terret research report {report.report_id}`.") from None
            remark(f"Saved {path}")
        if self.as_json:
            print_json(report)
        elif not self.output:
            print(plain(report.bibtex if self.bibtex else report.markdown), end="")


class _Progress(Split):
    """Shows the run's steps and none of its replies, which are drafts."""

    def __init__(self, client: Connection, terminal: Terminal | None) -> None:
        super().__init__(client, Transcript(FilePage(sys.stderr), prompts=False), terminal)
        self.failure = _FAILED

    def add(self, event: events_pb2.Event) -> None:
        if event.HasField("research_ended"):
            self.failure = _STATUSES.get(event.research_ended.outcome, _FAILED)
        if event.HasField("answer_checked"):
            checked = event.answer_checked
            refused = checked.action in (GATE_ACTION_ABSTAINED, GATE_ACTION_ASKED) and not checked.grounding.problem
            self.failure = _NOT_PASSED if refused else _FAILED
            checked.summary = checked.summary.replace("The answer above", "A draft")
        if event.WhichOneof("body") not in ("message", "research_ended"):
            super().add(event)


async def ask(question: str, options: Options, wanted: Wanted) -> int:
    wanted.check()
    terminal = find_terminal()
    async with await start_and_connect() as client:
        client.remarks = True
        conversation = Conversation(client, options)
        if options.session_id:
            await conversation.take_up(options.session_id)
        conversation.research = True
        turn, progress = Turn(client), _Progress(client, terminal)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, turn.interrupt)
        start = partial(conversation.start, well_formed(question), unattended=terminal is None)
        finished = await first_of(turn.follow(start, progress), progress.serve_on(terminal, turn))
        if finished is None:
            remark(turn.parting())
        if finished is None or (turn.stopping and finished.status != events_pb2.RUN_STATUS_COMPLETED):
            return INTERRUPTED
        passed = finished.status == events_pb2.RUN_STATUS_COMPLETED
        if passed:
            remark("")
            wanted.give(await client.call(GetReportRequest(report_id=turn.run_id), Report))
        remark(f"\nTo follow up: terret research ask --session {conversation.session_id} QUESTION")
    return 0 if passed else progress.failure


async def show(report_id: str, wanted: Wanted) -> None:
    wanted.check()
    async with connect() as client:
        if not report_id:
            if not (newest := (await client.call(ListReportsRequest(limit=1), ListReportsResponse)).reports):
                raise TerretError(Kind.NOT_FOUND, "You have no reports. Begin one with `terret research ask QUESTION`.")
            report_id = newest[0].report_id
        wanted.give(await client.call(GetReportRequest(report_id=report_id), Report))


async def list_reports(session_id: str, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = ListReportsRequest(session_id=session_id, limit=limit, cursor=cursor)
        page = await client.call(request, ListReportsResponse)
    rows = [
        [
            report.report_id,
            local_time(report.created_at),
            count(report.source_count, "source"),
            shorten(report.title, 70) + " (local-only)" * report.local_only,
        ]
        for report in page.reports
    ]
    none = "No reports. Begin one with `terret research ask QUESTION`."
    print_list(page.reports, ["REPORT", "WRITTEN", "CITES", "TITLE"], rows, none, page.next_cursor, as_json)
