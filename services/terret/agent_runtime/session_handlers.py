"""The RPCs about workspaces and sessions."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from terret.agent_runtime.history import tokens_of
from terret.agent_runtime.hosting import is_shared
from terret.agent_runtime.privacy import by_workspace
from terret.agent_runtime.store import environments, facts, forks, sessions, starts, workspaces
from terret.agent_runtime.store.inbox import announce_change
from terret.agent_runtime.store.views import Views
from terret.agent_runtime.undo.retention import forget_session
from terret.agent_runtime.view import SessionView
from terret.agent_runtime.workspace.background import stop_session
from terret.agent_runtime.workspace.workspace import Workspace, check_root
from terret.foundation import live_settings, paths, wiring
from terret.foundation.bus import Bus
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.secrets import within
from terret.foundation.tokens import estimate_tokens
from terret.v1 import sessions_pb2 as pb
from terret.v1.approvals_pb2 import ForgetSessionRequest, ForgetSessionResponse
from terret.v1.events_pb2 import (
    RUN_KIND_COMPACT,
    RUN_KIND_DROP,
    RUN_KIND_RESET,
    RUN_STATUS_COMPLETED,
    RunKind,
    SkillActivated,
)
from terret.v1.library_pb2 import HoldTextsRequest, HoldTextsResponse
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER
from terret.v1.runs_pb2 import Run, StartRunRequest

MAX_TITLE_CHARACTERS = 200
_PARTS = {SPEAKER_USER: "your messages and files", SPEAKER_ASSISTANT: "replies", SPEAKER_TOOL: "tool results"}


@dataclass(frozen=True)
class SessionHandlers:
    pool: Pool
    bus: Bus
    peers: Peers
    views: Views

    def table(self) -> Handlers:
        return {
            pb.RegisterWorkspaceRequest: self.register_workspace,
            pb.ListWorkspacesRequest: self.list_workspaces,
            pb.GetSessionRequest: self.get,
            pb.ListSessionsRequest: self.list_sessions,
            pb.RenameSessionRequest: self.rename,
            pb.ForkSessionRequest: self.fork,
            pb.CompactSessionRequest: self.compact,
            pb.ResetSessionRequest: self.reset,
            pb.DropSkillRequest: self.drop_skill,
            pb.DeleteSessionRequest: self.delete,
        }

    async def register_workspace(self, request: pb.RegisterWorkspaceRequest, caller: Caller) -> pb.Workspace:
        environment = environments.checked(request.environment, live_settings.current().sandbox.variables)
        owner, root = request.user or caller.owner, str(await check_root(request.path))
        # Someone alone may work in their home, where Terret's folders are masked.
        if within(str(paths.workspace_root()), root) and (owner != wiring.FIRST_USER or await is_shared(self.pool)):
            raise TerretError(Kind.INVALID, f"{root} cannot be a workspace: it holds other users' workspaces.")
        workspace = await workspaces.register(self.pool, owner, root)
        if environment:
            await environments.remember(self.pool, workspace.workspace_id, environment)
        return workspace

    async def list_workspaces(self, request: pb.ListWorkspacesRequest, caller: Caller) -> pb.ListWorkspacesResponse:
        size = page_size(request.limit)
        found = await workspaces.page(self.pool, caller.owner, request.cursor, size + 1)
        cursor = cursor_after(found, size, lambda last: last.workspace_id)
        shown = [each for each in found[:size] if not (caller.agent and await _is_private(Path(each.path)))]
        return pb.ListWorkspacesResponse(workspaces=shown, next_cursor=cursor)

    async def get(self, request: pb.GetSessionRequest, caller: Caller) -> pb.Session:
        session = await sessions.get(self.pool, caller.owner, request.session_id)
        async with self.views.borrow(session.session_id) as view:
            session.model = view.route.model
            session.context = view.window
            session.context_used = view.tokens
            session.context_parts.extend(_context_parts(view))
            session.todos.extend(view.todos)
            session.skills.extend(map(_active_skill, view.skills.active.values()))
        return session

    async def list_sessions(self, request: pb.ListSessionsRequest, caller: Caller) -> pb.ListSessionsResponse:
        if len(request.search) > MAX_TITLE_CHARACTERS:
            raise TerretError(Kind.INVALID, f"A search is at most {MAX_TITLE_CHARACTERS} characters.")
        size = page_size(request.limit)
        found = await sessions.page(self.pool, caller, request, size + 1)
        cursor = cursor_after(found, size, lambda last: last.last_run_id)
        return pb.ListSessionsResponse(sessions=found[:size], next_cursor=cursor)

    async def rename(self, request: pb.RenameSessionRequest, caller: Caller) -> pb.Session:
        session = await sessions.get(self.pool, caller.owner, request.session_id)
        session.title = _title(request.title)
        if not session.title:
            raise TerretError(Kind.INVALID, "The title is empty.")
        await sessions.rename(self.pool, caller.owner, session.session_id, session.title)
        return session

    async def fork(self, request: pb.ForkSessionRequest, caller: Caller) -> pb.Session:
        request.title = _title(request.title)
        fork = await sessions.get(self.pool, caller.owner, await forks.fork(self.pool, caller.owner, request))
        async with self.views.borrow(fork.session_id) as view:
            texts = [source.text_id for source in view.sources.values() if not source.document_id]
        if texts:
            try:
                hold = HoldTextsRequest(session_id=fork.session_id, local_only=fork.local_only, text_ids=texts)
                await self.peers.call(hold, HoldTextsResponse, Caller(caller.owner))
            except TerretError:
                # It could neither read nor cite its sources.
                await sessions.delete(self.pool, caller.owner, fork.session_id)
                raise
        return fork

    async def compact(self, request: pb.CompactSessionRequest, caller: Caller) -> Run:
        return await self._start(caller, request.session_id, request.focus, RUN_KIND_COMPACT)

    async def reset(self, request: pb.ResetSessionRequest, caller: Caller) -> Run:
        return await self._start(caller, request.session_id, "", RUN_KIND_RESET)

    async def drop_skill(self, request: pb.DropSkillRequest, caller: Caller) -> Run:
        session = await sessions.get(self.pool, caller.owner, request.session_id)
        async with self.views.borrow(session.session_id) as view:
            active = list(view.skills.active)
        if request.name not in active:
            others = f"These are: {', '.join(active)}." if active else "None is."
            raise TerretError(Kind.NOT_FOUND, f"The skill {request.name[:200]} is not active in this session. {others}")
        return await self._start(caller, session.session_id, request.name, RUN_KIND_DROP)

    async def _start(self, caller: Caller, session_id: str, prompt: str, kind: RunKind) -> Run:
        """Only a run can write to the log."""
        if not session_id:
            raise sessions.no_session(session_id)
        request = StartRunRequest(session_id=session_id, prompt=prompt, unattended=True)
        run, posted = await starts.start(self.pool, caller, request, kind)
        if posted:
            await posted.announce(self.bus)
        return run

    async def delete(
        self, request: pb.DeleteSessionRequest, caller: Caller, last_run_id: str = ""
    ) -> pb.DeleteSessionResponse:
        """With `last_run_id`, only while that is still its latest run."""
        session = await sessions.get(self.pool, caller.owner, request.session_id)
        if session.status < RUN_STATUS_COMPLETED or last_run_id not in ("", session.last_run_id):
            raise sessions.still_busy(session.last_run_id)
        if parent := await self.pool.fetchval(
            "SELECT parent_session_id FROM sessions WHERE id = $1", session.session_id
        ):
            raise TerretError(Kind.CONFLICT, f"This is a child agent's session. It goes when {parent} is deleted.")
        # The session's own rows go last, so that a delete that fails part-way can be sent again.
        await self.peers.call(ForgetSessionRequest(session_id=session.session_id), ForgetSessionResponse, caller)
        await stop_session(session.session_id)
        await forget_session(self.pool, caller.owner, session.session_id, session.workspace_id)
        for run_id in await sessions.delete(self.pool, caller.owner, session.session_id, last_run_id):
            await announce_change(self.bus, caller.owner, run_id, session.local_only)
        await facts.announce(self.pool, self.bus)
        return pb.DeleteSessionResponse()


async def _is_private(root: Path) -> bool:
    """Rules that cannot be read may say so."""
    try:
        return bool(await by_workspace(Workspace(root, {}, local_only=False)))
    except TerretError:
        return True


def _title(text: str) -> str:
    if len(title := " ".join(text.split())) > MAX_TITLE_CHARACTERS:
        raise TerretError(Kind.INVALID, f"A title is at most {MAX_TITLE_CHARACTERS} characters.")
    return title


def _active_skill(active: SkillActivated) -> pb.ActiveSkill:
    return pb.ActiveSkill(
        skill=active.content.skill,
        why=active.why,
        description=active.content.description,
        allowed_tools=active.content.allowed_tools,
        tokens=estimate_tokens(active.text),
    )


def _context_parts(view: SessionView) -> list[pb.ContextPart]:
    """Shares the counted total out by each part's length."""
    system = estimate_tokens(view.epoch.system)
    sizes = Counter({"system prompt": system, "tools": view.prefix_tokens - system})
    for message in view.history.messages:
        sizes[_PARTS[message.speaker]] += tokens_of([message])
    listing, appended = estimate_tokens(view.skills.prefix.text), sum(map(estimate_tokens, view.skills.texts()))
    if listing or appended:
        sizes.update({"skills": listing + appended, "system prompt": -listing, _PARTS[SPEAKER_USER]: -appended})
    scale = view.tokens / max(view.estimate, 1)
    return [pb.ContextPart(name=name, tokens=round(size * scale)) for name, size in sizes.items()]
