"""Calls a service that the settings name: at its pace, with its key, and through the cache.

A passing failure is tried once more. After a long Retry-After or a spent allowance, the request fails at once, and
every replica leaves that service alone until the time is up. A key is not sent after a redirect, and a redirect to
another host is not followed.
"""

import asyncio
import hashlib
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote, quote_plus

import aiohttp
import orjson
from opentelemetry.trace import SpanKind
from yarl import URL

from terret.foundation import live_settings
from terret.foundation.broken_json import mended
from terret.foundation.connection import proxy_from_variables
from terret.foundation.errors import Kind, TerretError
from terret.foundation.keys import find_key
from terret.foundation.research_sources import why_closed
from terret.foundation.settings.research import Research
from terret.foundation.telemetry import span
from terret.research.sources import getter
from terret.research.sources.pace import Pace, resting
from terret.research.sources.words import tidy
from terret.v1.research_sources_pb2 import FoundSources

_MAX_BYTES = 32 << 20
_CACHE_SECONDS = 3600
# A longer Retry-After is passed on, not waited out.
_LONGEST_WAIT_SECONDS = 3
# Where a service that refuses does not say for how long.
_REST_SECONDS = 20
_DAY = 24 * 3600
_MAX_REDIRECTS = 3
# What a reader raises on an answer of another shape. The last is ElementTree's.
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, SyntaxError)


@dataclass(frozen=True)
class Service:
    # Its settings are `{name}_url` and, where it takes a key, `{name}_key_env`.
    name: str
    title: str
    # Between requests, from all replicas.
    pause: float
    one_at_a_time: bool = False
    # Where its key goes.
    key_parameter: str = ""
    key_header: str = ""
    needs_key: bool = False
    takes_email: bool = False
    # Its allowance is for a day in UTC.
    daily: bool = False
    # Finds its own words in the body of a failure.
    complaint: Callable[[bytes], str] = lambda body: ""

    def url(self, research: Research) -> str:
        return str(getattr(research, f"{self.name}_url"))

    def lane(self, research: Research) -> str:
        """Names its limits. Another address is another service."""
        return f"{self.name}:{hashlib.sha256(self.url(research).encode()).hexdigest()[:12]}"

    def allowance(self, research: Research, keyed: bool = False, single: bool = False) -> str:
        """Names what can be used up. A key has its own, and single records need none from a daily one."""
        return f"{self.lane(research)}:{keyed}:{self.daily and single}"


@dataclass(frozen=True)
class Call:
    # Encoded.
    path: str
    query: Mapping[str, str | int]
    read: Callable[[bytes], FoundSources]
    # Makes it a POST.
    json: Mapping[str, Any] | None = None
    # It asks for one record, so 404 is an answer. OpenAlex does not charge for these.
    single: bool = False
    # The query in the service's own language, for the record.
    asked: str = ""


@dataclass(frozen=True)
class _Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes = field(repr=False)


class Api:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace

    async def call(self, service: Service, call: Call) -> FoundSources:
        """Raises TerretError, with words that follow the service's name, unless a whole answer was read."""
        research = live_settings.current().research
        base = URL(service.url(research))
        url = base.with_path(base.raw_path.rstrip("/") + call.path, encoded=True).with_query(call.query)
        digest = hashlib.sha256(str(url).encode() + orjson.dumps(call.json)).hexdigest()
        if (cached := await self._pace.cached(digest)) is not None:
            return FoundSources.FromString(cached)
        with span(f"ask {service.name}", kind=SpanKind.CLIENT):
            reply = await self._exchange(service, call, url, research)
            if reply.status == 404:
                return FoundSources()
            try:
                page = await asyncio.to_thread(lambda: call.read(mended(reply.body)))
            except _UNREADABLE:
                raise _problem("sent an answer that cannot be read") from None
        if page.found and not page.statuses:
            await self._pace.cache(digest, page.SerializeToString(), _CACHE_SECONDS)
        return page

    async def _exchange(self, service: Service, call: Call, url: URL, research: Research) -> _Reply:
        key = _key(service, research)
        allowance = service.allowance(research, bool(key), call.single)
        for last_try in (False, True):
            reply = await self._follow(service, call, url, key, allowance, research)
            if reply.status == 200 or (reply.status == 404 and call.single):
                return reply
            asked_wait = retry_after(reply.headers)
            reason = _explain(service, reply, key, research)
            if _is_spent(service, reply):
                wait = asked_wait or (_DAY - time.time() % _DAY if service.daily else 3600)
            elif reply.status not in (429, 500, 502, 503, 504):
                break
            elif not last_try and (asked_wait or 0) <= _LONGEST_WAIT_SECONDS:
                await asyncio.sleep(asked_wait or 0)
                continue
            elif not (wait := asked_wait or _REST_SECONDS * (reply.status == 429)):
                break
            await self._pace.rest(allowance, reason, wait)
            raise resting(reason, wait)
        raise _problem(reason)

    async def _follow(
        self, service: Service, call: Call, url: URL, key: str, allowance: str, research: Research
    ) -> _Reply:
        """Merged and versioned records redirect. The key goes only with the first request."""
        seconds = research.timeout_seconds
        for _ in range(_MAX_REDIRECTS + 1):
            await self._pace.check_rest(allowance)
            async with self._pace.turn(
                service.lane(research), service.pause, seconds / 2, seconds * service.one_at_a_time
            ) as turn:
                # The request before may have been told to stop.
                await self._pace.check_rest(allowance)
                reply = await _send(service, url, call.json, key, research)
                turn.pause = _stated_pause(reply.headers) or service.pause
            if reply.status not in getter.REDIRECTS or call.json:
                return reply
            target = URL()
            with suppress(ValueError):
                target = url.join(URL(reply.headers.get("Location", ""))).without_query_params(service.key_parameter)
            if not getter.same_host(url, target) or why_closed(live_settings.current(), str(target)):
                raise _problem(f"redirects to another host. Check research.{service.name}_url")
            url, key = target, ""
        raise _problem("redirects again and again")


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds, and a day at most."""
    text = headers.get("Retry-After", "").strip()
    try:
        seconds = (
            float(text) if re.fullmatch(r"[\d.]+", text) else parsedate_to_datetime(text).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), _DAY)


def segment(text: str) -> str:
    """For a DOI in a path. Its slashes stay, unless they would let it step out of that path."""
    return quote(text, safe=":" if {".", ".."} & set(text.split("/")) else ":/")


def json_complaint(body: bytes) -> str:
    said = orjson.loads(body)
    detail = said.get("message") or said.get("detail") or said["error"]
    if isinstance(detail, list):
        return "; ".join(each["message"] for each in detail)
    return str(detail["error"] if isinstance(detail, dict) else detail)


async def _send(service: Service, url: URL, body: Mapping[str, Any] | None, key: str, research: Research) -> _Reply:
    headers = {"User-Agent": getter.user_agent()}
    if service.takes_email and research.contact_email:
        headers["User-Agent"] += f" (mailto:{research.contact_email})"
    if key and service.key_parameter:
        url = url.update_query({service.key_parameter: key})
    elif key:
        headers[service.key_header] = f"Bearer {key}" if service.key_header == "Authorization" else key
    method, timeout = "POST" if body else "GET", aiohttp.ClientTimeout(research.timeout_seconds)
    try:
        async with (
            aiohttp.ClientSession(headers=headers, timeout=timeout) as session,
            session.request(
                method, url, json=body, allow_redirects=False, proxy=proxy_from_variables(url), ssl=getter.trusted()
            ) as response,
        ):
            return _Reply(response.status, response.headers, await getter.read_body(response, _MAX_BYTES))
    except TimeoutError:
        raise _problem(f"took over {research.timeout_seconds:g} seconds") from None
    except (aiohttp.ClientError, OSError) as error:
        raise _problem(getter.failure(error)) from None
    except TerretError as error:
        raise _problem(f"cannot be used: {error.message.rstrip('.')}") from None


def _key(service: Service, research: Research) -> str:
    if not (variable := getattr(research, f"{service.name}_key_env", "")):
        return ""
    key = find_key(variable) or ""
    if not key and (service.needs_key or f"{service.name}_key_env" in research.model_fields_set):
        raise _problem(f"needs a key, and {variable} is not set for the research service")
    if not re.fullmatch(r"[!-~]*", key):
        raise _problem(f"needs a key of plain ASCII characters in {variable}")
    return key


def _explain(service: Service, reply: _Reply, key: str, research: Research) -> str:
    said = ""
    with suppress(*_UNREADABLE):
        said = service.complaint(reply.body)
    for spelling in (key, quote(key, safe=""), quote_plus(key), URL().with_query(k=key).raw_query_string[2:]):
        said = said.replace(spelling, "[key]") if key else said
    said = tidy(said).rstrip(".")
    detail = f"HTTP {reply.status}" + (f": {said[:200]}{'…' * (len(said) > 200)}" if said else "")
    variable = getattr(research, f"{service.name}_key_env", "")
    keyless = f" without a key in {variable}" if variable and not key else ""
    if _is_spent(service, reply):
        return f"has no allowance left{keyless} ({detail})"
    if reply.status == 429:
        return f"has had too many requests{keyless} ({detail})"
    if reply.status == 403 and service.name == "searxng":
        return f"refuses the request. Its search.formats must list json ({detail})"
    if reply.status == 401 and key:
        return f"refuses the key in {variable} ({detail})"
    return f"{'is failing' if reply.status >= 500 else 'refuses the request'} ({detail})"


def _is_spent(service: Service, reply: _Reply) -> bool:
    """OpenAlex says 429 for both its limits. 432 and 433 are Tavily's."""
    if service.daily and reply.status == 429:
        none_left = re.fullmatch(r"0(\.0*)?", reply.headers.get("X-RateLimit-Remaining", ""))
        return bool(none_left or re.search(rb"(?i)budget|daily|credits", reply.body))
    return reply.status in (402, 432, 433)


def _stated_pause(headers: Mapping[str, str]) -> float:
    """Crossref states its present limit with each answer."""
    stated = f"{headers.get('X-Rate-Limit-Limit')}/{headers.get('X-Rate-Limit-Interval')}"
    found = re.fullmatch(r"([1-9]\d{0,5})/(\d{1,4})s", stated)
    return int(found[2]) / int(found[1]) if found else 0


def _problem(words: str) -> TerretError:
    return TerretError(Kind.PROVIDER, words)
