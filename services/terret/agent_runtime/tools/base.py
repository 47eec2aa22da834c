"""What a tool is. Every call goes through `plan`, then approval, then the plan's `run`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from google.protobuf.message import Message
from pydantic import BaseModel, ConfigDict

from terret.agent_runtime.images import Picture
from terret.agent_runtime.store.inbox import Effect
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import TerretError
from terret.v1.approvals_pb2 import Intent
from terret.v1.events_pb2 import Event, Todo
from terret.v1.research_parts_pb2 import Passage, Source

if TYPE_CHECKING:
    from terret.agent_runtime.turn import Turn


class Arguments(BaseModel):
    """Arguments are checked as written and never repaired."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


A = TypeVar("A", bound=Arguments)
M = TypeVar("M", bound=Message)


class Skills(Protocol):
    async def load(self, name: str) -> "Outcome": ...

    async def search(self, query: str, limit: int) -> "Outcome": ...

    async def mounts(self, command: str) -> Mapping[str, str]:
        """The real place of each active skill's folder."""


class Research(Protocol):
    @property
    def run_id(self) -> str: ...

    @property
    def session_id(self) -> str: ...

    @property
    def workspace_id(self) -> str: ...

    @property
    def local_only(self) -> bool:
        """As of now: a session can become so between a call's plan and its run."""

    @property
    def sources(self) -> Mapping[int, Source]: ...

    async def call(self, request: Message, response: type[M], seconds: float = ...) -> M:
        """Calls the research service as the run's owner."""

    async def screen(self, text: str) -> None:
        """Makes the session local-only if the text matches a privacy pattern."""

    async def number(self, passages: Sequence[Passage]) -> dict[str, int]:
        """Makes their texts sources of the session, and gives each one's number by its `text_id`."""


class Mcp(Protocol):
    async def plan(self, alias: str, text: str) -> "Plan":
        """For a call to a server's tool, with its arguments as JSON."""

    async def search(self, query: str, limit: int) -> "Outcome": ...


@dataclass(frozen=True)
class ToolContext:
    workspace: Workspace
    # The digest of each file as the model last saw it, by its path in the workspace.
    seen_files: Mapping[str, str]
    # A longer result is shortened for the model, and stored whole for `read_output`.
    max_result_bytes: int
    # Shows the user a piece of a running command's output.
    show: Callable[[str], Awaitable[None]]
    # Gives up to `size` bytes, from `offset`, of an earlier call's stored result, and that result's length.
    read_output: Callable[[str, int, int], Awaitable[tuple[bytes, int]]]
    # None outside a run.
    skills: Skills | None = None
    # Gives the scratchpad as it is now.
    scratchpad: Callable[[], str] | None = None
    # False in a trial, which neither reads nor changes the user's memories.
    has_memory: bool = False
    research: Research | None = None
    mcp: Mcp | None = None
    turn: "Turn | None" = None
    call_id: str = ""


@dataclass(frozen=True)
class Outcome:
    # For the model.
    text: str
    # For a person: a few words, such as "12 matches".
    summary: str = ""
    failed: bool = False
    diff: str = ""
    changed_files: Sequence[str] = ()
    # Updates ToolContext.seen_files. An empty digest forgets the file.
    seen_files: Mapping[str, str] = field(default_factory=dict)
    # The workspace folders that the call worked in, whose instruction files the model should then have.
    folders: Sequence[str] = ()
    todos: Sequence[Todo] = ()
    pictures: Sequence[Picture] = ()
    # The model named no tool, or gave arguments that do not fit it.
    malformed: bool = False
    # It comes from the owner's skills, which are not shared with a session.
    owner_only: bool = False
    # Stored with the result.
    events: Sequence[Event] = ()
    # It began, and no word came of how it ended.
    unknown: bool = False
    # The tool cannot tell which files it changed, so the snapshots around it must.
    blind: bool = False
    # Done in the transaction that stores the result, and so exactly once.
    effect: Effect | None = None


@dataclass(frozen=True)
class Plan:
    """A call that has been checked and has changed nothing yet."""

    intent: Intent
    run: Callable[[], Awaitable[Outcome]]
    # The state that the intent was worked out from, such as a file's digest. An approval is bound to it.
    basis: str = ""
    # It only reports why the call cannot be made, which the calls before it may yet change.
    refusal: bool = False
    # It reads an active skill's own files, which no skill's allowed-tools keeps from the model.
    reads_skill: bool = False
    # The calls after it can depend on it, so it never runs beside them, though its access is only to read.
    alone: bool = False


class Parked(Exception):
    """The call cannot go on yet, and has changed nothing that it would change again.

    Its run gives up its worker. After `inbox.wake`, a message from the user, or `until`, the call is planned, checked
    and run anew, so it must look for itself whether what it waits for has happened.
    """

    def __init__(self, reason: str, until: datetime | None = None) -> None:
        super().__init__(reason)
        self.reason, self.until = reason, until


class Malformed(TerretError):
    """The arguments do not fit a schema that only the tool's `plan` knows."""


class Revealing(TerretError):
    """Why a call cannot be made, where that tells of a file's content. The rules decide whether the model hears it."""

    def __init__(self, error: TerretError, reading: Intent) -> None:
        super().__init__(error.kind, error.message)
        self.reading = reading


@dataclass(frozen=True)
class Question:
    """A call whose result is the user's answer."""

    text: str
    options: Sequence[str]


@dataclass(frozen=True)
class Tool(Generic[A]):
    """`plan` and `run` raise TerretError for what the model should be told."""

    name: str
    description: str
    arguments: type[A]
    plan: Callable[[A, ToolContext], Awaitable[Plan | Question]]
