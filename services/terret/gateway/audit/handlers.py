"""The RPCs that read the log."""

from dataclasses import dataclass
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from terret.foundation import exports
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.gateway.audit.sources import Sources
from terret.v1 import audit_pb2 as pb
from terret.v1.exports_pb2 import ExportPiece
from terret.v1.options_pb2 import ROLE_ADMIN

_COLUMNS = list(pb.AuditEntry.DESCRIPTOR.fields_by_name)
_OUTCOMES = ("ok", "refused", "too_late", "unknown")
# Even of the longest entries, a piece stays within a gRPC client's default of 4 MiB.
_ROWS_A_PIECE = 1000
_CHARACTERS_A_PIECE = 500_000


@dataclass(frozen=True)
class AuditHandlers:
    pool: Pool
    sources: Sources

    def table(self) -> Handlers:
        return {pb.ListAuditRequest: self.list_entries, pb.ExportAuditRequest: self.export}

    async def list_entries(self, request: pb.ListAuditRequest, caller: Caller) -> pb.ListAuditResponse:
        size, notice = page_size(request.limit), ""
        try:
            if not request.cursor:
                await self.sources.catch_up()
        except TerretError:
            notice = "The approval service does not answer, so the latest decisions may be missing."
        rows = await self._rows(request, caller, size + 1, newest_first=True)
        return pb.ListAuditResponse(
            entries=[pb.AuditEntry(**row) for row in rows[:size]],
            next_cursor=cursor_after(rows, size, lambda last: last["entry_id"]),
            notice=notice,
        )

    async def export(self, request: pb.ExportAuditRequest, caller: Caller) -> ExportPiece:
        """It fails where it cannot catch up, since a file has no place to say that it lacks something."""
        if not request.cursor:
            await self.sources.catch_up()
        found = await self._rows(request, caller, _ROWS_A_PIECE + 1, newest_first=False)
        rows, size = [], 0
        for row in found[:_ROWS_A_PIECE]:
            rows.append(row | {"created_at": f"{row['created_at']:%Y-%m-%dT%H:%M:%S.%fZ}"})
            size += len(row["detail"]) + len(row["target"])
            if size > _CHARACTERS_A_PIECE:
                break
        return ExportPiece(
            text=exports.lines(request.format, _COLUMNS, rows, first=not request.cursor),
            next_cursor=rows[-1]["entry_id"] if len(rows) < len(found) else "",
        )

    async def _rows(
        self, request: pb.ListAuditRequest | pb.ExportAuditRequest, caller: Caller, limit: int, *, newest_first: bool
    ) -> list[dict[str, Any]]:
        if request.outcome and request.outcome not in _OUTCOMES:
            raise TerretError(Kind.INVALID, f"outcome must be one of: {', '.join(_OUTCOMES)}.")
        if request.cursor and not is_id(request.cursor):
            raise TerretError(Kind.INVALID, "cursor must be the next_cursor of an earlier answer.")
        admin, action = caller.role == ROLE_ADMIN, request.action.strip().lower()
        named = request.user.strip().lower()
        whose = named if admin else caller.owner
        filters = {
            "split_part(action, '.', 1) = ?": action.partition(".")[0],
            "action = ?": action if "." in action else "",
            "? IN (actor, owner)": "" if admin else named,
            # Said outright, so that every plan can use the index of the rare outcomes.
            "outcome = ?" + " AND outcome <> 'ok'" * (request.outcome != "ok"): request.outcome,
            "target = ?": request.target,
            "session_id <> '' AND session_id = ?": request.session_id,
            "id >= ?": _first_id(request.since) if request.HasField("since") else "",
            "id < ?": _first_id(request.until) if request.HasField("until") else "",
            "? > id" if newest_first else "id > ?": request.cursor,
        }
        given = {condition: as_text(value) for condition, value in filters.items() if value}
        where = "".join(f" AND {each.replace('?', f'${place}')}" for place, each in enumerate(given, 3))
        order = f"ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT $1"
        # Each side has an index in the order of ids, which one query with OR could not use.
        sides = ("actor = $2", "owner = $2 AND actor <> $2") if whose else ("$2 = ''",)
        chosen = " UNION ALL ".join(f"(SELECT * FROM audit WHERE {side}{where} {order})" for side in sides)
        rows = await self.pool.fetch(
            f"SELECT id AS entry_id, {', '.join(_COLUMNS[1:])} FROM ({chosen}) AS chosen {order}",
            *(limit, as_text(whose), *given.values()),
        )
        # Where another user was is for admins to know.
        return [{**row} if admin or row["actor"] in ("", whose) else {**row, "address": ""} for row in rows]


def _first_id(time: Timestamp) -> str:
    """An id begins with its time, as 13 hex digits of microseconds."""
    return f"aud_{min(max(time.seconds * 10**6 + time.nanos // 1000, 0), 16**13 - 1):013x}"
