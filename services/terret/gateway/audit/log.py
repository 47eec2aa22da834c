"""Writes the log. Postgres refuses to change or remove an entry, so none may hold a secret or a session's content."""

from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.ids import new_id, time_of

MAX_DETAIL = 4000
_MAX_NAME = 200
# For each user, and for all strangers together.
REFUSALS_AN_HOUR = 60
REFUSALS_AN_HOUR_FROM_AN_ADDRESS = 20


async def record(
    connection: Connection | Pool,
    action: str,
    *,
    actor: str,
    owner: str = "",
    target: str = "",
    detail: str = "",
    address: str = "",
    outcome: str = "ok",
) -> None:
    """Call it in the transaction that makes the change. `action` is a kind and a verb, such as "token.revoked".

    `owner` is the user whom it concerns, who may read the entry, as its actor and every admin may.
    """
    await connection.execute(
        """
        INSERT INTO audit (id, created_at, action, outcome, actor, owner, target, detail, address)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
        """,
        *(entry := new_id("aud"), time_of(entry), action, outcome, actor, owner),
        *(fitted(target), fitted(detail, MAX_DETAIL), fitted(address)),
    )


async def record_refusal(
    pool: Pool, action: str, *, actor: str = "", owner: str = "", target: str = "", detail: str = "", address: str = ""
) -> None:
    """For what anyone can cause at will, such as a failed sign-in. Past an hour's limit, refusals are only counted."""
    async with pool.acquire() as connection, connection.transaction():
        hour = await connection.fetchrow(
            """
            INSERT INTO audit_refusals AS r VALUES (date_trunc('hour', now(), 'UTC'), $1)
            ON CONFLICT (hour, actor) DO UPDATE SET unlisted = r.unlisted RETURNING hour, addresses
            """,
            actor,
        )
        assert hour
        listed, address = hour["addresses"], fitted(address)
        if len(listed) < REFUSALS_AN_HOUR and listed.count(address) < REFUSALS_AN_HOUR_FROM_AN_ADDRESS:
            listed, unlisted = [*listed, address], 0
            await record(
                connection,
                action,
                actor=actor,
                owner=owner,
                target=target,
                detail=fitted(detail),
                address=address,
                outcome="refused",
            )
        else:
            unlisted = 1
        await connection.execute(
            "UPDATE audit_refusals SET addresses = $3, unlisted = unlisted + $4 WHERE hour = $1 AND actor = $2",
            *(hour["hour"], actor, listed, unlisted),
        )


def fitted(text: str, limit: int = _MAX_NAME) -> str:
    kept = as_text(text[:limit]).encode(errors="replace").decode()
    return kept if len(text) <= limit else f"{kept}… (cut, of {len(text):,} characters)"
