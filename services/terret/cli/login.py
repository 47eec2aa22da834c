"""Points the command at a team's server, and back."""

import asyncio
import getpass
import os
import socket
import sys
from dataclasses import replace
from urllib.parse import urlsplit

from terret.cli.connection import connect
from terret.cli.dashboard import start_browser
from terret.cli.listing import local_time, print_json, remark
from terret.cli.text import one_line
from terret.client import Client
from terret.foundation import codec
from terret.foundation.errors import Kind, TerretError
from terret.foundation.logins import Login, login_for, login_path, normal_url, store_login, stored_login
from terret.v1.identity_pb2 import GetIdentityRequest, Identity
from terret.v1.options_pb2 import Role

_MAX_TOKEN_BYTES = 8192


async def log_in(address: str, browser: bool, ca_file: str, allow_http: bool) -> None:
    """Nothing is stored until the server has accepted the token."""
    # People paste the address of whichever page they have open.
    parts = urlsplit(normal_url((address if "://" in address else f"https://{address}").partition("?")[0]))
    earlier, known = stored_login(), login_for(url := f"{parts.scheme}://{parts.netloc}")
    ca_file = ca_file or known.ca_file
    login = Login(url, "", ca_file and os.path.abspath(os.path.expanduser(ca_file)), allow_http or known.allow_http)
    async with _client(login) as stranger:
        if await stranger.send("GET", "/healthz") != {"status": "serving"}:
            raise TerretError(Kind.INVALID, f"{url} does not answer as a Terret gateway does.")
        token = "" if browser else _given_token(url)
        login = replace(login, token=token) if token else await _confirmed_in_browser(stranger, login)
    async with _client(login) as client:
        identity = await _identity(client)
    store_login(login)
    print(f"Logged in to {url} as {_who(identity)}. Commands now go there, until `terret logout`.")
    _say_when_it_ends(identity)
    if earlier and earlier.token != login.token:
        await _revoke(earlier)
    _say_if_overridden()


def _given_token(url: str) -> str:
    if not (sys.stdin and sys.stdin.isatty()):
        piped = sys.stdin.buffer.read(_MAX_TOKEN_BYTES).decode("utf-8-sig", errors="replace") if sys.stdin else ""
        if not piped.strip():
            raise TerretError(Kind.INVALID, "Pipe a token in, or add --browser to confirm in a browser.")
        return piped.strip()
    try:
        return getpass.getpass(f"Paste your token for {url} (hidden), or press Enter to use the browser: ").strip()
    except EOFError:
        raise KeyboardInterrupt from None


async def _confirmed_in_browser(stranger: Client, login: Login) -> Login:
    begun = await stranger.send("POST", "/v1/auth/device", {"name": socket.gethostname()})
    link = begun["verification_uri_complete"]
    remark(f"Open {one_line(link)}\nand confirm that it shows the code {one_line(begun['user_code'])}. Waiting…")
    if link.startswith(("https://", "http://")):
        start_browser(link)
    try:
        async with asyncio.timeout(begun["expires_in"]):
            while True:
                await asyncio.sleep(begun["interval"])
                if answer := await _poll(stranger, begun["device_code"]):
                    return replace(login, token=answer["token"], token_id=answer["token_id"])
    except TimeoutError:
        raise TerretError(Kind.UNAUTHENTICATED, "The code was not confirmed in time. Try again.") from None


async def _poll(stranger: Client, device_code: str) -> dict[str, str] | None:
    try:
        answer: dict[str, str] = await stranger.send("POST", "/v1/auth/device/token", {"device_code": device_code})
    except TerretError as error:
        if not (error.kind.retryable or error.retry_after):
            raise
        await asyncio.sleep(error.retry_after)
        return None
    return None if answer["status"] == "pending" else answer


async def _identity(client: Client) -> Identity:
    try:
        return await client.call(GetIdentityRequest())
    except TerretError as error:
        raise TerretError(error.kind, f"Not logged in to {client.url}. {error.message}") from None


async def log_out() -> None:
    try:
        login = stored_login()
    except TerretError:
        login_path().unlink()
        print(f"Removed {login_path()}, which was damaged.")
        return
    if login:
        login_path().unlink(missing_ok=True)
        print(f"Logged out of {login.url}.")
        await _revoke(login)
        if not login.token_id:
            remark("The token that you gave still works, since you may use it elsewhere. See `terret tokens`.")
    else:
        print("You are not logged in.")
    _say_if_overridden()


async def _revoke(login: Login) -> None:
    if not login.token_id:
        return
    try:
        async with _client(login) as client:
            await client.send("DELETE", f"/v1/tokens/{login.token_id}", {"keep_made": True})
    except TerretError as error:
        # One that has already ended needs no revoking.
        if error.kind is not Kind.UNAUTHENTICATED:
            remark(f"Its token {login.token_id} was not revoked, so do that in the dashboard. {error.message}")


async def who_am_i(as_json: bool) -> None:
    async with connect() as client:
        identity = await client.call(GetIdentityRequest())
    if as_json:
        print_json({"url": client.url, **codec.encode(identity)})
    else:
        print(f"{_who(identity)} on {client.url}{', the local stack' * client.local}")
        _say_when_it_ends(identity)


def _say_when_it_ends(identity: Identity) -> None:
    if identity.HasField("token_expires_at"):
        remark(f"Your token expires on {local_time(identity.token_expires_at)}.")


def _client(login: Login) -> Client:
    return Client(login.url, login.token, ca_file=login.ca_file, allow_http=login.allow_http)


def _who(identity: Identity) -> str:
    return one_line(f"{identity.user} ({codec.enum_name(Role, identity.role)})")


def _say_if_overridden() -> None:
    if names := [name for name in ("TERRET_URL", "TERRET_TOKEN") if os.environ.get(name, "").strip()]:
        remark(f"This shell has {' and '.join(names)}, which commands use first.")
