"""Makes a channel's requests, and says what each failure means for the delivery. No message holds a secret.

Requests go one at a time, wait as Retry-After and the rate-limit headers say, and follow no redirect.
"""

import asyncio
import math
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, Protocol
from urllib.parse import urlsplit

import orjson

from terret.foundation.secrecy import BLANK

_SECONDS = 30
# An upload gets a second more for each of these.
_SLOWEST_BYTES = 50_000
_MAX_REPLY_BYTES = 32 << 20
_LONGEST_WAIT_SECONDS = 24 * 3600


class Refused(Exception):
    """Trying again would not help."""


class Unknown(Exception):
    """It may have arrived, and nothing can tell."""


class Later(Exception):
    def __init__(self, problem: str, step: str, seconds: float = 0) -> None:
        super().__init__(problem)
        self.step, self.seconds = step, seconds


class Journal(Protocol):
    """What is stored of a delivery. Each method raises if the delivery may not go on."""

    @property
    def draft(self) -> str: ...

    @property
    def risked_at(self) -> datetime | None:
        """Since when it may have been public, as far as earlier tries know."""

    async def confirm(self) -> None: ...

    async def keep_draft(self, draft: str) -> None: ...

    async def risk(self) -> None: ...

    async def take_back_risk(self) -> None: ...


@dataclass(frozen=True)
class _Reply:
    status: int
    headers: Mapping[str, str]
    # None where it is not JSON.
    body: Any


class Wire:
    def __init__(self, name: str, journal: Journal, *secrets: str) -> None:
        self.name, self.journal = name, journal
        self.headers = {"User-Agent": "terret", "Accept": "application/json"}
        self._secrets = list(secrets)
        self._rest_until = 0.0

    def authorize(self, token: str) -> None:
        self._secrets.append(token)
        self.headers["Authorization"] = f"Bearer {token}"

    def scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, BLANK)
        return text

    async def ask(
        self,
        method: str,
        url: str,
        body: Any = None,
        *,
        query: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
        publishes: bool = False,
        none_on: Collection[int | str] = (),
    ) -> Any:
        """Gives the reply's JSON, or None for a status or a named error in `none_on`. `body` is JSON or bytes.

        `publishes` marks the request that cannot be taken back. That it was begun is stored first.
        """
        step = self.scrubbed(f"{method} {urlsplit(url).path} {(query or {}).get('name', '')}")
        if (rest := self._rest_until - time.monotonic()) > 0:
            raise Later(f"{self.name}'s allowance of requests is used up.", step, rest)
        await self.journal.confirm()
        if publishes:
            await self.journal.risk()
        reply = await self._exchange(method, url, body, query or {}, self.headers | dict(headers or {}), step)
        used_up = "0" in (reply.headers.get("X-RateLimit-Remaining"), reply.headers.get("RateLimit-Remaining"))
        if used_up:
            self._rest_until = time.monotonic() + _wait(reply)
        if 200 <= reply.status < 300:
            if reply.body is None and reply.status != 204:
                raise Later(f"{self.name}'s answer is not JSON.", step)
            return reply.body
        said = reply.body if isinstance(reply.body, dict) else {}
        if reply.status in none_on or str(said.get("error")) in none_on:
            return None
        # After a 302 or a 303, the server may have done what it was asked.
        if reply.status < 500 and reply.status not in (302, 303, 408):
            await self.journal.take_back_risk()
        if reply.status < 400:
            raise Refused(f"{self.name} answered with a redirect, which is not followed. Set its final address.")
        words = " ".join(str(said[key]) for key in ("error", "message", "errors") if said.get(key))
        words = self.scrubbed(words)
        problem = f"{self.name} answered with status {reply.status}. {words[:300]}{'...' * (len(words) > 300)}".strip()
        if reply.status == 429 or (reply.status == 403 and (used_up or "rate limit" in words.lower())):
            raise Later(problem, step, _wait(reply) or 60)
        if reply.status >= 500 or reply.status == 408:
            raise Later(problem, step, _wait(reply) if "Retry-After" in reply.headers else 0)
        raise Refused(problem)

    async def _exchange(
        self, method: str, url: str, body: Any, query: Mapping[str, str | int], headers: dict[str, str], step: str
    ) -> _Reply:
        # Most servers never publish, and should not pay for these at each start.
        import aiohttp
        from yarl import URL

        from terret.foundation.connection import proxy_from_variables

        if body is not None:
            is_file = isinstance(body, bytes)
            headers.setdefault("Content-Type", "application/octet-stream" if is_file else "application/json")
            body = body if is_file else orjson.dumps(body)
        content = bytearray()
        # Not trust_env, which would also put a password from ~/.netrc in the token's place.
        proxy = proxy_from_variables(URL(url)) if url.startswith("https:") else None
        try:
            async with (
                asyncio.timeout(_SECONDS + len(body or b"") / _SLOWEST_BYTES),
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_connect=_SECONDS / 2)) as session,
                session.request(
                    method, url, params=query, data=body, headers=headers, proxy=proxy, allow_redirects=False
                ) as response,
            ):
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > _MAX_REPLY_BYTES:
                        raise Refused(f"{self.name}'s answer is over {_MAX_REPLY_BYTES >> 20} MiB.")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            await self.journal.take_back_risk()
            # An error's own text may hold the address, and a webhook's is its secret.
            raise Later(f"{self.name} could not be reached ({type(error).__name__}).", step) from None
        except (aiohttp.ClientError, OSError) as error:
            raise Later(f"{self.name}'s answer was lost ({type(error).__name__}).", step) from None
        with suppress(orjson.JSONDecodeError):
            return _Reply(response.status, response.headers, orjson.loads(content))
        return _Reply(response.status, response.headers, None)


def _wait(reply: _Reply) -> float:
    """The channels give seconds, a Unix time, an ISO date or an HTTP date."""
    names = ("Retry-After", "X-RateLimit-Reset-After", "X-RateLimit-Reset", "RateLimit-Reset")
    in_body = reply.body.get("retry_after", "") if isinstance(reply.body, dict) else ""
    for text in (str(in_body), *(reply.headers.get(name, "") for name in names)):
        for read in (float, _iso_time, _http_time):
            with suppress(ValueError):
                if math.isfinite(value := read(text)):
                    return min(max(value - time.time() if value > 1e9 else value, 0.001), _LONGEST_WAIT_SECONDS)
    return 0


def _iso_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _http_time(text: str) -> float:
    return parsedate_to_datetime(text).timestamp()
