"""Publications and deliveries in Postgres, and what voids an approval.

Approvals are void for good after a change to the edition or to a destination, disarming, the disabling of the
requester, or a restore. A different request for the same edition replaces one that still waits.
"""

import hashlib
from collections.abc import Iterable
from datetime import datetime

import orjson
from asyncpg import Record

from terret.foundation import live_settings
from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.ids import time_of
from terret.scientia_atlas.publishing.channels import channels
from terret.v1 import publishing_pb2 as pb

DISARMED = "Publishing is not armed: atlas.armed is false."
DISABLED = "The user who asked for it was disabled."
# What a delivery that does not go on is called depends on whether it may have arrived.
MAY_HAVE_ARRIVED = "coalesce(risked_at > 'epoch', false)"

_DELIVERIES = """
SELECT d.*, p.status AS standing, p.owner, p.approval_id, p.approved_by, link.status AS link_status
FROM deliveries d JOIN publications p ON p.id = d.publication_id LEFT JOIN deliveries link ON link.id = d.link_id
"""


def delivery_id(edition_id: str, channel: str, destination: str) -> str:
    """Not random, so that it is the same after a restore."""
    return "dlv_" + hashlib.sha256(f"{edition_id} {channel} {destination}".encode()).hexdigest()[:21]


async def deliveries(db: Pool | Connection, where: str, *values: object) -> list[Record]:
    return await db.fetch(f"{_DELIVERIES} WHERE {where}", *values)


def shown(row: Record) -> pb.AtlasDelivery:
    status = "awaiting_approval" if (row["status"], row["standing"]) == ("queued", "waiting") else row["status"]
    delivery = pb.AtlasDelivery.FromString(row["parcel"])
    named = ("url", "problem", "approval_id", "approved_by", "settled_by", "delivered_at")
    delivery.MergeFrom(pb.AtlasDelivery(requester=row["owner"], **{name: row[name] for name in named}))
    delivery.status = enum_number(pb.DeliveryStatus, status)
    if status == "queued" and row["link_status"] not in (None, "delivered"):
        delivery.problem = f"It waits for its link from {delivery.link_from}."
    elif status == "queued":
        delivery.next_try_at.FromDatetime(row["due_at"])
    return delivery


async def add_deliveries(
    connection: Connection, publication_id: str, parcels: Iterable[tuple[pb.AtlasDelivery, str | None]]
) -> None:
    """Each with the delivery that it links to. One that was stopped or failed keeps the record of its tries."""
    for parcel, link_id in parcels:
        await connection.execute(
            """
            INSERT INTO deliveries (id, edition_id, channel, publication_id, parcel, link_id, due_at, risked_at)
            VALUES (
                $1, $2, $3, $4, $5, $6, clock_timestamp(),
                (SELECT 'epoch'::timestamptz FROM restores WHERE at > $7 LIMIT 1)
            )
            ON CONFLICT (id) DO UPDATE SET publication_id = $4, parcel = $5, link_id = $6, status = 'queued',
                due_at = excluded.due_at, failures = '{}', problem = '', settled_by = ''
            WHERE deliveries.status IN ('stopped', 'failed')
            """,
            *(parcel.delivery_id, parcel.edition_id, parcel.channel, publication_id, parcel.SerializeToString()),
            *(link_id, time_of(parcel.edition_id)),
        )


async def objection(db: Pool | Connection, publication_id: str) -> str:
    """Why nothing more of it may go out. What is found here voids it for good."""
    row = await db.fetchrow(
        """SELECT status, problem, destinations, p.digest = e.digest AS is_current,
                  owner IN (SELECT owner FROM paused_owners) AS is_paused
           FROM publications p LEFT JOIN editions e USING (edition_id) WHERE id = $1""",
        publication_id,
    )
    assert row
    if row["status"] == "void":
        return str(row["problem"])
    settings, known = live_settings.current().atlas, channels()
    moved = [
        name
        for name, destination in orjson.loads(row["destinations"]).items()
        if name not in settings.channels or known[name].destination != destination
    ]
    reasons = {
        DISARMED: not settings.armed,
        DISABLED: row["is_paused"],
        "The edition has changed, which voids its approvals.": not row["is_current"],
        f"The destination on {' and '.join(moved)} has changed, which voids the approvals.": moved,
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), ""):
        await void(db, reason, "id = $2", publication_id)
    return reason


async def void(db: Pool | Connection, reason: str, where: str, *values: object) -> None:
    """`where` numbers its values from $2. A delivery that is being sent stops before its next request."""
    await db.execute(
        f"""
        WITH voided AS (
            UPDATE publications SET status = 'void', problem = $1 WHERE status <> 'void' AND {where} RETURNING id
        )
        UPDATE deliveries SET status = CASE WHEN {MAY_HAVE_ARRIVED} THEN 'unknown' ELSE 'stopped' END, problem = $1
        WHERE status = 'queued' AND publication_id IN (SELECT id FROM voided)
        """,
        *(as_text(reason), *values),
    )


async def stop_publishing_for(pool: Pool, owner: str, before: datetime) -> None:
    rows = await pool.fetch("SELECT id FROM publications WHERE owner = $1 AND status <> 'void'", owner)
    await void(pool, DISABLED, "id = ANY ($2)", [row[0] for row in rows if time_of(row[0]) < before])
