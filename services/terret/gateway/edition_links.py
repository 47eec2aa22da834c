"""Lets a browser open a file of the Atlas in a tab of its own.

A cookie alone signs nobody in, and a link cannot carry a header. So the page asks for a short-lived ticket.
"""

import base64
import time
from dataclasses import dataclass

import orjson
from fastapi import Request, Response
from google.protobuf.timestamp_pb2 import Timestamp
from starlette.routing import Route

from terret.foundation import cipher, wiring
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.gateway import accounts
from terret.gateway.addresses import client_address
from terret.gateway.bodies import failure
from terret.gateway.door import Door
from terret.v1.editions_pb2 import (
    AtlasEdition,
    EditionFile,
    EditionLink,
    GetEditionFileRequest,
    GetEditionRequest,
    LinkEditionFileRequest,
)

_SECONDS = 300
_PURPOSE = b"a link to a file of the Atlas"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


async def link_file(peers: Peers, request: LinkEditionFileRequest, caller: Caller) -> EditionLink:
    assert isinstance(caller, accounts.Visitor)
    edition = await peers.call(GetEditionRequest(edition_id=request.edition_id), AtlasEdition, caller)
    if request.name not in (names := [*(file.name for file in edition.files), "atlas.zip"]):
        raise TerretError(Kind.NOT_FOUND, f"An edition has no such file. Its files are: {', '.join(names)}.")
    expires = int(time.time()) + _SECONDS
    terms = orjson.dumps([expires, caller.digest.hex(), caller.browser, edition.digest])
    sealed = cipher.seal(wiring.require(wiring.SERVICE_TOKEN), terms, _PURPOSE + request.name.encode())
    url = f"/v1/atlas/view/{request.name}?ticket={base64.urlsafe_b64encode(sealed).decode()}"
    return EditionLink(url=url, expires_at=Timestamp(seconds=expires))


@dataclass(frozen=True)
class EditionViews:
    door: Door
    peers: Peers

    def route(self) -> Route:
        return Route("/v1/atlas/view/{name}", self._view)

    async def _view(self, http: Request) -> Response:
        name = http.path_params["name"]
        try:
            secret, browser, digest = _redeem(http.query_params.get("ticket", ""), name)
            # Signing out, or a revoked token, ends the link too.
            caller = await self.door.throttle.admit(
                http.headers, lambda: accounts.look_up(self.door.pool, secret, browser, client_address(http.headers))
            )
            file = await self.peers.call(GetEditionFileRequest(edition_id=digest, name=name), EditionFile, caller)
        except Exception as error:
            return failure(error)
        is_pdf, is_page = name.endswith(".pdf"), name.endswith(".html")
        headers = {
            # The sandbox gives the page an origin of its own. The same policy would stop a browser's PDF viewer.
            "Content-Security-Policy": "frame-ancestors 'none'" if is_pdf else f"{_POLICY}; sandbox",
            "Content-Disposition": f'{"inline" if is_pdf or is_page else "attachment"}; filename="{file.name}"',
        }
        return Response(file.data, headers=_HEADERS | headers, media_type=file.media_type)


def _redeem(ticket: str, name: str) -> tuple[bytes, bool, str]:
    try:
        sealed = base64.urlsafe_b64decode(ticket)
        terms = cipher.unseal(wiring.require(wiring.SERVICE_TOKEN), sealed, _PURPOSE + name.encode())
    except ValueError:
        terms = None
    if terms:
        expires, secret, browser, digest = orjson.loads(terms)
        if time.time() < expires:
            return bytes.fromhex(secret), browser, digest
    raise TerretError(Kind.UNAUTHENTICATED, "This link has expired. Open the file again from the dashboard.")
