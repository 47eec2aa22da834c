"""JSON in HTTP bodies."""

from typing import Any

import orjson
from fastapi import Request, Response

from terret.foundation import litter
from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError
from terret.foundation.rpc import as_terret_error
from terret.gateway import capacity, sizes


def check_length(http: Request, max_bytes: int) -> int:
    """Of a body that has not been read. The parser has made sure that the header is a number."""
    if (declared := int(http.headers.get("content-length", "").lstrip("0") or 0)) > max_bytes:
        raise sizes.too_long(max_bytes)
    return declared


async def read_body(http: Request, max_bytes: int) -> bytes:
    capacity.hold_body(check_length(http, max_bytes))
    body = bytearray()
    async for piece in http.stream():
        body += piece
        if len(body) > max_bytes:
            raise sizes.too_long(max_bytes)
        capacity.hold_body(len(body))
    litter.make_room(len(body))
    sizes.check_values(whole := bytes(body))
    return whole


async def read_json(http: Request, max_bytes: int) -> Any:
    return parse_json(await read_body(http, max_bytes))


def parse_json(body: bytes) -> Any:
    try:
        value = orjson.loads(body.decode("utf-8-sig") or "{}")
    except ValueError as error:
        if "depth limit" in str(error):
            raise sizes.too_deep() from None
        if "Not enough memory" in str(error):
            message = "The server has too little memory for this request now. Try again."
            raise TerretError(Kind.UNAVAILABLE, message, BUSY_SECONDS) from None
        raise TerretError(Kind.INVALID, f"The body is not JSON in UTF-8: {error}") from None
    sizes.check_nesting(value)
    return value


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body), status, headers, media_type="application/json")


def retry_header(error: TerretError) -> dict[str, str]:
    return {"Retry-After": str(error.retry_after)} if error.retry_after else {}


def failure(cause: Exception) -> Response:
    error = as_terret_error(cause)
    headers = {"WWW-Authenticate": "Bearer"} if error.kind is Kind.UNAUTHENTICATED else retry_header(error)
    return json_response(
        {"error": {"kind": error.kind.name.lower(), "message": error.message}}, error.kind.http_status, headers
    )
