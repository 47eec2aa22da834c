"""All that the steps of a run share while one worker holds it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from google.protobuf.message import Message

from terret.agent_runtime.store.leases import Lease
from terret.agent_runtime.store.no_folder import NO_FOLDER
from terret.agent_runtime.store.writer import Writer
from terret.agent_runtime.view import SessionView
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import Pool
from terret.foundation.errors import TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.settings.runs import Agent
from terret.foundation.tokens import BYTES_PER_TOKEN
from terret.v1.agent_parts_pb2 import AgentRole
from terret.v1.approvals_pb2 import ToolLimit
from terret.v1.common_pb2 import Usage
from terret.v1.events_pb2 import CONTEXT_KIND_NOTE, ContextAdded, Event, Notice
from terret.v1.models_pb2 import Spender

M = TypeVar("M", bound=Message)
T = TypeVar("T")

MAX_RESULT_TOKENS = 25_000


def result_limit(context: int) -> int:
    """The most bytes of one tool result or file that a model with this window is given at once."""
    return min(MAX_RESULT_TOKENS, context // 4) * BYTES_PER_TOKEN


def notice(text: str) -> Event:
    """For the user."""
    return Event(notice=Notice(text=text))


def note(text: str) -> Event:
    """For the model."""
    return Event(context_added=ContextAdded(kind=CONTEXT_KIND_NOTE, text=f"<note>{text}</note>"))


@dataclass
class Turn:
    lease: Lease
    view: SessionView
    writer: Writer
    workspace: Workspace
    pool: Pool
    peers: Peers
    settings: Agent
    # Set when the worker is stopping: the run is handed back at its next step.
    draining: asyncio.Event
    # The pieces of the message that is being written, by the kind of their delta.
    draft: dict[str, list[str]] = field(default_factory=dict)
    # What model calls have used that no stored event counts yet.
    used: Usage = field(default_factory=Usage)
    # The bytes of the images in the latest request, by id.
    images: dict[str, bytes] = field(default_factory=dict)
    # This worker has closed all that the session had open before it became local-only.
    sealed: bool = False
    # The end of each running command's output, by its call.
    output_tails: dict[str, str] = field(default_factory=dict)
    # The files that each cancelled call had changed.
    cut_short: dict[str, list[str]] = field(default_factory=dict)
    # The folders in which this worker has looked for instruction files.
    visited: set[str] = field(default_factory=set)
    # Held while sources are given their numbers.
    numbering: asyncio.Lock = field(default_factory=asyncio.Lock)
    # Of all the runs that spend from one budget with this one, as last read: how often a person has let one go on from
    # the budget's limit, and what they have cost since one was last let go on from any limit.
    shared_resumes: int = 0
    shared_usd: float | None = None

    @property
    def caller(self) -> Caller:
        return Caller(self.lease.owner)

    @property
    def has_folder(self) -> bool:
        return self.lease.root != NO_FOLDER

    @property
    def spender(self) -> Spender:
        request = self.lease.request
        limit = request.budget_usd if request.HasField("budget_usd") else None
        resumes = max(self.view.run.resumes, self.shared_resumes)
        return Spender(run_id=self.lease.run_id, run_usd=limit, resumes=resumes, payer_run_id=self.role.payer_run_id)

    @property
    def role(self) -> AgentRole:
        """Empty for a run that a person started."""
        return self.view.run.started.role

    @property
    def team_id(self) -> str:
        return self.role.team_id or self.lease.run_id

    @property
    def rule_session_id(self) -> str:
        """The session whose rules hold: for a child agent the one at the top, and for a trial its source's."""
        if trial := self.lease.trial:
            return trial.session_id
        return self.role.rule_session_id or self.lease.session_id

    @property
    def rule_workspace_id(self) -> str:
        """The workspace whose rules, hooks and skills hold, which for a trial is not its copy."""
        return self.lease.trial.workspace_id if self.lease.trial else self.lease.workspace_id

    @property
    def limits(self) -> list[ToolLimit]:
        command = self.view.run.started.command
        own = [ToolLimit(skills=[f"/{command.name}"], tools=command.allowed_tools)] if command.allowed_tools else []
        return [*self.role.limits, *own, *self.view.skills.limits()]

    def take_usage(self) -> Usage | None:
        """For the event that is about to be stored."""
        used, self.used = self.used, Usage()
        return used if used.ByteSize() else None

    @property
    def message_id(self) -> str:
        """Follows from the log, so that a successor can discard the deltas of a worker that died."""
        return f"{self.lease.run_id}.{self.view.run.attempts + 1}"

    async def call(self, request: Message, response: type[M]) -> M:
        return await self.patiently(lambda: self.peers.call(request, response, self.caller))

    async def patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """A run waits for a service that is down. The user is told once the wait is longer than a restart."""
        clock = asyncio.get_running_loop().time
        tell_at: float | None = clock() + 5
        while True:
            try:
                return await attempt()
            except TerretError as error:
                if not error.kind.retryable:
                    raise
                if tell_at and clock() > tell_at:
                    tell_at = None
                    await self.writer.append(notice(f"Waiting. {error.message}"))
            await asyncio.sleep(0.25)
