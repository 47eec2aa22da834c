"""Who may read whose things. Each service keeps the shares of what it owns, in a table of this shape:

    shares (subject_id, grantee, owner, id, created_at), with the key (subject_id, grantee)

A grantee is a user's name, or EVERYONE for the team. A share goes when its subject does.

To make something else shareable, give it a `SharedKind`, an id field in the three requests and two internal RPCs in
sharing.proto. Its service needs the table, a `ShareStore`, and `granted_to` in its reads. Then add an entry to
gateway/sharing.py, call the command's `sharing.add_commands`, and in the dashboard add one to panels/shared/kinds.ts
and a `<ShareButton>`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from asyncpg import ForeignKeyViolationError

from terret.foundation.bus import Bus
from terret.foundation.codec import enum_name
from terret.foundation.db import Connection, Pool, as_text, page_size, take_lock
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.rpc import Caller
from terret.foundation.subjects import EVERYONE
from terret.v1 import sharing_pb2 as pb

MAX_READERS = 200


def granted_to(user: str) -> str:
    """The condition for the rows of `shares` through which a user reads others' things. `user` is SQL, such as $1."""
    return f"shares.grantee IN ({user}, '{EVERYONE}') AND shares.owner <> {user}"


def read_only(owner: str, kind: str, advice: str = "") -> TerretError:
    text = f"This {kind} is read-only for you: {owner} shared it, and only they can do that. {advice}"
    return TerretError(Kind.FORBIDDEN, text.strip())


@dataclass(frozen=True)
class Shareable:
    """One kind of thing."""

    # Selects id, owner, title, local_only and parent_id, whose shares hold for it too, of all that can be shared.
    query: str
    # What any other request says of an id that does not exist.
    missing: Callable[[str], TerretError]


@dataclass(frozen=True)
class ShareStore:
    pool: Pool
    bus: Bus
    kinds: Mapping[pb.SharedKind, Shareable]

    async def keep(self, change: pb.ShareChange, caller: Caller) -> pb.Shares:
        subject_id, shareable = as_text(change.id), self.kinds[change.kind]
        async with self.pool.acquire() as connection, connection.transaction():
            # Changes to one thing take turns, so that the limit holds.
            await take_lock(connection, "shares", subject_id)
            thing = await connection.fetchrow(
                f"""
                SELECT * FROM ({shareable.query}) thing WHERE id = $2 AND (owner = $1 OR EXISTS (
                    SELECT FROM shares WHERE subject_id IN (thing.id, parent_id) AND {granted_to("$1")}
                ))
                """,
                *(caller.owner, subject_id),
            )
            if thing is None:
                raise shareable.missing(change.id)
            if thing["owner"] != caller.owner:
                raise read_only(thing["owner"], enum_name(pb.SharedKind, change.kind))
            before = await _grantees(connection, subject_id)
            after = set() if change.remove_all else (before | _named(change.add)) - _named(change.remove)
            if len(after - {EVERYONE}) > MAX_READERS:
                raise TerretError(Kind.TOO_LARGE, f"Name at most {MAX_READERS} users. For more, share with the team.")
            await connection.executemany(
                "DELETE FROM shares WHERE subject_id = $1 AND grantee = $2",
                [(subject_id, grantee) for grantee in before - after],
            )
            try:
                await connection.executemany(
                    "INSERT INTO shares (subject_id, grantee, owner, id) VALUES ($1, $2, $3, $4)",
                    [(subject_id, grantee, caller.owner, new_id("shr")) for grantee in after - before],
                )
            except ForeignKeyViolationError:
                # It was deleted just now.
                raise shareable.missing(change.id) from None
            inherited = await _grantees(connection, thing["parent_id"])
        if changed := before ^ after:
            await tell(self.bus, changed | {caller.owner})
        return pb.Shares(readers=_readers(after), inherited=_readers(inherited), local_only=thing["local_only"])

    async def page(self, query: pb.ListSharedRequest, caller: Caller) -> pb.ListSharedResponse:
        """One more than the page holds, so that the gateway knows whether another follows."""
        things = " UNION ALL ".join(
            f"SELECT {kind:d} AS kind, title, local_only FROM ({shareable.query}) thing WHERE id = subject_id"
            for kind, shareable in self.kinds.items()
        )
        rows = await self.pool.fetch(
            f"""
            SELECT * FROM (
                SELECT subject_id, owner, max(id) AS cursor, max(created_at) AS shared_at, array_agg(grantee) AS names
                FROM shares WHERE {"owner = $1" if query.by_me else granted_to("$1")} GROUP BY subject_id, owner
            ) given, LATERAL ({things}) found
            WHERE cursor < $2 AND $3 IN (0, kind) AND NOT EXISTS (
                SELECT FROM unnest($4::text[]) word WHERE strpos(lower(title || ' ' || owner), lower(word)) = 0
            ) ORDER BY cursor DESC LIMIT $5
            """,
            *(caller.owner, as_text(query.cursor) or "~", query.kind, as_text(query.search).split()),
            page_size(query.limit) + 1,
        )
        same = "kind", "title", "owner", "local_only", "shared_at", "cursor"
        return pb.ListSharedResponse(
            shared=[
                pb.Shared(id=row["subject_id"], readers=_readers({*row["names"]}), **{key: row[key] for key in same})
                for row in rows
            ]
        )


async def tell(bus: Bus, grantees: set[str]) -> None:
    """Their pages fetch again what they show, and their streams check that they may go on."""
    for grantee in {EVERYONE} if EVERYONE in grantees else grantees:
        await bus.tell_of_change(grantee)


async def _grantees(connection: Connection, subject_id: str) -> set[str]:
    return {row[0] for row in await connection.fetch("SELECT grantee FROM shares WHERE subject_id = $1", subject_id)}


def _named(readers: pb.Readers) -> set[str]:
    return {*readers.users, *([EVERYONE] if readers.team else [])}


def _readers(grantees: set[str]) -> pb.Readers:
    return pb.Readers(users=sorted(grantees - {EVERYONE}), team=EVERYONE in grantees)
