"""`terret audit`."""

from collections.abc import Mapping
from typing import TypeVar

from terret.cli.connection import connect, print_export
from terret.cli.listing import local_time, moment, print_list, remark
from terret.foundation import codec
from terret.v1 import audit_pb2 as pb

R = TypeVar("R", pb.ListAuditRequest, pb.ExportAuditRequest)


async def list_entries(fields: Mapping[str, object], since: str, until: str, as_json: bool) -> None:
    request = _request(pb.ListAuditRequest, fields, since, until)
    async with connect() as client:
        page = await client.call(request, pb.ListAuditResponse)
    rows = [
        [
            local_time(entry.created_at),
            (entry.actor or "-") + (f" for {entry.owner}" if entry.owner not in ("", entry.actor) else ""),
            entry.action
            + (
                ""
                if entry.outcome in ("ok", entry.action.partition(".")[2])
                else f" ({entry.outcome.replace('_', ' ')})"
            ),
            entry.target,
            "; ".join(filter(None, [entry.detail.removesuffix("."), entry.address and f"from {entry.address}"])),
        ]
        for entry in page.entries
    ]
    header = ["WHEN", "WHO", "WHAT", "TARGET", "DETAIL"]
    print_list(page.entries, header, rows, "The audit log has no such entries.", page.next_cursor, as_json)
    if page.notice:
        remark(page.notice)


async def export(fields: Mapping[str, object], since: str, until: str) -> None:
    await print_export(_request(pb.ExportAuditRequest, fields, since, until))


def _request(kind: type[R], fields: Mapping[str, object], since: str, until: str) -> R:
    request = codec.decode(kind, dict(fields))
    if since:
        request.since.FromDatetime(moment(since, "--since"))
    if until:
        request.until.FromDatetime(moment(until, "--until"))
    return request
