"""The RPCs about users."""

import re
from dataclasses import dataclass
from typing import cast

from terret.foundation import live_settings
from terret.foundation.codec import enum_name
from terret.foundation.db import Connection, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Handlers
from terret.foundation.wiring import FIRST_USER
from terret.gateway import tokens, users
from terret.gateway.accounts import Visitor
from terret.gateway.audit.log import record
from terret.v1 import users_pb2 as pb
from terret.v1.options_pb2 import ROLE_ADMIN, ROLE_MEMBER, Role
from terret.v1.tokens_pb2 import NewToken


@dataclass(frozen=True)
class UserHandlers:
    changes: users.Changes

    def table(self) -> Handlers:
        table = {
            pb.ListTeammatesRequest: self.list_teammates,
            pb.ListUsersRequest: self.list_users,
            pb.GetUserRequest: self.get,
            pb.AddUserRequest: self.add,
            pb.UpdateUserRequest: self.update,
            pb.DisableUserRequest: self.disable,
            pb.EnableUserRequest: self.enable,
            pb.IssueTokenRequest: self.issue_token,
        }
        return cast("Handlers", table)

    async def list_teammates(self, request: pb.ListTeammatesRequest, _caller: Visitor) -> pb.ListTeammatesResponse:
        size = page_size(request.limit)
        found = await users.teammates(self.changes.pool, request, size + 1)
        counts = await self.changes.pool.fetch("SELECT role, count(*) FROM users WHERE disabled_at IS NULL GROUP BY 1")
        return pb.ListTeammatesResponse(
            teammates=found[:size],
            next_cursor=cursor_after(found, size, lambda last: last.user),
            counts={row["role"]: row["count"] for row in counts},
        )

    async def list_users(self, request: pb.ListUsersRequest, _caller: Visitor) -> pb.ListUsersResponse:
        size = page_size(request.limit)
        found = await users.page(self.changes.pool, request, size + 1)
        return pb.ListUsersResponse(users=found[:size], next_cursor=cursor_after(found, size, lambda last: last.user))

    async def get(self, request: pb.GetUserRequest, _caller: Visitor) -> pb.User:
        return await users.get(self.changes.pool, request.user)

    async def add(self, request: pb.AddUserRequest, caller: Visitor) -> pb.AddUserResponse:
        name, role = users.checked_name(request.user), users.checked_role(request.role or ROLE_MEMBER)
        details = users.checked_label("A display name", request.display_name), _checked_email(request.email)
        async with self.changes.to(name) as connection:
            if not await connection.fetchval(
                """
                INSERT INTO users (id, role, display_name, email, works_since)
                VALUES ($1, $2, $3, $4, CASE WHEN $2 <> 'viewer' THEN now() END) ON CONFLICT DO NOTHING RETURNING true
                """,
                *(name, role, *details),
            ):
                raise TerretError(
                    Kind.CONFLICT,
                    f"There is a user {name} already. `terret users token {name}` gives them a new token.",
                )
            await _record(connection, "user.added", caller, name, f"as {role}")
            made = await tokens.issue(connection, caller, name, _handed_over(request, caller))
            added = pb.AddUserResponse(user=await users.get(connection, name), token=made.token)
        if made.details.HasField("expires_at"):
            added.token_expires_at.CopyFrom(made.details.expires_at)
        return added

    async def update(self, request: pb.UpdateUserRequest, caller: Visitor) -> pb.User:
        async with self.changes.to(request.user) as connection:
            user = await users.get(connection, request.user)
            was = {"role": enum_name(Role, user.role), "display_name": user.display_name, "email": user.email}
            new = dict(was)
            if request.role:
                new["role"] = users.checked_role(request.role)
            if request.HasField("display_name"):
                new["display_name"] = users.checked_label("A display name", request.display_name)
            if request.HasField("email"):
                new["email"] = _checked_email(request.email)
            if new["role"] != was["role"] and user.role_follows_groups:
                raise TerretError(Kind.CONFLICT, f"The role of {user.user} follows their groups at the OIDC provider.")
            query = "UPDATE users SET role = $2, display_name = $3, email = $4 WHERE id = $1"
            await connection.execute(query, user.user, *new.values())
            news = [f"{key} from {was[key] or 'none'} to {new[key] or 'none'}" for key in new if new[key] != was[key]]
            if request.HasField("oidc_subject"):
                news += await _link(connection, user.user, request.oidc_subject)
            if news:
                if user.role == ROLE_ADMIN:
                    await users.keep_an_admin(connection)
                await _record(connection, "user.changed", caller, user.user, ", ".join(news))
        return await users.get(self.changes.pool, user.user)

    async def disable(self, request: pb.DisableUserRequest, caller: Visitor) -> pb.User:
        async with self.changes.to(request.user) as connection:
            user = await users.get(connection, request.user)
            if user.status != pb.USER_STATUS_DISABLED:
                await connection.execute("UPDATE users SET disabled_at = now() WHERE id = $1", user.user)
                await users.sign_out_everywhere(connection, user.user)
                if user.role == ROLE_ADMIN:
                    await users.keep_an_admin(connection)
                await _record(connection, "user.disabled", caller, user.user)
        return await users.get(self.changes.pool, user.user)

    async def enable(self, request: pb.EnableUserRequest, caller: Visitor) -> pb.User:
        async with self.changes.to(request.user) as connection:
            user = await users.get(connection, request.user)
            if user.status == pb.USER_STATUS_DISABLED:
                await connection.execute("UPDATE users SET disabled_at = NULL WHERE id = $1", user.user)
                await _record(connection, "user.enabled", caller, user.user)
        return await users.get(self.changes.pool, user.user)

    async def issue_token(self, request: pb.IssueTokenRequest, caller: Visitor) -> NewToken:
        async with self.changes.to(request.user) as connection:
            user = await users.get(connection, request.user)
            if user.oidc_subject:
                raise TerretError(Kind.CONFLICT, f"{user.user} signs in through OIDC, and makes their own tokens.")
            return await tokens.issue(connection, caller, user.user, _handed_over(request, caller))


def _handed_over(request: pb.AddUserRequest | pb.IssueTokenRequest, caller: Visitor) -> tokens.Terms:
    days = request.days if request.HasField("days") else None
    return tokens.Terms(f"From {caller.owner}", tokens.expiry(caller, days, request.forever))


def _checked_email(text: str) -> str:
    email = users.checked_label("An email address", text)
    if email and not re.fullmatch(r"[^@\s]+@[^@\s]+", email):
        raise TerretError(Kind.INVALID, "An email address has one @, and no spaces.")
    return email


async def _link(connection: Connection, name: str, given: str) -> list[str]:
    """Gives what changed, for the audit log."""
    subject = users.checked_label("An OIDC subject", given) or None
    issuer = subject and live_settings.current().oidc.issuer
    if subject and not issuer:
        raise TerretError(Kind.CONFLICT, "No OIDC provider is set. Set oidc.issuer first.")
    if subject and name == FIRST_USER:
        raise TerretError(
            Kind.CONFLICT, f"{FIRST_USER} is the way in when the provider fails, and cannot be tied to it."
        )
    query = "SELECT id FROM users WHERE issuer = $2 AND subject = $3 AND id <> $1"
    if other := await connection.fetchval(query, name, issuer, subject):
        raise TerretError(Kind.CONFLICT, f"That subject signs in as {other}. Unlink {other} first.")
    if not await connection.fetchval(
        """
        UPDATE users SET issuer = $2, subject = $3, vouched_at = CASE WHEN $3::text IS NOT NULL THEN now() END
        WHERE id = $1 AND (issuer, subject) IS DISTINCT FROM ($2, $3) RETURNING true
        """,
        *(name, issuer, subject),
    ):
        return []
    await connection.execute("DELETE FROM browsers WHERE owner = $1 AND token_id IS NULL", name)
    return [f"linked to {subject} at {issuer}" if subject else "unlinked from OIDC"]


async def _record(connection: Connection, action: str, caller: Visitor, name: str, detail: str = "") -> None:
    await record(connection, action, actor=caller.owner, owner=name, target=name, detail=detail, address=caller.address)
