"""The stored windows. One of traffic keeps where each sample came from, so that a session can be taken back.

A probe's run is one window. A profile rests on its last 48, its evidence bundle, so the cost of learning does not grow
with history.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import asyncpg
import orjson

from terret.foundation.db import Connection, Pool
from terret.scientia_atlas.traits.definitions import Trait
from terret.v1.atlas_parts_pb2 import EVIDENCE_SOURCE_TRAFFIC, EvidenceWindow

# A profile rests on no more than these, so the cost of learning does not grow with history.
BUNDLE_WINDOWS = 48
PUT_WINDOW = """INSERT INTO windows VALUES ($1, $2, $3, $4, $5, NULL, $6, $7, $8) ON CONFLICT (profile_id, id)
                DO UPDATE SET ended = $3, closes_at = $4, one_user = $5, samples = $6, sessions = $7, any_open = $8"""


class Sample(NamedTuple):
    # Whole seconds since 1970.
    at: int
    value: float
    owner: str
    session_id: str
    local_only: bool
    version: str


def read_samples(stored: bytes) -> list[Sample]:
    return [Sample(*each) for each in orjson.loads(stored)]


async def put_samples(
    connection: Connection,
    profile_id: str,
    window_id: str,
    samples: Sequence[Sample],
    *,
    one_user: bool,
    closes_at: datetime | None,
) -> None:
    """Without samples, it removes the window."""
    if not samples:
        await connection.execute("DELETE FROM windows WHERE profile_id = $1 AND id = $2", profile_id, window_id)
        return
    await connection.execute(PUT_WINDOW, *window_row(profile_id, window_id, samples, one_user, closes_at))


def window_row(
    profile_id: str, window_id: str, samples: Sequence[Sample], one_user: bool, closes_at: datetime | None = None
) -> tuple[object, ...]:
    """The arguments of PUT_WINDOW."""
    return (
        *(profile_id, window_id, datetime.fromtimestamp(max(each.at for each in samples), UTC), closes_at, one_user),
        orjson.dumps([tuple(each) for each in samples]),
        list({each.session_id for each in samples} - {""}),
        not all(each.local_only for each in samples),
    )


def window_of(row: asyncpg.Record, local_only: bool) -> EvidenceWindow:
    """Without `local_only`, such samples are left out, and the row must have `any_open`."""
    if row["probed"]:
        return EvidenceWindow.FromString(row["probed"])
    kept = [each for each in orjson.loads(row["samples"]) if local_only or not each[4]]
    times, values, _, _, labels, versions = zip(*kept, strict=True)
    window = EvidenceWindow(
        window_id=row["id"],
        source=EVIDENCE_SOURCE_TRAFFIC,
        samples=values,
        versions=sorted(set(versions)),
        local_only=any(labels),
        one_user=row["one_user"],
    )
    window.began.seconds, window.ended.seconds = min(times), max(times)
    return window


async def evidence_of(
    database: Pool | Connection, trait: Trait, profile_id: str, local_only: bool, limit: int = BUNDLE_WINDOWS
) -> list[EvidenceWindow]:
    """The windows that a profile is learned from, oldest first.

    One user's windows count only once the others have expired, so no flood of them displaces what all have seen.
    """
    last = """SELECT * FROM windows WHERE profile_id = $1 AND (any_open OR $2) AND closes_at IS NULL AND one_user = {}
              ORDER BY ended DESC, id DESC LIMIT {}"""
    rows = await database.fetch(
        f"""WITH shared AS ({last.format("false", "$3")}), newest AS ({last.format("true", 1)}), lone AS (
                SELECT * FROM ({last.format("true", "$3")}) AS recent
                WHERE NOT EXISTS (
                    SELECT FROM shared, newest WHERE shared.ended + $4 * interval '1 hour' >= newest.ended))
            SELECT * FROM lone UNION ALL SELECT * FROM shared WHERE NOT EXISTS (SELECT FROM lone) ORDER BY ended, id""",
        *(profile_id, local_only, limit, trait.expiry_hours),
    )
    if rows:
        return [window_of(row, local_only) for row in rows]
    # The first few calls are shown at once, as too little evidence.
    query = "SELECT * FROM windows WHERE profile_id = $1 AND (any_open OR $2) AND closes_at IS NOT NULL"
    filling = [window_of(row, local_only) for row in await database.fetch(query, profile_id, local_only)]
    for window in filling:
        del window.samples[max(trait.min_samples - 1, 1) :]
    return filling
