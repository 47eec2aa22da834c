"""What went wrong at a provider: its cause, and whether another attempt may help."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from enum import Enum
from typing import Any


class Cause(Enum):
    """Each cause with the retries that it is worth."""

    UNREACHABLE = ("cannot be reached", 3)
    # Each attempt takes long to fail.
    SILENT = ("does not answer", 1)
    OVERLOADED = ("failed", 3)
    RATE_LIMITED = ("is limiting requests", 3)
    BROKEN = ("broke off its reply", 3)
    BAD_CALL = ("rejected the model's tool call", 2)
    BAD_KEY = ("refused the API key", 0)
    NO_KEY = ("needs an API key", 0)
    NO_CREDIT = ("has no credit left", 0)
    WRONG_ADDRESS = ("does not serve this API at its address", 0)
    UNTRUSTED = ("has a certificate that cannot be verified", 0)
    BAD_SETTING = ("cannot be called as it is set up", 0)
    NO_MODEL = ("does not have the model", 0)
    NO_TOOLS = ("cannot give this model native tools", 0)
    OVERFLOW = ("found the conversation too long for the model", 0)
    TOO_LARGE = ("sent too much", 0)
    REFUSED = ("refused the request", 0)

    def __init__(self, phrase: str, retries: int) -> None:
        self.phrase = phrase
        self.retries = retries


class Failure(Exception):
    """`detail` may hold the provider's words, and so a key. Only `Endpoint.explain` may show it."""

    def __init__(self, cause: Cause, detail: str, status: int = 0, retry_after: float | None = None) -> None:
        super().__init__(cause.name)
        self.cause = cause
        self.detail = detail
        self.status = status
        self.retry_after = retry_after


_OVERFLOW = re.compile(
    r"context[_ ]length[_ ]exceeded|maximum (context|prompt) length|exceed\w*[_ ].{0,40}context"
    r"|(prompt|input) is too long|longer than the (context|maximum model)|context (length|window|size).{0,40}exceed"
    r"|input token count.{0,40}exceeds|reduce the length of the messages|greater than the context length"
)
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance|credit)|credit balance|billing_hard_limit")
_BAD_KEY = re.compile(
    r"invalid[_ ]api[_ ]key|api key not valid|(incorrect|valid) api key|authentication_error|api key expired"
)
_NO_MODEL = re.compile(
    r"model_not_found|model.{0,200}(not found|not exist)|(invalid|unknown|not a valid) model"
    r"|not_found_error model|deploymentnotfound"
)
# A 404 over something in the request, and not over its address.
_NOT_FOUND_IN_REQUEST = re.compile(r"item with id|no endpoints found")
_NO_TOOLS = re.compile(r"does not support tools|support tool use|enable-auto-tool-choice|tools param requires")


def from_error(body: Any, status: int = 0, retry_after: float | None = None) -> Failure:
    """Reads an error body, or with no status an error inside a stream."""
    if isinstance(body, list) and body:
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    labels = ""
    if isinstance(error, dict):
        labels = f"{error.get('code')} {error.get('type')}"
        codes = (str(error.get(key)) for key in ("status_code", "code", "status"))
        status = status or next((int(code) for code in codes if re.fullmatch(r"[45][0-9][0-9]", code)), 0)
        retry_after = _retry_delay(error.get("details")) if retry_after is None else retry_after
        # OpenRouter keeps the words of the provider behind it apart.
        metadata = error.get("metadata")
        upstream = metadata.get("raw") if isinstance(metadata, dict) else None
        detail = str(error.get("message") or error.get("detail") or error) + (f": {upstream}" if upstream else "")
    else:
        detail = str(error)
    return Failure(_cause(status, f"{labels} {detail[:4000]}".lower()), detail, status, retry_after)


def _cause(status: int, words: str) -> Cause:
    if status == 402 or _NO_CREDIT.search(words):
        return Cause.NO_CREDIT
    if status == 429 or "rate_limit" in words:
        return Cause.RATE_LIMITED
    if status == 401 or _BAD_KEY.search(words):
        return Cause.BAD_KEY
    if status == 413 or (_OVERFLOW.search(words) and "context deadline" not in words):
        return Cause.OVERFLOW
    if "tool_use_failed" in words:
        return Cause.BAD_CALL
    if _NO_TOOLS.search(words):
        return Cause.NO_TOOLS
    if status < 500 and _NOT_FOUND_IN_REQUEST.search(words):
        return Cause.REFUSED
    if status < 500 and _NO_MODEL.search(words):
        return Cause.NO_MODEL
    if status in (404, 405, 501):
        return Cause.WRONG_ADDRESS
    if status in (408, 409) or status >= 500 or (not status and not re.search(r"invalid_|permission_error", words)):
        return Cause.OVERLOADED
    return Cause.REFUSED


def _retry_delay(details: object) -> float | None:
    """Gemini gives its wait in the body."""
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?s", delay := str(detail.get("retryDelay"))):
            return float(delay[:-1])
    return None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the provider asks us to wait."""
    for name, unit in ("retry-after-ms", 0.001), ("retry-after", 1):
        if re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(0.0, mktime_tz(date) - time.time())
    return None
