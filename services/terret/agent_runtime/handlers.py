"""The runtime's RPCs."""

from collections import Counter
from dataclasses import dataclass

from terret.agent_runtime.store import inbox, log, runs, sessions
from terret.agent_runtime.store.views import Views
from terret.agent_runtime.tools.conversation import whole_characters
from terret.agent_runtime.view import SessionView
from terret.agent_runtime.workspace.workspace import check_root
from terret.foundation.bus import Bus
from terret.foundation.db import Pool, page_size
from terret.foundation.environment import allowed_variables
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.settings import Settings
from terret.foundation.telemetry import traceparent
from terret.foundation.tokens import estimate_tokens
from terret.v1 import runs_pb2 as pb
from terret.v1 import sessions_pb2 as spb
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import CancelRequested, Event
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER

MAX_ENVIRONMENT_CHARACTERS = 100_000
_OUTPUT_PAGE_BYTES = 1024 * 1024
_PARTS = {SPEAKER_USER: "your messages and files", SPEAKER_ASSISTANT: "replies", SPEAKER_TOOL: "tool results"}


@dataclass(frozen=True)
class RuntimeHandlers:
    pool: Pool
    bus: Bus
    views: Views
    settings: Settings

    def table(self) -> Handlers:
        return {
            pb.StartRunRequest: self.start_run,
            pb.GetRunRequest: self.get_run,
            pb.ListRunsRequest: self.list_runs,
            pb.ReadLogRequest: self.read_log,
            pb.ReadOutputRequest: self.read_output,
            pb.AnswerRunRequest: self.answer_run,
            pb.CancelRunRequest: self.cancel_run,
            spb.RegisterWorkspaceRequest: self.register_workspace,
            spb.ListWorkspacesRequest: self.list_workspaces,
            spb.GetSessionRequest: self.get_session,
        }

    async def start_run(self, request: pb.StartRunRequest, caller: Caller) -> pb.Run:
        if not request.prompt.strip():
            raise TerretError(Kind.INVALID, "The prompt is empty.")
        if not (request.workspace_id or request.session_id):
            raise TerretError(Kind.INVALID, "Give a workspace_id for a new session, or a session_id to go on with one.")
        if request.mode not in Mode.values():
            raise TerretError(Kind.INVALID, f"There is no mode number {request.mode}.")
        environment = allowed_variables(request.environment, self.settings.sandbox.variables)
        if sum(map(len, environment.values())) > MAX_ENVIRONMENT_CHARACTERS:
            raise TerretError(Kind.TOO_LARGE, f"The environment is over {MAX_ENVIRONMENT_CHARACTERS:,} characters.")
        if "\0" in "".join([*environment, *environment.values()]):
            raise TerretError(Kind.INVALID, "An environment variable cannot hold a NUL character.")
        request.environment.clear()
        request.environment.update(environment)
        run = await runs.create(self.pool, caller.owner, request, traceparent())
        await inbox.Posted(run.run_id, caller.owner, run.local_only).announce(self.bus)
        return run

    async def get_run(self, request: pb.GetRunRequest, caller: Caller) -> pb.Run:
        return await runs.get(self.pool, caller.owner, request.run_id)

    async def list_runs(self, request: pb.ListRunsRequest, caller: Caller) -> pb.ListRunsResponse:
        size = page_size(request.limit)
        found = await runs.page(self.pool, caller.owner, request, size + 1)
        return pb.ListRunsResponse(runs=found[:size], next_cursor=found[size - 1].run_id if len(found) > size else "")

    async def read_log(self, request: pb.ReadLogRequest, caller: Caller) -> pb.ReadLogResponse:
        if request.after_seq < 0:
            raise TerretError(Kind.INVALID, "after_seq cannot be negative.")
        return await log.read_run(self.pool, caller.owner, request.run_id, request.after_seq)

    async def read_output(self, request: pb.ReadOutputRequest, caller: Caller) -> pb.ReadOutputResponse:
        if request.offset < 0:
            raise TerretError(Kind.INVALID, "offset cannot be negative.")
        run = await runs.get(self.pool, caller.owner, request.run_id)
        piece, total = await log.read_output(
            self.pool, run.session_id, request.call_id, request.offset, _OUTPUT_PAGE_BYTES
        )
        text, used = whole_characters(piece)
        end = request.offset + used
        return pb.ReadOutputResponse(text=text, next_offset=end if end < total else 0, total_bytes=total)

    async def answer_run(self, request: pb.AnswerRunRequest, caller: Caller) -> pb.Run:
        posted = await inbox.post_answer(self.pool, caller.owner, request.run_id, request.text)
        run = await runs.get(self.pool, caller.owner, request.run_id)
        if posted is None:
            raise TerretError(Kind.CONFLICT, f"Run {run.run_id} has no open question.")
        await posted.announce(self.bus)
        return run

    async def cancel_run(self, request: pb.CancelRunRequest, caller: Caller) -> pb.Run:
        if posted := await inbox.post(
            self.pool, caller.owner, request.run_id, Event(cancel_requested=CancelRequested())
        ):
            await posted.announce(self.bus)
        return await runs.get(self.pool, caller.owner, request.run_id)

    async def register_workspace(self, request: spb.RegisterWorkspaceRequest, caller: Caller) -> spb.Workspace:
        return await sessions.register_workspace(self.pool, caller.owner, str(await check_root(request.path)))

    async def list_workspaces(self, request: spb.ListWorkspacesRequest, caller: Caller) -> spb.ListWorkspacesResponse:
        size = page_size(request.limit)
        found = await sessions.workspaces(self.pool, caller.owner, request.cursor, size + 1)
        cursor = found[size - 1].workspace_id if len(found) > size else ""
        return spb.ListWorkspacesResponse(workspaces=found[:size], next_cursor=cursor)

    async def get_session(self, request: spb.GetSessionRequest, caller: Caller) -> spb.Session:
        session = await sessions.get(self.pool, caller.owner, request.session_id)
        async with self.views.borrow(session.session_id) as view:
            session.model = view.route.model
            session.context = view.route.context
            session.context_used = view.context_used
            session.context_parts.extend(_context_parts(view))
        return session


def _context_parts(view: SessionView) -> list[spb.ContextPart]:
    tokens = Counter(
        {
            "system prompt": estimate_tokens(view.epoch.system),
            "tools": sum(estimate_tokens(tool.description + tool.parameters) for tool in view.epoch.tools),
        }
    )
    for message in view.messages:
        texts = [message.text, *(call.arguments for call in message.tool_calls)]
        tokens[_PARTS[message.speaker]] += sum(map(estimate_tokens, texts))
    return [spb.ContextPart(name=name, tokens=count) for name, count in tokens.items()]
