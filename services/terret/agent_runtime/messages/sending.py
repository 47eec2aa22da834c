"""Stores a message for each of its recipients, within the limits, and tells their runs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from asyncpg import DeadlockDetectedError, Record

from terret.agent_runtime.messages import store
from terret.agent_runtime.messages.roster import EVERYONE, PERSON, Member, Roster, Speaker
from terret.agent_runtime.store import inbox
from terret.agent_runtime.store.inbox import Posted
from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1.events_pb2 import Event
from terret.v1.message_parts_pb2 import TeamMailArrived

MAX_CHARACTERS = 8000
# For one agent. Answers count towards none of them, since each question has only one.
MAX_A_MINUTE = 30
MAX_TO_ONE = 20
MAX_BROADCASTS = 10
MAX_WAITING = 100

_SENT = """
SELECT count(DISTINCT created_at) FILTER (WHERE created_at > now() - interval '1 minute') AS lately,
       count(DISTINCT created_at) FILTER (WHERE kind = 'broadcast') AS broadcasts,
       count(*) FILTER (WHERE recipient_id = $3 AND kind <> 'broadcast') AS to_one
FROM team_messages WHERE sender_id = $1 AND owner = $2 AND kind <> 'answer' AND (sender_id <> '' OR sender = $4)
"""
_INSERT = """
INSERT INTO team_messages (
    id, owner, session_id, run_id, call_id, sender, sender_id, kind, text, reply_to, deadline,
    local_only, workspace_id, team_id, recipient, recipient_id, task_id, labels_reader, status
) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, now() + $11, $12, $13, $14, $15, $16, $17, $18, $19) RETURNING *
"""


@dataclass(frozen=True)
class Draft:
    text: str
    to: str = ""
    reply_to: str = ""
    # For a question.
    wait: timedelta | None = None


class _Unanswerable(TerretError):
    """The question's sender is told, though the answer is refused."""

    def __init__(self, message: str, question_id: str) -> None:
        super().__init__(Kind.FORBIDDEN, message)
        self.question_id = question_id


def checked(text: str, most: int, what: str) -> str:
    if not text.strip():
        raise TerretError(Kind.INVALID, f"{what} needs some text.")
    if len(text) > most:
        raise TerretError(
            Kind.TOO_LARGE,
            f"{what} has at most {most:,} characters, and this has {len(text):,}. Put the rest in a file.",
        )
    return as_text(text)


async def send(pool: Pool, bus: Bus, speaker: Speaker, draft: Draft) -> list[Record]:
    """A call that is made again gets the messages that it sent the first time.

    This is not done with the sender's own events, since two runs that wrote to each other would then deadlock.
    """
    posted: Sequence[Posted | None] = ()
    try:
        while True:
            with suppress(DeadlockDetectedError):
                async with pool.acquire() as connection, connection.transaction():
                    rows, posted = await _send(connection, speaker, draft)
                return rows
    except _Unanswerable as error:
        async with pool.acquire() as connection, connection.transaction():
            posted = await store.close(connection, [error.question_id], store.PRIVATE)
        raise
    finally:
        for each in filter(None, posted):
            await each.announce(bus)


async def _send(connection: Connection, speaker: Speaker, draft: Draft) -> tuple[list[Record], list[Posted | None]]:
    text = checked(draft.text, MAX_CHARACTERS, "A message")
    await take_lock(connection, "team messages", speaker.id or speaker.owner)
    if speaker.id:
        query = "SELECT * FROM team_messages WHERE session_id = $1 AND run_id = $2 AND call_id = $3 ORDER BY id"
        if earlier := await connection.fetch(query, speaker.session_id, speaker.run_id, speaker.call_id):
            return earlier, []
        speaker = await speaker.as_labelled(connection)
    roster = await Roster.read(connection, speaker)
    kind, members, replied = await _address(connection, roster, draft)
    if kind != "answer":
        await _check_limits(connection, speaker, kind, members[0].id if members else "")
    same = speaker.run_id, speaker.call_id, speaker.name, speaker.id, kind, text, replied["id"] if replied else ""
    rows, posted = [], []

    async def insert(session_id: str | None, *rest: object) -> None:
        row = await connection.fetchrow(_INSERT, new_id("msg"), speaker.owner, session_id, *same, draft.wait, *rest)
        assert row
        rows.append(row)

    if replied and not members:
        # It is for a person or a token, who reads it from the list.
        label, place = speaker.local_only or replied["local_only"], (replied["workspace_id"], replied["team_id"])
        await insert(speaker.session_id, label, *place, replied["sender"], "", None, False, "delivered")
    # In the order in which all who lock several runs do.
    for member in sorted(members, key=lambda member: member.run_id, reverse=True):
        try:
            posted.append(await _knock(connection, speaker, member, kind))
        except TerretError:
            if kind == "broadcast":
                continue
            raise
        await insert(
            speaker.session_id if speaker.id else member.session_id,
            *(speaker.local_only or member.local_only, member.workspace_id, member.team_id, member.name, member.id),
            *(member.id if member.is_task else None, _labels(speaker, member), "waiting"),
        )
    if not rows:
        private = " A local-only agent's words go only to others that are local-only." * bool(speaker.id)
        freer = " Those in a freer mode than yours cannot." * (not all(map(speaker.may_move, roster.known)))
        raise TerretError(
            Kind.CONFLICT,
            f"No agent that is at work can get it.{private * speaker.local_only}{freer} "
            "Those who start later get the bulletin.",
        )
    if replied and kind == "answer":
        await connection.execute("UPDATE team_messages SET status = 'answered' WHERE id = $1", replied["id"])
    return rows, posted


def _labels(speaker: Speaker, member: Member) -> bool:
    """A child's label reaches its ancestors in the end anyway. No agent may change another's on its own."""
    return not speaker.id or member.run_id in speaker.ancestors


def _may_hear(speaker: Speaker, member: Member) -> bool:
    return member.local_only or not speaker.local_only or _labels(speaker, member)


async def _address(connection: Connection, roster: Roster, draft: Draft) -> tuple[str, list[Member], Record | None]:
    """The message's kind, its recipients, and the message that it replies to."""
    speaker, replied = roster.speaker, None
    if draft.reply_to:
        replied = await _replied(connection, speaker, draft.reply_to)
        if not replied["sender_id"]:
            return "note", [], replied
        if not (member := roster.by_id(replied["sender_id"])):
            raise TerretError(Kind.CONFLICT, f"{replied['sender']} has finished, so it cannot get a reply.")
    elif draft.to.strip().casefold() == EVERYONE:
        if draft.wait:
            raise TerretError(Kind.INVALID, "A question goes to one agent.")
        if not speaker.workspace_id:
            raise TerretError(Kind.INVALID, 'For "all", give a workspace or a run.')
        reached = (m for m in roster.members if m.started and (speaker.id or roster.knows(m)))
        return (
            "broadcast",
            [member for member in reached if speaker.may_move(member) and _may_hear(speaker, member)],
            None,
        )
    elif not draft.to.strip():
        raise TerretError(Kind.INVALID, "Say whom it is for, in `to`, or what it answers, in `reply_to`.")
    else:
        member = roster.find(draft.to)
        if speaker.session_id and speaker.id and not draft.wait:
            # Models often answer without saying what.
            questions = await store.owed(connection, speaker.id, speaker.session_id)
            replied = next((row for row in questions if row["sender_id"] == member.id), None)
    answers = replied is not None and replied["kind"] == "question" and replied["status"] != "answered"
    if not _may_hear(speaker, member):
        why = f"You are local-only and {member.name} is not, so nothing was sent."
        raise _Unanswerable(why, replied["id"]) if replied and answers else TerretError(Kind.FORBIDDEN, why)
    if not (answers or speaker.may_move(member)):
        raise TerretError(
            Kind.FORBIDDEN,
            f"Nothing was sent, since {member.name} works in {member.top_mode} mode, which is freer than yours. "
            "Put what it should know in your result, for the user.",
        )
    return "answer" if answers else "question" if draft.wait else "note", [member], replied


async def _replied(connection: Connection, speaker: Speaker, message_id: str) -> Record:
    """A person may answer for any agent. A token may reply only to what was written to one."""
    row = await connection.fetchrow(
        """
        SELECT * FROM team_messages WHERE id = $1 AND owner = $2 AND (NOT local_only OR $3 OR read_in = $4)
            AND $5 IN ('', workspace_id)
        FOR UPDATE
        """,
        *(as_text(message_id.strip()), speaker.owner, speaker.sees_local, speaker.session_id, speaker.workspace_id),
    )
    if row is None or (row["recipient_id"] != speaker.id and speaker.name != PERSON):
        raise TerretError(Kind.NOT_FOUND, f"There is no message {message_id[:60]} to reply to.")
    if not (speaker.id or row["sender_id"]):
        raise TerretError(Kind.INVALID, "No agent sent that message, so there is none to reply to.")
    return row


async def _check_limits(connection: Connection, speaker: Speaker, kind: str, recipient_id: str) -> None:
    if speaker.name == PERSON:
        return
    sent = await connection.fetchrow(_SENT, speaker.id, speaker.owner, recipient_id, speaker.name)
    assert sent
    if sent["lately"] >= MAX_A_MINUTE:
        why = f"An agent may send {MAX_A_MINUTE} messages a minute. Say it in fewer, or later."
    elif speaker.id and kind == "broadcast" and sent["broadcasts"] >= MAX_BROADCASTS:
        why = f"An agent may broadcast {MAX_BROADCASTS} times in all."
    elif speaker.id and kind != "broadcast" and sent["to_one"] >= MAX_TO_ONE:
        why = f"An agent may send another {MAX_TO_ONE} messages in all. Go on with what you know."
    else:
        return
    raise TerretError(Kind.RATE_LIMITED, f"Nothing was sent. {why}")


async def _knock(connection: Connection, speaker: Speaker, member: Member, kind: str) -> Posted | None:
    """Tells the member's run, which cannot finish before it has seen that."""
    query = "SELECT count(*) FROM team_messages WHERE recipient_id = $1 AND status = 'waiting' AND (sender = $2) = $3"
    # Agents cannot fill the room that a person's messages have.
    person = speaker.name == PERSON
    if kind != "answer" and await connection.fetchval(query, member.id, PERSON, person) >= MAX_WAITING:
        raise TerretError(
            Kind.RATE_LIMITED, f"Nothing was sent, since {member.name} has {MAX_WAITING} unread messages."
        )
    gone, run_id = TerretError(Kind.CONFLICT, f"{member.name} has finished, so nothing was sent."), member.run_id
    if member.is_task:
        # A run that starts after this finds the message for itself.
        if not await connection.fetchval("SELECT finished_at IS NULL FROM tasks WHERE id = $1 FOR SHARE", member.id):
            raise gone
        query = "SELECT id FROM runs WHERE task_id = $1 AND task_id <> '' AND finished_at IS NULL ORDER BY id DESC"
        run_id = await connection.fetchval(query, member.id) or ""
    arrived = TeamMailArrived(pressing=kind != "broadcast" or person)
    posted = await inbox.post(connection, speaker.owner, run_id, Event(team_mail_arrived=arrived))
    if not (posted or member.is_task):
        raise gone
    return posted
