"""Serves the dashboard's built files."""

from pathlib import Path

from fastapi import Response
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_BUILT = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; connect-src 'self'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Assets(StaticFiles):
    async def check_config(self) -> None:
        """The dashboard may be built after the gateway has started."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Each name holds a digest of its content.
        response.headers.update(_HEADERS | {"Cache-Control": "public, max-age=31536000, immutable"})
        return response


def assets() -> Mount:
    return Mount("/assets", GZipMiddleware(_Assets(directory=_BUILT / "assets", check_dir=False), compresslevel=6))


def is_page(method: str, path: str, error: HTTPException) -> bool:
    """Every view has a URL, and the page itself tells which of them exist."""
    return error.status_code == 404 and method in ("GET", "HEAD") and not path.startswith(("/v1/", "/assets/"))


def page() -> Response:
    try:
        html = (_BUILT / "index.html").read_bytes()
    except FileNotFoundError:
        return PlainTextResponse("The dashboard has not been built. Run `make dashboard` in Terret's folder.", 503)
    return Response(html, headers=_HEADERS | {"Cache-Control": "no-cache"}, media_type="text/html")
