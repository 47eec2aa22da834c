"""The RPCs about reports, and how a report follows its session.

A report is its owner's alone, and becomes local-only when its session does. A fork keeps the sources and their numbers,
but not the reports.
"""

import asyncio
from dataclasses import dataclass

from asyncpg import Record

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.research.reports import bibtex, markdown
from terret.v1 import reports_pb2 as pb
from terret.v1.facts_pb2 import RUN_FACT_KIND_DELETED, RunFact

_LISTED_CHARACTERS = 300
_HEAD = "id, local_only, run_id, session_id, created_at, head"
_VISIBLE = "owner = $1 AND NOT (local_only AND $2)"


@dataclass(frozen=True)
class ReportHandlers:
    pool: Pool
    bus: Bus

    def table(self) -> Handlers:
        return {
            pb.KeepReportRequest: self.keep,
            pb.ListReportsRequest: self.page,
            pb.GetReportRequest: self.get,
            pb.DeleteReportRequest: self.delete,
        }

    async def keep(self, request: pb.KeepReportRequest, caller: Caller) -> pb.KeepReportResponse:
        body = pb.Report(
            question=request.question,
            answer=request.answer,
            grounding=request.grounding,
            references=_references(request),
            searches=request.searches,
        )
        head = pb.Report(
            question=request.question[:_LISTED_CHARACTERS],
            title=markdown.title(body),
            source_count=len(body.references),
            claims=len(body.grounding.claims),
            supported=body.grounding.supported,
        )
        report_id = await self.pool.fetchval(
            """
            INSERT INTO reports VALUES ($1, $2, $3, $4, $5, $6, $7)
            ON CONFLICT (run_id) DO UPDATE SET head = $6, body = $7, local_only = reports.local_only OR $3
            WHERE reports.owner = $2 RETURNING id
            """,
            *(new_id("rep"), caller.owner, request.local_only, request.run_id, request.session_id),
            *(head.SerializeToString(), body.SerializeToString()),
        )
        await self.bus.tell_of_change(caller.owner)
        return pb.KeepReportResponse(report_id=report_id)

    async def page(self, request: pb.ListReportsRequest, caller: Caller) -> pb.ListReportsResponse:
        size = page_size(request.limit)
        session = "session_id" if request.session_id else "''"
        listed = f"FROM reports WHERE {_VISIBLE} AND {session} = $3"
        values = caller.owner, caller.agent, as_text(request.session_id)
        rows = await self.pool.fetch(
            f"SELECT {_HEAD} {listed} AND id < $4 ORDER BY id DESC LIMIT $5",
            *(*values, as_text(request.cursor) or "~", size + 1),
        )
        return pb.ListReportsResponse(
            reports=map(_head, rows[:size]),
            next_cursor=cursor_after(rows, size, lambda last: last["id"]),
            total=await self.pool.fetchval(f"SELECT count(*) {listed}", *values),
        )

    async def get(self, request: pb.GetReportRequest, caller: Caller) -> pb.Report:
        row = await self._one("SELECT * FROM reports WHERE {}", request.report_id, caller)
        report = _head(row)
        report.MergeFromString(row["body"])
        report.markdown = await asyncio.to_thread(markdown.write, report)
        report.bibtex = bibtex.write(report.references)
        return report

    async def delete(self, request: pb.DeleteReportRequest, caller: Caller) -> pb.DeleteReportResponse:
        await self._one("DELETE FROM reports WHERE {} RETURNING id", request.report_id, caller)
        await self.bus.tell_of_change(caller.owner)
        return pb.DeleteReportResponse()

    async def _one(self, query: str, name: str, caller: Caller) -> Record:
        query = query.format(f"{_VISIBLE} AND (id = $3 OR run_id = $3)")
        if row := await self.pool.fetchrow(query, caller.owner, caller.agent, as_text(name)):
            return row
        raise TerretError(Kind.NOT_FOUND, f"There is no report {name[:60]}. See `terret research reports`.")


async def follow_session(connection: Connection, fact: RunFact) -> None:
    if fact.kind == RUN_FACT_KIND_DELETED:
        await connection.execute("DELETE FROM reports WHERE session_id = $1", fact.session_id)
    elif fact.local_only:
        query = "UPDATE reports SET local_only = true WHERE session_id = $1 AND NOT local_only"
        await connection.execute(query, fact.session_id)


def _references(request: pb.KeepReportRequest) -> list[pb.Reference]:
    """Only a stored source with a verified quote is one. Nothing here comes from what the model says of a source."""
    quotes: dict[int, dict[str, None]] = {}
    for claim in request.grounding.claims:
        for citation in claim.citations:
            if citation.verified:
                passage = citation.passage
                stored = passage.text[citation.quote_start - passage.start : citation.quote_end - passage.start]
                quotes.setdefault(citation.number, {})[stored or citation.quote] = None
    return [
        pb.Reference(number=source.number, key=bibtex.key(source), source=source, quotes=quotes[source.number])
        for source in sorted(request.sources, key=lambda source: source.number)
        if source.number in quotes
    ]


def _head(row: Record) -> pb.Report:
    report = pb.Report(report_id=row["id"], **{n: row[n] for n in ("local_only", "run_id", "session_id", "created_at")})
    report.MergeFromString(row["head"])
    return report
