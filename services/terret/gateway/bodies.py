"""JSON in HTTP bodies."""

from typing import Any

import orjson
from fastapi import Request, Response

from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import as_terret_error


async def read_json(http: Request, max_bytes: int) -> Any:
    body = bytearray()
    async for piece in http.stream():
        body += piece
        if len(body) > max_bytes:
            raise TerretError(Kind.TOO_LARGE, f"A request is at most {max_bytes >> 20} MiB.")
    try:
        return orjson.loads(body.decode("utf-8-sig") or "{}")
    except ValueError as error:
        raise TerretError(Kind.INVALID, f"The body is not JSON in UTF-8: {error}") from None


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body), status, headers, media_type="application/json")


def failure(cause: Exception) -> Response:
    error = as_terret_error(cause)
    headers = {"WWW-Authenticate": "Bearer"} if error.kind is Kind.UNAUTHENTICATED else None
    return json_response(
        {"error": {"kind": error.kind.name.lower(), "message": error.message}}, error.kind.http_status, headers
    )
