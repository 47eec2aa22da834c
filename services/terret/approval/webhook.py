"""Tells the team's chat of each interruption. What is still to be sent is marked on the interruptions themselves.

A 2xx answer within 10 seconds is success, and no redirect is followed. Waits triple from a second up to 15 minutes, or
follow Retry-After. One replica claims each message; if it dies, another sends it with the same id.
"""

import asyncio
import base64
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn
from urllib.parse import urlsplit

from asyncpg import Record

from terret.approval import store, webhook_message
from terret.approval.attention import reading
from terret.foundation import live_settings, wiring
from terret.foundation.bus import Bus
from terret.foundation.db import Pool, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import doze
from terret.foundation.ids import new_id
from terret.foundation.keys import find_key
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.subjects import ATTENTION_CHANGED, EVERYONE
from terret.foundation.telemetry import log
from terret.v1 import webhook_pb2 as pb

_SEND_SECONDS = 10
# If its replica dies while sending, another takes the message up after this long.
_CLAIM_SECONDS = 30
_FIRST_WAIT_SECONDS = 1
_LONGEST_WAIT_SECONDS = 900
# How often to look for messages whose wake-up was lost.
_SWEEP_SECONDS = 30
_LEAST_KEY_BYTES = 24
_UNSENT = f"notify_at IS NOT NULL AND {reading.STILL_WAITS}"
_HINTS = {3: "Redirects are not followed: give the final URL.", 4: "Check that the hook exists and may post."}


@dataclass(frozen=True)
class _Target:
    url: str = field(repr=False)
    host: str
    key: bytes = field(repr=False)


@dataclass(frozen=True)
class _Outcome:
    problem: str = ""
    retry_after: float = 0


def _secret(variable: str) -> str:
    try:
        return find_key(variable) or ""
    except OSError as error:
        raise TerretError(Kind.INVALID, f"The file for {variable} cannot be read: {error.strerror}.") from None


def _target() -> _Target:
    """No error quotes the URL or the secret."""
    settings = live_settings.current().webhook
    if not (url := _secret(settings.url_env)):
        raise TerretError(Kind.NOT_FOUND, f"The webhook is off. To turn it on, put its URL in {settings.url_env}.")
    host = key = None
    with suppress(ValueError):
        host = parts.hostname if (parts := urlsplit(url)).scheme in ("http", "https") else None
    if not host:
        raise TerretError(Kind.INVALID, f"{settings.url_env} must hold a URL that starts with https:// or http://.")
    with suppress(ValueError):
        key = base64.b64decode(_secret(settings.secret_env).removeprefix("whsec_"), validate=True)
    if not key or len(key) < _LEAST_KEY_BYTES:
        raise TerretError(
            Kind.INVALID,
            f"Nothing is sent unsigned: {settings.secret_env} must hold at least {_LEAST_KEY_BYTES} bytes in base64. "
            "`openssl rand -base64 32` makes such a secret.",
        )
    return _Target(url, host, key)


async def _post(target: _Target, message_id: str, body: bytes) -> _Outcome:
    # Most servers have no webhook, and should not pay for this at each start.
    import aiohttp

    timestamp = int(time.time())
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "terret",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": webhook_message.signature(target.key, message_id, timestamp, body),
    }
    try:
        async with (
            asyncio.timeout(_SEND_SECONDS),
            aiohttp.ClientSession(trust_env=True) as session,
            session.post(target.url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            status, asked = response.status, response.headers.get("Retry-After", "")
    except TimeoutError:
        return _Outcome(f"{target.host} did not answer in {_SEND_SECONDS} s.")
    except aiohttp.ClientSSLError:
        return _Outcome(f"No trusted TLS connection could be made to {target.host}.")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Its text may hold the URL.
        return _Outcome(f"{target.host} could not be reached ({type(error).__name__}).")
    if 200 <= status < 300:
        return _Outcome()
    hint = "It limits how often it is sent to." if status == 429 else _HINTS.get(status // 100, "")
    seconds = float(asked) if asked.isascii() and asked.isdigit() else 0
    return _Outcome(f"{target.host} answered with status {status}. {hint}".strip(), seconds)


class Webhook:
    def __init__(self, pool: Pool, bus: Bus) -> None:
        self._pool = pool
        self._bus = bus
        self._wake = asyncio.Event()

    def table(self) -> Handlers:
        return {pb.GetWebhookRequest: self.get, pb.TestWebhookRequest: self.test}

    async def get(self, _request: pb.GetWebhookRequest, _caller: Caller) -> pb.Webhook:
        last = await self._pool.fetchrow("SELECT problem, delivered_at, failed_at FROM webhook")
        due = await self._pool.fetchrow(
            f"SELECT count(*) AS unsent, min(notify_at) AS next_try_at FROM interruptions WHERE {_UNSENT}"
        )
        state = pb.Webhook(on=True, **dict(last or {}), **dict(due or {}))
        try:
            state.host = _target().host
        except TerretError as error:
            state.on, state.problem = error.kind is not Kind.NOT_FOUND, error.message
            state.ClearField("next_try_at")
        return state

    async def test(self, _request: pb.TestWebhookRequest, caller: Caller) -> pb.Webhook:
        try:
            target = _target()
        except TerretError as error:
            raise TerretError(Kind.CONFLICT, error.message) from None
        outcome = await _post(target, new_id("msg"), webhook_message.about_test(caller.owner))
        await self._note(outcome)
        if not outcome.problem:
            # One that is due within a claim's time may be on its way just now.
            later = "notify_at > now() + make_interval(secs => $1)"
            await self._pool.execute(
                f"UPDATE interruptions SET notify_at = now() WHERE {_UNSENT} AND {later}", _CLAIM_SECONDS
            )
            self._wake.set()
        state = await self.get(pb.GetWebhookRequest(), caller)
        state.problem = outcome.problem
        return state

    async def keep_sending(self) -> NoReturn:
        async def hear(_: object) -> None:
            self._wake.set()

        async with self._bus.listen(ATTENTION_CHANGED, hear):
            while True:
                self._wake.clear()
                wait = await through_outages(self._send_due)
                await doze(self._wake, wait)

    async def _send_due(self) -> float:
        """Gives the seconds until it should look again."""
        try:
            while (target := _target()) and (row := await self._claim()):
                await self._send(target, row)
        except TerretError:
            # It is off, or GetWebhook says what is wrong. The interruptions stay marked.
            return _SWEEP_SECONDS
        due: float | None = await self._pool.fetchval(
            f"SELECT extract(epoch FROM min(notify_at) - now())::float8 FROM interruptions WHERE {_UNSENT}"
        )
        return _SWEEP_SECONDS if due is None else min(max(due, 0.05), _SWEEP_SECONDS)

    async def _claim(self) -> Record | None:
        return await self._pool.fetchrow(
            f"""
            UPDATE interruptions SET notify_at = now() + make_interval(secs => $1), notify_tries = notify_tries + 1
            WHERE id = (
                SELECT id FROM interruptions WHERE {_UNSENT} AND notify_at <= now()
                ORDER BY notify_at LIMIT 1 FOR UPDATE SKIP LOCKED
            )
            RETURNING *
            """,
            _CLAIM_SECONDS,
        )

    async def _send(self, target: _Target, row: Record) -> None:
        if not (body := await self._body(row)):
            return
        outcome = await _post(target, f"msg_{row['id']}", body)
        backed_off = _FIRST_WAIT_SECONDS * 3 ** min(row["notify_tries"] - 1, 10)
        wait = min(max(backed_off, outcome.retry_after), _LONGEST_WAIT_SECONDS) if outcome.problem else None
        await through_outages(
            lambda: self._pool.execute(
                "UPDATE interruptions SET notify_at = now() + make_interval(secs => $2) WHERE id = $1", row["id"], wait
            )
        )
        await self._note(outcome)

    async def _body(self, row: Record) -> bytes:
        """Made for each try, since a session may have become local-only since the last. Empty once nothing waits."""
        settings = live_settings.current()
        base_url = settings.gateway.public_url or os.environ.get(wiring.LOCAL_URL, "")
        found = await reading.with_needs(self._pool, [row], row["owner"])
        waiting = [need for each in found for need in each.needs if not need.HasField("closed_at")]
        for need in waiting:
            need.local_only |= settings.privacy.local_only
        if len(waiting) == 1 and waiting[0].approval_id:
            request = await self._pool.fetchrow("SELECT * FROM approvals WHERE id = $1", waiting[0].approval_id)
            if request is None:
                return b""
            return webhook_message.about_request(
                store.from_row(request),
                base_url=base_url,
                local_only=waiting[0].local_only or request["local_only"],
                show_call=settings.webhook.show_calls,
            )
        if not waiting:
            return b""
        return webhook_message.about_batch(found[0], waiting, base_url=base_url, show_calls=settings.webhook.show_calls)

    async def _note(self, outcome: _Outcome) -> None:
        moment = "failed_at" if outcome.problem else "delivered_at"
        earlier = await self._pool.fetchval(
            f"""
            INSERT INTO webhook (problem, {moment}) VALUES ($1, now())
            ON CONFLICT (single) DO UPDATE SET problem = $1, {moment} = now()
            RETURNING (SELECT problem FROM webhook)
            """,
            outcome.problem,
        )
        if outcome.problem:
            log.warning("webhook failed", error=outcome.problem)
        if (earlier or "") != outcome.problem:
            await self._bus.tell_of_change(EVERYONE)
