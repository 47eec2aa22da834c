"""The tools with which an agent sees its team, writes to it and asks it.

A wait for an answer also ends at its deadline, when the other finishes or goes back to waiting for its children, and
when the asker is itself asked or a person writes to it. An agent that ends its turn owing an answer is reminded once.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from asyncpg import Record
from pydantic import Field

from terret.agent_runtime.messages import delivery, sending, shared, store, wording
from terret.agent_runtime.messages.roster import PERSON, Roster, Speaker, speaker_of
from terret.agent_runtime.messages.sending import Draft
from terret.agent_runtime.messages.state import ASK, SEND, SHARE, TEAM
from terret.agent_runtime.store.inbox import Posted
from terret.agent_runtime.tools.base import A, Arguments, Outcome, Parked, Plan, Tool, ToolContext
from terret.agent_runtime.tools.wording import counted, listed
from terret.agent_runtime.turn import Turn
from terret.foundation.db import Connection, as_text, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1.approvals_pb2 import ACCESS_READ, Intent
from terret.v1.events_pb2 import Event
from terret.v1.message_parts_pb2 import TeamMessagesRead, TeamShared

_LISTED = 30
_LATER = "If an answer comes, you get it as a message."
_AGAIN = f"To wait for it, call {ASK} with no text."


class Team(Arguments):
    name: str = Field("", max_length=100, description="A key, or a post's or message's id, to read whole.")


class Send(Arguments):
    to: str = Field("", max_length=200, description='A name, "parent" or "all".')
    text: str
    reply_to: str = Field("", max_length=100, description="A message's id, in place of `to`.")


class Ask(Arguments):
    to: str = Field(max_length=200)
    text: str = ""
    minutes: float = Field(10, gt=0, le=30)


class Share(Arguments):
    text: str
    key: str = Field("", max_length=100)
    version: int = Field(0, ge=0, lt=2**31, description="The key's, as you read it.")


async def _team(arguments: Team, turn: Turn, me: Speaker) -> Outcome:
    pool = turn.pool
    if arguments.name:
        return await _read(turn, me, as_text(arguments.name.strip()))
    roster = await Roster.read(pool, me)
    query = "SELECT *, count(*) OVER () AS total FROM team_messages WHERE sender_id = $1 ORDER BY id DESC LIMIT $2"
    text = wording.framed(
        wording.members(roster),
        wording.to_answer(await store.owed(pool, me.id, turn.lease.session_id)),
        wording.sent(await pool.fetch(query, me.id, _LISTED), me.local_only),
        wording.bulletin(await shared.posts(pool, me, _LISTED, persons_first=True)),
        wording.keys(await shared.entries(pool, me, shared.MAX_KEYS)),
        wording.unheard(await shared.unheard(pool, me)),
    )
    return Outcome(text, counted(len(roster.known), "other agent"))


async def _read(turn: Turn, me: Speaker, name: str) -> Outcome:
    pool = turn.pool
    if entries := await shared.entries(pool, me, 1, key=name):
        return Outcome(wording.framed(wording.value(entries[0])), f"version {entries[0]['version']}")
    query = "SELECT * FROM team_posts WHERE id = $1 AND team_id = $2 AND (NOT local_only OR $3) AND mode <> ALL ($4)"
    if row := await pool.fetchrow(query, name, me.team_id, me.local_only, me.unheard):
        return Outcome(wording.framed(wording.post(row)), "a post")
    row = await pool.fetchrow(
        """
        SELECT * FROM team_messages WHERE id = $1 AND (
            sender_id = $2 AND (NOT local_only OR $3 OR session_id = $4)
            OR recipient_id = $2 AND read_in <> '' AND (NOT local_only OR $3)
        )
        """,
        *(name, me.id, me.local_only, me.session_id),
    )
    if row is None:
        raise TerretError(
            Kind.NOT_FOUND, f"There is no key, post or message {name!r}. Without a name, {TEAM} lists them."
        )
    return Outcome(wording.framed(wording.message(row), f"It is {row['status']}."), row["status"])


async def _send(arguments: Send, turn: Turn, me: Speaker) -> Outcome:
    rows = await sending.send(turn.pool, turn.writer.bus, me, Draft(arguments.text, arguments.to, arguments.reply_to))
    await turn.writer.bus.tell_of_change(me.owner)
    if rows[0]["kind"] != "broadcast":
        # The name of a local-only agent is not for every sender to learn.
        to = rows[0]["recipient"] if me.local_only or not rows[0]["local_only"] else arguments.to or "its sender"
        verb = "Answered" if rows[0]["kind"] == "answer" else "Sent to"
        return Outcome(f"{verb} {to}, as {rows[0]['id']}.", f"{verb.lower()} {to}")
    names = [row["recipient"] for row in reversed(rows) if me.local_only or not row["local_only"]]
    names += [counted(len(rows) - len(names), "local-only agent")] * (len(rows) > len(names))
    private = " Agents that are not local-only do not get it, but for those above you." * me.local_only
    return Outcome(f"Sent to {listed(names, _LISTED)}.{private}", f"sent to {counted(len(rows), 'agent')}")


async def _ask(arguments: Ask, turn: Turn, me: Speaker) -> Outcome:
    pool, wait = turn.pool, timedelta(minutes=arguments.minutes) or timedelta(seconds=1)
    if arguments.text:
        (question,) = await sending.send(pool, turn.writer.bus, me, Draft(arguments.text, arguments.to, wait=wait))
        await turn.writer.bus.tell_of_change(me.owner)
    else:
        question = await _asked_before(turn, me, arguments.to)
    # An answer is stored with its question's status, so one that comes after this look wakes the call again.
    row = await pool.fetchrow(f"SELECT *, {store.OPEN} AS open FROM team_messages WHERE id = $1", question["id"])
    assert row
    name, about = arguments.to, f"Your question is {row['id']}."
    if row["status"] == "answered":
        return await _answer(turn, me, row)
    if row["closed"]:
        later = f" {_LATER}" * (row["closed"] == store.WENT_BACK)
        return Outcome(f"{name} {row['closed']}.{later} Go on without it.", "no answer", failed=True)
    if not row["open"]:
        read = "has not read it yet" if row["status"] == "waiting" else "has it"
        return Outcome(f"No answer came in time. {name} {read}. {about} {_LATER}", "no answer in time", failed=True)
    if reason := await _why_not_to_wait(turn, me, row):
        return Outcome(f"{reason} {about} {_LATER}", "not answered yet")
    raise Parked(f"Waiting for an answer from {name}", row["deadline"])


async def _asked_before(turn: Turn, me: Speaker, to: str) -> Record:
    """The latest question to that agent, which may have finished since."""
    wanted = " ".join(to.split())
    try:
        member_id = (await Roster.read(turn.pool, me)).find(to).id
    except TerretError:
        member_id = as_text(wanted)
    row = await turn.pool.fetchrow(
        """
        SELECT * FROM team_messages
        WHERE sender_id = $1 AND run_id = $2 AND kind = 'question'
            AND (recipient_id = $3 OR lower(recipient) = lower($3))
        ORDER BY id DESC LIMIT 1
        """,
        *(me.id, me.run_id, member_id),
    )
    if row is None:
        raise TerretError(Kind.INVALID, f"You have asked {wanted} nothing. Give the question as `text`.")
    return row


async def _answer(turn: Turn, me: Speaker, question: Record) -> Outcome:
    query = "SELECT * FROM team_messages WHERE recipient_id = $1 AND reply_to = $2 AND kind = 'answer'"
    rows, _ = await delivery.sift(turn, await turn.pool.fetch(query, me.id, question["id"]))
    if not rows:
        return Outcome("It was answered, but the answer is local-only or deleted.", "no answer", failed=True)
    if rows[0]["read_in"] == me.session_id:
        return Outcome(f"You have had the answer, as {rows[0]['id']}.", "answered before")
    return Outcome(
        wording.framed(wording.message(rows[0])),
        "answered",
        events=[Event(team_messages_read=TeamMessagesRead(messages=delivery.as_read(rows, me)))],
        effect=partial(delivery.mark_read, turn, rows),
    )


async def _why_not_to_wait(turn: Turn, me: Speaker, question: Record) -> str:
    """An agent that waits can always be asked in turn, and never waits for one that cannot move before it does."""
    unread = await store.unread(turn.pool, me.id, turn.lease.session_id)
    if turn.view.run.steers or any(row["open"] or row["sender"] == PERSON for row in unread):
        return f"No answer yet. Something needs your attention first, and follows this. {_AGAIN}"
    if owed := await store.waits_on(turn.pool, question["recipient_id"], me.id):
        return f"No answer can come while you wait, since it is waiting on your answer to {owed}. Give that first."
    query = "SELECT EXISTS (SELECT FROM runs WHERE task_id = $1 AND task_id <> '')"
    if question["task_id"] and not await turn.pool.fetchval(query, question["task_id"]):
        return "That task has not started, and may not before yours ends. It gets the question when it does."
    return ""


async def _share(arguments: Share, turn: Turn, me: Speaker) -> Outcome:
    key = arguments.key.strip()
    if me.call_id not in turn.view.mail.shared:
        done = TeamShared(call_id=me.call_id, name=key or new_id("pst"))

        async def effect(connection: Connection) -> list[Posted]:
            if key:
                row = await shared.write(connection, me, key, arguments.text, arguments.version)
                if row["version"] != done.version:
                    raise shared.Stale(Kind.CONFLICT, f"Nothing was written, since {key} has just been changed.")
            else:
                await shared.post(connection, me, done.name, arguments.text)
            return []

        if key:
            done.version = await shared.next_version(turn.pool, me.team_id, key)
        try:
            await turn.writer.append(Event(team_shared=done), effect=effect)
        except shared.Stale as stale:
            now = "".join(wording.framed(wording.value(row)) for row in await shared.entries(turn.pool, me, 1, key=key))
            advice = "Merge your change into what is there, and give its version."
            return Outcome(f"{stale.message} {advice}\n{now}".strip(), "changed by another", failed=True)
        await turn.writer.bus.tell_of_change(me.owner)
    done = turn.view.mail.shared[me.call_id]
    if not key:
        for posted in await shared.tell_of_post(turn.pool, me):
            await posted.announce(turn.writer.bus)
        return Outcome(f"Posted as {done.name}.", "posted")
    said = f"at version {done.version}" if arguments.text else "removed"
    return Outcome(f"{key} is {said}.", said)


def _tool(
    name: str, description: str, arguments: type[A], act: Callable[[A, Turn, Speaker], Awaitable[Outcome]]
) -> Tool[A]:
    async def plan(given: A, context: ToolContext) -> Plan:
        turn = context.turn
        assert turn

        async def run() -> Outcome:
            # Each can be made again without doing anything twice.
            outcome = await through_outages(lambda: act(given, turn, speaker_of(turn, context.call_id)))
            # It holds words from sessions that are not shared with this one.
            return replace(outcome, owner_only=True)

        # None changes the workspace, and what another agent does on its word is decided as that agent's call.
        return Plan(Intent(access=ACCESS_READ, summary=description.partition(".")[0]), run, alone=name in (SEND, SHARE))

    return Tool(name, description, arguments, plan)


TOOLS: list[Tool[Any]] = [
    _tool(TEAM, "List the other agents, how your messages fared, the bulletin and the shared keys.", Team, _team),
    _tool(SEND, "Tell another agent something, or answer its question. It does not wait.", Send, _send),
    _tool(ASK, 'Ask another agent, or your "parent", and wait for the answer.', Ask, _ask),
    _tool(
        SHARE,
        "Keep text for the whole team. With a key it replaces that key's value; without, it goes on the bulletin, "
        "which agents get now or as they start.",
        Share,
        _share,
    ),
]
