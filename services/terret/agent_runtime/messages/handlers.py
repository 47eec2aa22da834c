"""The RPCs with which a person, or an agent outside, reads and writes what a team tells each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from asyncpg import Record

from terret.agent_runtime import privacy
from terret.agent_runtime.messages import sending, shared, store
from terret.agent_runtime.messages.roster import OUTSIDE, PERSON, Roster, Speaker
from terret.agent_runtime.store import workspaces
from terret.agent_runtime.store.runs import no_run
from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.filters import equal_if_given
from terret.foundation.ids import new_id
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import messages_pb2 as pb
from terret.v1.common_pb2 import MODE_ASK

# A run that is in no team yet heads the one that it may start.
_RUN = """
SELECT r.workspace_id, team.id AS team_id, (SELECT session_id FROM runs WHERE id = team.id)
FROM runs r, LATERAL (SELECT coalesce(nullif(r.team_id, ''), r.id) AS id) team WHERE r.id = $1 AND r.owner = $2
"""
_MESSAGES = """
SELECT * FROM team_messages
WHERE owner = $1 AND {workspace} AND {team} AND (NOT local_only OR $4) AND id < $5
    AND $6 IN ('', sender, sender_id, recipient, recipient_id, run_id)
ORDER BY id DESC LIMIT $7
"""


@dataclass(frozen=True)
class MessageHandlers:
    pool: Pool
    bus: Bus

    def table(self) -> Handlers:
        return {
            pb.ListTeamMessagesRequest: self.list_messages,
            pb.SendTeamMessageRequest: self.send,
            pb.ListTeamAgentsRequest: self.list_agents,
            pb.ListBulletinRequest: self.list_posts,
            pb.PostToBulletinRequest: self.post,
            pb.RemoveBulletinPostRequest: self.remove_post,
            pb.ListTeamContextRequest: self.list_context,
            pb.SetTeamContextRequest: self.set_context,
        }

    async def _speaker(self, caller: Caller, workspace_id: str, run_id: str, *texts: str) -> Speaker:
        """To a run's team, to every team in a workspace, or to all of the owner's. `texts` are what it writes."""
        speaker = Speaker(caller.owner, OUTSIDE if caller.agent else PERSON, as_text(workspace_id), "")
        if caller.agent:
            speaker = replace(speaker, mode=MODE_ASK)
        if run_id:
            run = await self.pool.fetchrow(_RUN, as_text(run_id), caller.owner)
            if run is None or workspace_id not in ("", run["workspace_id"]):
                raise no_run(run_id)
            speaker = replace(speaker, **run)
        settings, reason = live_settings.current().privacy, ""
        if speaker.workspace_id:
            reason = privacy.by_place(settings, await workspaces.root_of(self.pool, caller.owner, speaker.workspace_id))
        reason = reason or await privacy.by_patterns(settings.patterns, [("It", text) for text in texts])
        return replace(speaker, local_only=bool(reason))

    async def _in_team(self, caller: Caller, workspace_id: str, run_id: str, *texts: str) -> Speaker:
        if not (workspace_id or run_id):
            raise TerretError(
                Kind.INVALID, "Give a workspace, for the team of its tasks, or a run, for that run's team."
            )
        speaker = await self._speaker(caller, workspace_id, run_id, *texts)
        return replace(speaker, team_id=speaker.team_id or speaker.workspace_id)

    async def list_messages(self, request: pb.ListTeamMessagesRequest, caller: Caller) -> pb.ListTeamMessagesResponse:
        reader, limit = await self._speaker(caller, request.workspace_id, request.run_id), page_size(request.limit)
        rows = await self.pool.fetch(
            _MESSAGES.format(
                workspace=equal_if_given("workspace_id", "$2", reader.workspace_id),
                team=equal_if_given("team_id", "$3", reader.team_id),
            ),
            *(reader.owner, reader.workspace_id, reader.team_id, reader.sees_local),
            *(as_text(request.cursor) or "~", as_text(request.agent), limit + 1),
        )
        return pb.ListTeamMessagesResponse(messages=map(store.as_message, rows[:limit]), next_cursor=_next(rows, limit))

    async def send(self, request: pb.SendTeamMessageRequest, caller: Caller) -> pb.SendTeamMessageResponse:
        text = sending.checked(request.text, sending.MAX_CHARACTERS, "A message")
        speaker = await self._speaker(caller, request.workspace_id, request.run_id, text)
        rows = await sending.send(self.pool, self.bus, speaker, sending.Draft(text, request.to, request.reply_to))
        return pb.SendTeamMessageResponse(messages=map(store.as_message, rows))

    async def list_agents(self, request: pb.ListTeamAgentsRequest, caller: Caller) -> pb.ListTeamAgentsResponse:
        reader, limit = await self._speaker(caller, request.workspace_id, request.run_id), page_size(request.limit)
        # Past its prefix, an id sorts by age.
        members = [m for m in (await Roster.read(self.pool, reader)).known if m.id[4:] > request.cursor[4:]]
        agents = [
            pb.TeamAgent(
                name=m.name, agent_id=m.id, run_id=m.run_id, work=m.work, state=m.state, local_only=m.local_only
            )
            for m in members[:limit]
        ]
        return pb.ListTeamAgentsResponse(agents=agents, next_cursor=agents[-1].agent_id if members[limit:] else "")

    async def list_posts(self, request: pb.ListBulletinRequest, caller: Caller) -> pb.ListBulletinResponse:
        reader, limit = await self._in_team(caller, request.workspace_id, request.run_id), page_size(request.limit)
        rows = await shared.posts(self.pool, reader, limit + 1, request.cursor)
        return pb.ListBulletinResponse(posts=map(_post, rows[:limit]), next_cursor=_next(rows, limit))

    async def post(self, request: pb.PostToBulletinRequest, caller: Caller) -> pb.BulletinPost:
        speaker = await self._in_team(caller, request.workspace_id, request.run_id, request.text)
        speaker = replace(speaker, local_only=speaker.local_only or request.local_only)
        async with self.pool.acquire() as connection, connection.transaction():
            row = await shared.post(connection, speaker, new_id("pst"), request.text)
        for posted in await shared.tell_of_post(self.pool, speaker):
            await posted.announce(self.bus)
        return _post(row)

    async def remove_post(self, request: pb.RemoveBulletinPostRequest, caller: Caller) -> pb.RemoveBulletinPostResponse:
        query = "DELETE FROM team_posts WHERE id = $1 AND owner = $2 RETURNING id"
        if not await self.pool.fetchval(query, as_text(request.post_id), caller.owner):
            raise TerretError(Kind.NOT_FOUND, f"There is no post {request.post_id[:60]}. See `terret bulletin list`.")
        return pb.RemoveBulletinPostResponse()

    async def list_context(self, request: pb.ListTeamContextRequest, caller: Caller) -> pb.ListTeamContextResponse:
        reader, limit = await self._in_team(caller, request.workspace_id, request.run_id), page_size(request.limit)
        rows = await shared.entries(self.pool, reader, limit + 1, request.cursor, request.key)
        return pb.ListTeamContextResponse(entries=map(_entry, rows[:limit]), next_cursor=_next(rows, limit, "key"))

    async def set_context(self, request: pb.SetTeamContextRequest, caller: Caller) -> pb.TeamContextEntry:
        speaker = await self._in_team(caller, request.workspace_id, request.run_id, request.key, request.value)
        speaker = replace(speaker, local_only=speaker.local_only or request.local_only)
        async with self.pool.acquire() as connection, connection.transaction():
            return _entry(await shared.write(connection, speaker, request.key, request.value, request.version))


def _next(rows: Sequence[Record], limit: int, column: str = "id") -> str:
    return rows[limit - 1][column] if len(rows) > limit else ""


def _post(row: Record) -> pb.BulletinPost:
    return pb.BulletinPost(
        post_id=row["id"], **{name: row[name] for name in ("author", "text", "local_only", "created_at")}
    )


def _entry(row: Record) -> pb.TeamContextEntry:
    return pb.TeamContextEntry(**{field.name: row[field.name] for field in pb.TeamContextEntry.DESCRIPTOR.fields})
