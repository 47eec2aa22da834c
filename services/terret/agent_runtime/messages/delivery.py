"""Gives a model its messages before a step. Each is marked in the transaction that puts it in the log.

A direct message, or a person's broadcast, ends a parent's wait for its children and gives one more step to an agent
that is about to finish. A task's next agent gets whole what was not acknowledged, and the last few others in brief.
"""

from collections.abc import Sequence
from functools import partial

from asyncpg import Record

from terret.agent_runtime.messages import shared, store, wording
from terret.agent_runtime.messages.roster import Speaker, speaker_of
from terret.agent_runtime.messages.state import SEND
from terret.agent_runtime.store import inbox
from terret.agent_runtime.store.inbox import Effect, Posted
from terret.agent_runtime.turn import Turn, result_limit
from terret.foundation.db import Connection, through_outages
from terret.v1 import message_parts_pb2 as pb
from terret.v1.events_pb2 import Event

_LABEL = "It was sent a message that is local-only."
_BRIEF_POSTS = 10
_BRIEF_KEYS = 30


async def deliver(turn: Turn) -> None:
    view, mail, me = turn.view, turn.view.mail, speaker_of(turn)
    # Read before the messages are, so that one which comes meanwhile is looked for again.
    read = pb.TeamMessagesRead(arrivals=mail.arrivals, reminded=view.run.last_word is not None)
    unread = await through_outages(lambda: store.unread(turn.pool, me.id, turn.lease.session_id))
    allowed, refused = await sift(turn, unread)
    room = result_limit(view.window)
    rows = _fitting(allowed, room)
    read.more, read.briefed = len(rows) < len(allowed), not mail.briefed
    posts = await through_outages(lambda: _new_posts(turn))
    read.post_ids.extend(row["id"] for row in posts)
    parts = [wording.bulletin(posts)]
    parts += await through_outages(lambda: _briefing(turn, speaker_of(turn), unread)) if read.briefed else []
    parts += [wording.message(row, room) for row in rows]
    questions = [row for row in rows if row["open"]]
    if read.reminded and mail.may_owe:
        questions += await through_outages(lambda: store.owed(turn.pool, me.id, turn.lease.session_id))
    if any(tool.name == SEND for tool in view.epoch.tools):
        parts.append(wording.to_answer(questions))
    if any(parts):
        later = f"{len(allowed) - len(rows)} more follow at your next step." * read.more
        read.text = wording.framed(*parts, later, wording.GO_ON * (read.reminded and bool(turn.role.label)))
    read.messages.extend(as_read(rows, me))

    async def effect(connection: Connection) -> list[Posted | None]:
        dropped = await store.close(connection, refused, store.WITHHELD, drop=True) if refused else []
        return [*dropped, *await mark_read(turn, rows, connection)]

    await turn.writer.append(Event(team_messages_read=read), effect=effect if rows or refused else None)


async def sift(turn: Turn, rows: Sequence[Record]) -> tuple[list[Record], list[str]]:
    """Those that the run may have, and the ids of the rest. A sender may have become local-only since it wrote."""
    if any(row["local_only"] and row["labels_reader"] for row in rows):
        await turn.writer.screen(reason=_LABEL)
    refused = [row["id"] for row in rows if row["local_only"] and not turn.lease.local_only]
    return [row for row in rows if row["id"] not in refused], refused


def _fitting(rows: list[Record], room: int) -> list[Record]:
    """Always the first."""
    for place, row in enumerate(rows):
        room -= len(row["text"].encode()) + 150
        if room < 0 and place:
            return rows[:place]
    return rows


async def _new_posts(turn: Turn) -> list[Record]:
    mail, me = turn.view.mail, speaker_of(turn)
    if not mail.briefed:
        return await shared.posts(turn.pool, me, _BRIEF_POSTS, persons_first=True)
    newest = await shared.posts(turn.pool, me, _BRIEF_POSTS)
    return [row for row in newest if row["id"] not in mail.posts and row["author_id"] != me.id]


async def _briefing(turn: Turn, me: Speaker, unread: Sequence[Record]) -> list[str]:
    earlier = await turn.pool.fetch(
        """
        SELECT *, count(*) OVER () AS total FROM team_messages
        WHERE recipient_id = $1 AND read_in NOT IN ('', $2) AND id <> ALL ($3) AND (NOT local_only OR $4)
        ORDER BY id DESC LIMIT $5
        """,
        *(me.id, me.session_id, [row["id"] for row in unread], me.local_only, _BRIEF_POSTS),
    )
    entries = await shared.entries(turn.pool, me, _BRIEF_KEYS)
    return [wording.keys(entries), wording.earlier(earlier)]


def as_read(rows: Sequence[Record], reader: Speaker) -> list[pb.TeamMessage]:
    messages = list(map(store.as_message, rows))
    for message in messages:
        message.status, message.recipient = pb.TEAM_MESSAGE_STATUS_DELIVERED, reader.name
    return messages


async def mark_read(turn: Turn, rows: Sequence[Record], connection: Connection) -> list[Posted | None]:
    """Also shows them to whoever follows the run at the top, but for those that it sent or may not have."""
    me = speaker_of(turn)
    await store.mark_delivered(connection, [row["id"] for row in rows], turn.lease.session_id, me.name)
    if not me.ancestors:
        return []
    top = me.ancestors[-1]
    private = me.local_only and not await connection.fetchval("SELECT local_only FROM runs WHERE id = $1", top)
    if private or not (passed := as_read([row for row in rows if row["run_id"] != top], me)):
        return []
    event = Event(team_messages_passed=pb.TeamMessagesPassed(messages=passed))
    return [await inbox.post(connection, me.owner, top, event)]


def acknowledging(turn: Turn) -> Effect | None:
    """For the transaction that stores the model's reply."""
    ids = list(turn.view.mail.unacknowledged)
    return partial(store.acknowledge, ids, turn.lease.session_id) if ids else None


async def release_askers(turn: Turn) -> None:
    """For a run that is about to wait for its children, who must not then be waiting for it."""
    view, calls = turn.view, turn.view.open_calls
    if not (view.mail.asked and view.run.children.working) or view.run.paused:
        return
    if calls and not (calls[0].parked and calls[0].called.name == "delegate"):
        return
    if owed := await through_outages(lambda: store.owed(turn.pool, speaker_of(turn).id, turn.lease.session_id)):
        ids, looked = [row["id"] for row in owed], Event(team_messages_read=pb.TeamMessagesRead(reminded=True))
        await turn.writer.append(looked, effect=lambda connection: store.close(connection, ids, store.WENT_BACK))
