"""Each user's tokens for git hosts. They are stored encrypted, and read only to be sent to their host."""

import base64
import re
from dataclasses import dataclass, field

import orjson

from terret.agent_runtime.managed.names import Host, host_named
from terret.foundation import cipher, wiring
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import managed_workspaces_pb2 as pb

MAX_HOSTS = 100
_ANY_USER = "x-access-token"
_SHOWN = "host, username, stored_at"


@dataclass(frozen=True)
class Login:
    username: str
    token: str = field(repr=False)

    @property
    def basic(self) -> str:
        return base64.b64encode(f"{self.username}:{self.token}".encode()).decode()

    def blanked(self, text: str) -> str:
        """A host may repeat what it was sent."""
        return text.replace(self.basic, "[token]").replace(self.token, "[token]")


def _purpose(owner: str, host: Host, username: str) -> bytes:
    return orjson.dumps([owner, str(host), username])


async def login_for(pool: Pool, owner: str, host: Host) -> Login | None:
    row = await pool.fetchrow("SELECT * FROM git_credentials WHERE owner = $1 AND host = $2", owner, str(host))
    if row is None:
        return None
    secret = wiring.require(wiring.CREDENTIAL_SECRET)
    if not (token := cipher.unseal(secret, row["sealed"], _purpose(owner, host, row["username"]))):
        raise TerretError(
            Kind.CONFLICT,
            f"Your token for {host} cannot be decrypted, since the server's secret has changed. "
            f"Store it again with `terret credentials add {host}`.",
        )
    return Login(row["username"], token.decode())


@dataclass(frozen=True)
class CredentialHandlers:
    pool: Pool

    def table(self) -> Handlers:
        return {
            pb.SetGitCredentialRequest: self.store,
            pb.ListGitCredentialsRequest: self.list_hosts,
            pb.RemoveGitCredentialRequest: self.remove,
        }

    async def store(self, request: pb.SetGitCredentialRequest, caller: Caller) -> pb.GitCredential:
        host, username, token = host_named(request.host), request.username.strip() or _ANY_USER, request.token.strip()
        if not re.fullmatch(r"[^\0-\x1f\x7f]{1,4000}", token):
            raise TerretError(Kind.INVALID, "A token is one line of 1 to 4,000 characters.")
        if not re.fullmatch(r"[^\0-\x1f\x7f:]{1,200}", username):
            raise TerretError(Kind.INVALID, "A user name is one line of at most 200 characters, with no colon.")
        secret = wiring.require(wiring.CREDENTIAL_SECRET)
        row = await self.pool.fetchrow(
            f"""
            INSERT INTO git_credentials SELECT $1, $2, $3, $4
            WHERE (SELECT count(*) FROM git_credentials WHERE owner = $1 AND host <> $2) < {MAX_HOSTS}
            ON CONFLICT (owner, host) DO UPDATE SET username = $3, sealed = $4, stored_at = now() RETURNING {_SHOWN}
            """,
            *(caller.owner, str(host), username),
            cipher.seal(secret, token.encode(), _purpose(caller.owner, host, username)),
        )
        if row is None:
            raise TerretError(Kind.TOO_LARGE, f"You have tokens for {MAX_HOSTS} hosts, the most. Remove one first.")
        return pb.GitCredential(**row)

    async def list_hosts(self, request: pb.ListGitCredentialsRequest, caller: Caller) -> pb.GitCredentials:
        size = page_size(request.limit)
        query = f"SELECT {_SHOWN} FROM git_credentials WHERE owner = $1 AND host > $2 ORDER BY host LIMIT $3"
        rows = await self.pool.fetch(query, caller.owner, as_text(request.cursor), size + 1)
        return pb.GitCredentials(
            credentials=[pb.GitCredential(**row) for row in rows[:size]],
            next_cursor=cursor_after(rows, size, lambda last: last["host"]),
        )

    async def remove(self, request: pb.RemoveGitCredentialRequest, caller: Caller) -> pb.RemoveGitCredentialResponse:
        query, host = "DELETE FROM git_credentials WHERE owner = $1 AND host = $2 RETURNING 1", host_named(request.host)
        if not await self.pool.fetchval(query, caller.owner, str(host)):
            raise TerretError(Kind.NOT_FOUND, f"You have no token for {host}. See `terret credentials list`.")
        return pb.RemoveGitCredentialResponse()
