"""Sends what has been approved. One replica holds a delivery at a time, and stores each intent before it acts.

Arming is checked before every request to a channel, and the gate before each try. Where the gate only asks for
evidence, the delivery is tried again later. Nothing is sent that would link to another revision's record. After a
restore, any older edition may have been published since the backup, so its delivery looks first.
"""

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NoReturn

import orjson
from asyncpg import Record

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool, as_text
from terret.foundation.errors import TerretError
from terret.foundation.following import doze
from terret.foundation.ids import new_id
from terret.foundation.peers import Peers
from terret.foundation.secrecy import BLANK
from terret.foundation.subjects import EVERYONE
from terret.foundation.telemetry import log
from terret.scientia_atlas.editions import store as editions
from terret.scientia_atlas.publishing import store
from terret.scientia_atlas.publishing.channels import channels
from terret.scientia_atlas.publishing.proposals import Proposals
from terret.scientia_atlas.publishing.texts import is_address, with_link
from terret.scientia_atlas.publishing.wire import Later, Refused, Unknown
from terret.scientia_atlas.publishing.work import bar_to
from terret.v1.publishing_pb2 import AtlasDelivery

_LEASE = timedelta(seconds=10)
_MOST_FAILURES = 12
_LONGEST_BACKOFF_SECONDS = 3600
# How often to look for a change that voids an approval, and with nothing open, for what another replica left.
_OPEN_SECONDS, _IDLE_SECONDS = 5, 60
_SENDABLE = """
status IN ('queued', 'sending') AND publication_id IN (SELECT id FROM publications WHERE status <> 'waiting')
AND (link_id IS NULL OR link_id IN (SELECT id FROM deliveries WHERE status = 'delivered'))
"""
_OPEN = """
SELECT id FROM publications
WHERE in_inbox OR id IN (SELECT publication_id FROM deliveries WHERE status IN ('queued', 'sending'))
"""


class _Stopped(Exception):
    """Its approvals are void, or another replica has taken it over."""


class _Try:
    """One try at a delivery, and its journal."""

    def __init__(self, pool: Pool, row: Record) -> None:
        self._pool, self._row, self._is_risked = pool, row, False
        self.draft: str = row["draft"]
        self.risked_at: datetime | None = row["risked_at"]

    async def write(self, changes: str, *values: object) -> bool:
        """Only while this replica holds it. `changes` numbers its values from $3."""
        query = f"UPDATE deliveries SET {changes} WHERE id = $1 AND holder = $2 AND status = 'sending' RETURNING true"
        return bool(await self._pool.fetchval(query, self._row["id"], self._row["holder"], *values))

    async def _require(self, changes: str, *values: object) -> None:
        if not await self.write(changes, *values):
            raise _Stopped("Another replica has taken it over.")

    async def hold(self) -> NoReturn:
        while True:
            await asyncio.sleep(_LEASE.total_seconds() / 4)
            with suppress(*OUTAGES):
                await self.write("due_at = now() + $3", _LEASE)

    async def confirm(self) -> None:
        if reason := await store.objection(self._pool, self._row["publication_id"]):
            raise _Stopped(reason)
        await self._require("due_at = now() + $3", _LEASE)

    async def keep_draft(self, draft: str) -> None:
        await self._require("draft = $3", draft)

    async def risk(self) -> None:
        await self._require(f"risked_at = CASE WHEN {store.MAY_HAVE_ARRIVED} THEN risked_at ELSE now() END")
        self._is_risked = True

    async def take_back_risk(self) -> None:
        if self._is_risked:
            await self.write("risked_at = $3", self.risked_at)

    async def end(self, status: str, problem: str) -> None:
        changes = f"status = CASE WHEN {store.MAY_HAVE_ARRIVED} THEN 'unknown' ELSE $3 END, problem = $4"
        await self.write(changes, status, as_text(problem))

    async def put_off(self, later: Later) -> None:
        failures = orjson.loads(self._row["failures"])
        count = failures[later.step] = failures.get(later.step, 0) + 1
        if count >= _MOST_FAILURES:
            await self.end("failed", f"{later} It was tried {count} times.")
            return
        backoff = live_settings.current().atlas.delivery_retry_seconds * 3 ** (count - 1)
        wait = timedelta(seconds=max(later.seconds, min(backoff, _LONGEST_BACKOFF_SECONDS)))
        changes = "status = 'queued', due_at = now() + $3, problem = $4, failures = $5"
        await self.write(changes, wait, as_text(str(later)), orjson.dumps(failures).decode())


class Courier:
    def __init__(self, pool: Pool, bus: Bus, peers: Peers) -> None:
        self._pool, self._bus, self._peers = pool, bus, peers
        self._woken = asyncio.Event()

    async def tell_of_change(self) -> None:
        self._woken.set()
        await self._bus.tell_of_change(EVERYONE)

    async def keep_sending(self) -> NoReturn:
        while True:
            self._woken.clear()
            wait: float = _OPEN_SECONDS
            try:
                wait = await self._catch_up()
            except (TerretError, *OUTAGES) as error:
                log.warning("cannot go on with publishing", error=str(error))
            await doze(self._woken, wait)

    async def _catch_up(self) -> float:
        """Gives the seconds until it should look again."""
        if not (open_ones := await self._pool.fetch(_OPEN)):
            return _IDLE_SECONDS
        for (publication_id,) in open_ones:
            if await store.objection(self._pool, publication_id):
                await self._bus.tell_of_change(EVERYONE)
            try:
                await Proposals(self._pool, self._peers).keep_in_step(publication_id)
            except TerretError as error:
                log.warning("cannot follow a publication's request", error=error.message)
        while row := await self._claim():
            await self._send(row)
            await self._bus.tell_of_change(EVERYONE)
        query = f"SELECT extract(epoch FROM min(due_at) - now())::float8 FROM deliveries WHERE {_SENDABLE}"
        due: float | None = await self._pool.fetchval(query)
        return _OPEN_SECONDS if due is None else min(max(due, 0.01), _OPEN_SECONDS)

    async def _claim(self) -> Record | None:
        return await self._pool.fetchrow(
            f"""
            UPDATE deliveries SET status = 'sending', holder = $1, due_at = now() + $2
            WHERE id = (
                SELECT id FROM deliveries WHERE {_SENDABLE} AND due_at <= now()
                ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
            )
            RETURNING *
            """,
            *(new_id("wrk"), _LEASE),
        )

    async def _send(self, row: Record) -> None:
        attempt = _Try(self._pool, row)
        holding = asyncio.create_task(attempt.hold())
        try:
            url = await self._deliver(row, attempt)
        except Later as later:
            await attempt.put_off(later)
        except (_Stopped, Refused, Unknown) as error:
            await attempt.end({_Stopped: "stopped", Refused: "failed", Unknown: "unknown"}[type(error)], str(error))
        except TerretError as error:
            await attempt.put_off(Later(error.message, "gate"))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            # Its text may quote the answer, and the answer a secret.
            await attempt.put_off(Later(f"The channel's answer cannot be read ({type(error).__name__}).", "reading"))
        else:
            # That it arrived is true whoever holds it by now.
            await self._pool.execute(
                """UPDATE deliveries SET status = 'delivered', url = $2, problem = '', delivered_at = now()
                   WHERE id = $1 AND status <> 'delivered'""",
                *(row["id"], url),
            )
            log.info("delivered", edition=row["edition_id"], channel=row["channel"])
        finally:
            holding.cancel()

    async def _deliver(self, row: Record, attempt: _Try) -> str:
        parcel, channel = AtlasDelivery.FromString(row["parcel"]), channels()[row["channel"]]
        await attempt.confirm()
        if lacking := channel.lacks():
            raise Refused(" ".join(lacking))
        edition = await editions.get_revision(self._pool, parcel.digest)
        if bar := await bar_to(self._pool, self._peers, edition, channel.name):
            raise Later(bar.reason, "gate") if bar.for_now else _Stopped(bar.reason)
        link = await self._pool.fetchval("SELECT url FROM deliveries WHERE id = $1", row["link_id"])
        parcel.text = with_link(parcel.text, link or "")
        if excess := channel.excess(parcel.text):
            raise Refused(excess)
        files = await editions.load_files(self._pool, parcel.digest) if parcel.files else {}
        url = await channel.deliver(parcel, {name: files[name] for name in parcel.files}, attempt)
        if not is_address(url):
            raise Unknown(f"{channel.title} took it, but gave no web address for it.")
        return url.replace(channel.secret, BLANK)
