"""From what the provider says of a person to a user with a role. They are known by issuer and subject alone.

A new user is named after `preferred_username` or their email address, with a number if that is taken. An address is
kept only if the provider says that it is verified. An admin cannot change a role that groups set, nor make a token for
such a user without first unlinking them.
"""

import re
import unicodedata
from collections.abc import Mapping
from itertools import count
from typing import Any

from asyncpg import Record

from terret.foundation.db import Connection, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings.team import Oidc
from terret.gateway import users
from terret.gateway.accounts import Ended
from terret.gateway.audit.log import record
from terret.gateway.sign_in import give_code

Claims = Mapping[str, Any]

_MAX_SUBJECT = 255
_FIND = "SELECT * FROM users WHERE issuer = $1 AND subject = $2"


def groups_in(claims: Claims, claim: str) -> list[str] | None:
    """A claim's name may hold dots, as a URL does. Failing that, they lead into nested claims."""
    found: Any = claims
    for part in [claim] if claim in claims else claim.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    if isinstance(found, str):
        return [found]
    return [str(group) for group in found] if isinstance(found, list | dict) else None


def role_of(settings: Oidc, claims: Claims) -> str | None:
    groups = set(groups_in(claims, settings.groups_claim) or ())
    return next((role for role, named in settings.groups.items() if groups & {*named}), settings.default_role)


async def let_in(changes: users.Changes, settings: Oidc, claims: Claims, address: str) -> str:
    """Gives a sign-in code."""
    subject, role = str(claims["sub"]), role_of(settings, claims)
    if len(subject) > _MAX_SUBJECT or subject != as_text(subject):
        raise TerretError(
            Kind.UNAUTHENTICATED, f"The provider's subject is not text of up to {_MAX_SUBJECT} characters."
        )
    async with changes.pool.acquire() as connection, connection.transaction():
        await users.take_turn(connection)
        user = await connection.fetchrow(_FIND, settings.issuer, subject)
        if not user and role:
            user = await _add(connection, settings, claims, role, address)
    if not user:
        raise TerretError(Kind.FORBIDDEN, _no_role(settings, claims))
    name: str = user["id"]
    async with changes.to(name) as connection:
        user = await connection.fetchrow(_FIND, settings.issuer, subject)
        if not user or user["id"] != name or user["disabled_at"]:
            raise Ended(name, f"The user {name} is disabled. Ask an admin.")
        if not any(settings.groups.values()):
            # With no group to follow, admins set the roles.
            role = user["role"]
        if role != user["role"] and (role or user["vouched_at"]):
            detail = f"role from {user['role']} to {role or 'none'}, by their groups"
            await record(connection, "user.changed", actor="", owner=name, target=name, detail=detail, address=address)
        if role:
            await connection.execute(
                "UPDATE users SET role = $2, display_name = $3, email = $4, vouched_at = now() WHERE id = $1",
                *(name, role, _text(claims, "name") or user["display_name"], _email(claims) or user["email"]),
            )
            await record(connection, "sign_in.oidc", actor=name, owner=name, detail=f"as {role}", address=address)
            return await give_code(connection, name, None)
        await connection.execute("UPDATE users SET vouched_at = NULL WHERE id = $1", name)
        await users.sign_out_everywhere(connection, name)
    raise Ended(name, _no_role(settings, claims))


async def _add(connection: Connection, settings: Oidc, claims: Claims, role: str, address: str) -> Record:
    """A name that is taken is never taken over: it gets a number."""
    wanted = (_text(claims, "preferred_username") or _text(claims, "email")).partition("@")[0] or _text(claims, "name")
    plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode().lower()
    stem = re.sub("[^a-z0-9_]+", "-", plain)[: users.MAX_NAME - 8].strip("-_") or "user"
    rows = await connection.fetch("SELECT id FROM users WHERE starts_with(id, $1)", stem)
    taken = users.RESERVED | {row["id"] for row in rows}
    name = next(name for name in (f"{stem}-{n}" if n > 1 else stem for n in count(1)) if name not in taken)
    user = await connection.fetchrow(
        """
        INSERT INTO users (id, role, issuer, subject, vouched_at, works_since)
        VALUES ($1, $2, $3, $4, now(), CASE WHEN $2 <> 'viewer' THEN now() END) RETURNING *
        """,
        *(name, role, settings.issuer, str(claims["sub"])),
    )
    assert user
    detail = f"as {role}, for {claims['sub']} at {settings.issuer}"
    await record(connection, "user.added", actor="", owner=name, target=name, detail=detail, address=address)
    return user


def _text(claims: Claims, name: str) -> str:
    text = claims.get(name)
    label = users.as_label(text).strip() if isinstance(text, str) else ""
    return label if len(label) <= users.MAX_LABEL else f"{label[: users.MAX_LABEL - 1]}…"


def _email(claims: Claims) -> str:
    """An admin might take an unverified one for proof of who this is."""
    return _text(claims, "email") if claims.get("email_verified") in (True, "true") else ""


def _no_role(settings: Oidc, claims: Claims) -> str:
    if groups_in(claims, settings.groups_claim) is None:
        why = f"The provider sent no `{settings.groups_claim}` claim for you, so you have no role here."
    else:
        why = "None of your groups has a role here."
    return f"{why} Ask an admin, and say that your subject is `{_text(claims, 'sub')}`."
