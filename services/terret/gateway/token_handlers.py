"""The RPCs about tokens."""

from dataclasses import dataclass
from typing import cast

from terret.foundation import wiring
from terret.foundation.db import page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Handlers
from terret.gateway import tokens, users
from terret.gateway.accounts import Visitor
from terret.v1 import tokens_pb2 as pb
from terret.v1.options_pb2 import ROLE_ADMIN


@dataclass(frozen=True)
class TokenHandlers:
    changes: users.Changes

    def table(self) -> Handlers:
        table = {
            pb.CreateTokenRequest: self.create,
            pb.ListTokensRequest: self.list_tokens,
            pb.RevokeTokenRequest: self.revoke,
        }
        return cast("Handlers", table)

    async def create(self, request: pb.CreateTokenRequest, caller: Visitor) -> pb.NewToken:
        """The door has kept out every token that is narrowed in anything but its role."""
        if not (name := users.checked_label("A token's name", request.name)):
            raise TerretError(Kind.INVALID, "Give the token a `name` that says what it is for.")
        role = users.checked_role(request.role) if request.role else caller.highest_role
        if request.role > caller.role:
            raise TerretError(
                Kind.FORBIDDEN, f"A token cannot be stronger than its maker, and you do not act as {role}."
            )
        if request.read_only and request.openai_only:
            raise TerretError(
                Kind.INVALID, "A read-only token calls no model, so it is of no use on the OpenAI routes."
            )
        expires_at = tokens.expiry(caller, request.days if request.HasField("days") else None, request.forever)
        terms = tokens.Terms(name, expires_at, role, request.read_only, request.agent, request.openai_only)
        async with self.changes.pool.acquire() as connection, connection.transaction():
            made = await tokens.issue(connection, caller, caller.owner, terms)
        await self.changes.bus.tell_of_change(caller.owner)
        return made

    async def list_tokens(self, request: pb.ListTokensRequest, caller: Visitor) -> pb.ListTokensResponse:
        size, owner = page_size(request.limit), request.user or caller.owner
        if owner != caller.owner:
            if caller.role < ROLE_ADMIN:
                raise TerretError(Kind.FORBIDDEN, "Only an admin can list another user's tokens.")
            await users.get(self.changes.pool, owner)
        found = await tokens.page(self.changes.pool, owner, request, size + 1)
        return pb.ListTokensResponse(
            tokens=found[:size], next_cursor=cursor_after(found, size, lambda last: last.token_id)
        )

    async def revoke(self, request: pb.RevokeTokenRequest, caller: Visitor) -> pb.Token:
        itself = request.token_id == caller.token_id
        if not itself and (caller.read_only or caller.agent or caller.openai_only):
            raise TerretError(Kind.FORBIDDEN, "This token can revoke only itself.")
        async with self.changes.pool.acquire() as connection, connection.transaction():
            await users.take_turn(connection)
            token = await tokens.get(connection, request.token_id)
            if not token or (token.user != caller.owner and caller.role < ROLE_ADMIN):
                # What was given is not repeated, since it may be a secret.
                raise TerretError(Kind.NOT_FOUND, "There is no token with that id. `terret tokens list` shows them.")
            if not token.made_by and token.status == pb.TOKEN_STATUS_ACTIVE:
                raise TerretError(
                    Kind.CONFLICT, f"This token ends when the server is started with another {wiring.OWNER_TOKEN}."
                )
            if not (ended := await tokens.revoke(connection, token.token_id, caller, request.keep_made)):
                return token
            if token.role in (0, ROLE_ADMIN) and (await users.get(connection, token.user)).role == ROLE_ADMIN:
                await users.keep_an_admin(connection)
        await users.recheck_streams(self.changes.bus, token.user)
        await self.changes.bus.tell_of_change(token.user)
        token.status = pb.TOKEN_STATUS_REVOKED
        token.also_revoked.extend(each for each in ended if each != token.token_id)
        return token
