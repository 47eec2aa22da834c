"""Stored rules."""

from collections.abc import Sequence

from asyncpg import Record

from terret.approval import audit
from terret.approval.rules import MAX_RULES, describe
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1.rules_pb2 import Rule

# The owner of the rules that hold for everyone.
TEAM = ""


async def add(connection: Connection, owner: str, rule: Rule, admin: str = "", *, local_only: bool = False) -> Rule:
    """Needs a transaction. `admin` is who adds a team rule. One made from a local-only call is `local_only`."""
    key = owner, rule.session_id or rule.workspace_id, rule.SerializeToString(deterministic=True)
    rule_id = new_id("rule")
    row = await connection.fetchrow(
        """
        INSERT INTO rules (owner, scope, rule, id, added_by) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (owner, scope, rule) DO UPDATE SET scope = excluded.scope
        RETURNING *
        """,
        *key,
        rule_id,
        admin,
    )
    assert row
    if row["id"] == rule_id:
        if (
            await connection.fetchval("SELECT count(*) FROM rules WHERE owner = $1 AND scope = $2", *key[:2])
            > MAX_RULES
        ):
            raise TerretError(Kind.TOO_LARGE, f"There are {MAX_RULES} rules here already. Remove some first.")
        await _audit(connection, owner, "rule_added", _rule(row), admin, local_only)
    return _rule(row)


async def remove(pool: Pool, owner: str, rule_id: str, admin: str = "") -> Rule:
    async with pool.acquire() as connection, connection.transaction():
        row = await connection.fetchrow(
            "DELETE FROM rules WHERE id = $1 AND owner = $2 RETURNING *", as_text(rule_id), owner
        )
        if row is None:
            query = "SELECT added_by FROM rules WHERE id = $1 AND owner = $2"
            if added_by := await connection.fetchval(query, as_text(rule_id), TEAM):
                raise TerretError(
                    Kind.FORBIDDEN,
                    f"That is a team rule, set by {added_by}. An admin removes it with `terret rules remove --team`.",
                )
            kind = "team rule" if owner == TEAM else "rule"
            raise TerretError(Kind.NOT_FOUND, f"There is no {kind} {rule_id[:60]}. See `terret rules list`.")
        await _audit(connection, owner, "rule_removed", _rule(row), admin)
    return _rule(row)


async def forget_session(connection: Connection, owner: str, session_id: str) -> None:
    for row in await connection.fetch(
        "DELETE FROM rules WHERE owner = $1 AND scope = $2 RETURNING *", owner, session_id
    ):
        await _audit(connection, owner, "rule_removed", _rule(row))


async def page(pool: Pool, owner: str, places: Sequence[str], before: str = "", limit: int | None = None) -> list[Rule]:
    """The rules that hold in these sessions and workspaces, or with none given, all the owner's and the team's."""
    rows = await pool.fetch(
        f"""
        SELECT * FROM rules WHERE owner = ANY($1) AND id < $2
          AND {"scope = ANY($3)" if places else "$3::text[] IS NOT NULL"}
        ORDER BY id DESC LIMIT $4
        """,
        *([owner, TEAM], as_text(before) or "~", ["", *map(as_text, places)], limit),
    )
    return [_rule(row) for row in rows]


async def _audit(
    connection: Connection, owner: str, action: str, rule: Rule, admin: str = "", local_only: bool = False
) -> None:
    place = "for the whole team" if rule.team else f"in {rule.session_id or rule.workspace_id or 'all work'}"
    detail = f"{rule.text}, {place}"
    await audit.record(
        connection,
        owner,
        action,
        actor=admin or owner,
        subject_id=rule.rule_id,
        session_id=rule.session_id,
        detail=detail,
        local_only=local_only,
    )


def _rule(row: Record) -> Rule:
    rule = Rule.FromString(row["rule"])
    rule.MergeFrom(Rule(rule_id=row["id"], text=describe(rule), created_at=row["created_at"]))
    rule.team, rule.added_by = row["owner"] == TEAM, row["added_by"]
    return rule
