"""The session that `chat` or `run` works in, and the choices that its next run starts with."""

import os
from pathlib import Path
from typing import Self

from terret.cli.connection import Connection, team_url
from terret.cli.options import ModeName, Options
from terret.cli.text import well_formed
from terret.client import Client
from terret.foundation import codec, paths
from terret.foundation.declarations import MAX_IMAGE_BYTES
from terret.foundation.environment import allowed_variables
from terret.foundation.errors import Kind, TerretError
from terret.v1.choice_pb2 import Preference
from terret.v1.common_pb2 import Mode, Usage
from terret.v1.events_pb2 import Event
from terret.v1.runs_pb2 import (
    ImageFile,
    ListRunsRequest,
    ListRunsResponse,
    ResolveSkillsRequest,
    ResolveSkillsResponse,
    Run,
    StartRunRequest,
)
from terret.v1.sessions_pb2 import (
    GetSessionRequest,
    ListSessionsRequest,
    ListSessionsResponse,
    ListWorkspacesRequest,
    RegisterWorkspaceRequest,
    Session,
    Workspace,
)

RECENT_RUNS = 3


class Conversation:
    def __init__(self, client: Connection, options: Options) -> None:
        self.client = client
        self.mode = options.mode or ModeName.ASK
        # A mode that nobody named must not keep a message from steering a freer run.
        self._default_mode = None if options.mode else ModeName.ASK
        # A preference means nothing to a model that was named earlier, or in the settings.
        self.model = options.model or ("auto" if options.preference else "")
        self.preference = options.preference
        self.budget_usd = options.budget_usd
        self.local_only = self._asked_local_only = options.local_only
        self.factual = options.factual
        self.workspace = Workspace()
        # It has no id until the first run.
        self.session = Session()
        # Runs that have yet to be shown, newest first: the last of a session that was taken up again.
        self.recent: list[Run] = []
        self.more_runs = False
        # Input that goes with the next message.
        self.piped = ""
        # The next message is a question to research.
        self.research = False
        self.images = [read_image(name) for name in options.images]
        self.skills = [well_formed(name) for name in options.skills]

    @classmethod
    async def open(cls, client: Connection, options: Options) -> Self:
        self = cls(client, options)
        session_id = options.session_id
        if options.workspace is not None or not session_id:
            self.workspace = await find_workspace(client, options.workspace, lend_shell=True)
        if options.resume:
            newest = ListSessionsRequest(workspace_id=self.workspace.workspace_id, limit=1)
            if not (sessions := (await client.call(newest, ListSessionsResponse)).sessions):
                message = f"There is no session to continue in {self.workspace.path}. Leave out --continue."
                raise TerretError(Kind.NOT_FOUND, message)
            session_id = sessions[0].session_id
        if session_id:
            await self.take_up(session_id)
        return self

    async def take_up(self, session_id: str) -> None:
        session = await self.client.call(GetSessionRequest(session_id=session_id), Session)
        if self.workspace.workspace_id not in ("", session.workspace_id):
            message = (
                f"That session is in {session.workspace}. Open it with `terret chat --session {session_id}` alone."
            )
            raise TerretError(Kind.INVALID, message)
        page = await self.client.call(ListRunsRequest(session_id=session_id, limit=RECENT_RUNS), ListRunsResponse)
        self.session, self.recent, self.more_runs = session, list(page.runs), bool(page.next_cursor)
        self.workspace = Workspace(workspace_id=session.workspace_id, path=session.workspace)
        self.local_only = self._asked_local_only or session.local_only

    @property
    def session_id(self) -> str:
        """For what needs a session to have begun."""
        if not self.session.session_id:
            raise TerretError(Kind.INVALID, "This session has not begun. Send a message, or choose one with /sessions.")
        return self.session.session_id

    @property
    def unfinished(self) -> Run | None:
        """The run that was still going on when the session was taken up."""
        return next((run for run in self.recent if not run.HasField("finished_at")), None)

    async def use_skills(self, names: list[str]) -> list[str]:
        """Has them go with the next message, and gives their exact names. Raises where one cannot be used."""
        request = ResolveSkillsRequest(
            skills=names,
            workspace_id=self.workspace.workspace_id,
            session_id=self.session.session_id,
            local_only=self.local_only,
        )
        exact = [skill.name for skill in (await self.client.call(request, ResolveSkillsResponse)).skills]
        self.skills = list(dict.fromkeys([name for name in self.skills if name not in names] + exact))
        return exact

    async def start(self, prompt: str, *, unattended: bool = False, key: str = "") -> Run:
        request = StartRunRequest(
            prompt=prompt,
            input=self.piped,
            session_id=self.session.session_id,
            workspace_id="" if self.session.session_id else self.workspace.workspace_id,
            mode=codec.enum_number(Mode, "" if self.mode == self._default_mode else self.mode),
            model=self.model,
            preference=codec.enum_number(Preference, self.preference or ""),
            budget_usd=self.budget_usd,
            images=self.images,
            skills=self.skills,
            local_only=self.local_only,
            research=self.research,
            factual=self.factual,
            unattended=unattended,
            idempotency_key=key,
            environment={} if team_url() else shell_variables(),
        )
        run = await self.client.call(request, Run)
        self.session.session_id, self.piped, self.images, self.skills = run.session_id, "", [], []
        self.research = False
        return run

    def count(self, event: Event) -> None:
        """Keeps the status line up during a turn. The server's own totals replace these at its end."""
        session = self.session
        if event.HasField("made_local_only"):
            # The model that was named may be a cloud one.
            self.local_only, self.model = True, self.model if self.model == "auto" else ""
        if event.HasField("compacted"):
            usage, session.context_used = event.compacted.usage, event.compacted.tokens_after
        elif event.HasField("message"):
            usage = event.message.usage
            session.context_used = usage.input_tokens + usage.output_tokens
        elif event.HasField("child_finished"):
            result = event.child_finished.result
            usage = Usage(cost_usd=result.cost_usd, estimated=result.estimated, unpriced=result.unpriced)
        else:
            return
        session.cost_usd += usage.cost_usd
        session.estimated |= usage.estimated
        session.unpriced |= usage.unpriced

    async def refresh(self) -> None:
        if self.session.session_id:
            self.session = await self.client.call(GetSessionRequest(session_id=self.session.session_id), Session)


def read_image(name: str) -> ImageFile:
    path = Path(os.path.expanduser(name))
    try:
        with path.open("rb") as file:
            data = file.read(MAX_IMAGE_BYTES + 1)
    except OSError as error:
        raise TerretError(Kind.INVALID, f"The image {name} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_IMAGE_BYTES:
        raise TerretError(Kind.TOO_LARGE, f"The image {name} is over {MAX_IMAGE_BYTES >> 20} MiB.")
    return ImageFile(name=well_formed(path.name), data=data)


def shell_variables() -> dict[str, str]:
    from terret.foundation.settings import load_settings

    variables = allowed_variables(os.environ, load_settings().sandbox.variables)
    return {well_formed(name): well_formed(value) for name, value in variables.items()}


async def find_workspace(client: Client, name: str | None, *, lend_shell: bool = False) -> Workspace:
    """Without a name, the current folder's. With `lend_shell`, dashboard runs there get this shell's toolchain."""
    if team_url():
        return await _team_workspace(client, name)
    folder = Path(os.path.expanduser(name or ".")).absolute()
    if well_formed(str(folder)) != str(folder):
        raise TerretError(Kind.INVALID, f"The name of {well_formed(str(folder))} is not UTF-8. Rename the folder.")
    if not folder.is_dir() or folder.resolve().is_relative_to(paths.workspace_root()):
        if len(matches := _named(await _all_workspaces(client), name, folder.resolve())) == 1:
            return matches[0]
        if not folder.is_dir():
            raise TerretError(Kind.INVALID, f"{folder} is not a folder. Give --workspace a folder that exists.")
    request = RegisterWorkspaceRequest(path=str(folder.resolve()), environment=shell_variables() if lend_shell else {})
    return await client.call(request, Workspace)


async def _all_workspaces(client: Client) -> list[Workspace]:
    listed = client.pages(ListWorkspacesRequest())
    return [each async for page in listed for each in page.workspaces]


def _named(known: list[Workspace], name: str | None, folder: Path) -> list[Workspace]:
    wanted = (name or "").rstrip("/")
    return [each for each in known if wanted in (each.workspace_id, each.path, each.name) or each.path == str(folder)]


async def _team_workspace(client: Client, name: str | None) -> Workspace:
    """Without a name it is the one at this folder's path, and never a guess: its files are not the ones here."""
    known = await _all_workspaces(client)
    if len(matches := _named(known, name, Path(name or ".").absolute())) == 1:
        return matches[0]
    if not known:
        raise TerretError(
            Kind.NOT_FOUND, f"{client.url} has no workspace of yours. Make one with `terret workspaces add URL`."
        )
    problem = "several workspaces named" if matches else "no workspace"
    choices = "".join(f"\n  {each.workspace_id}  {each.name}  {each.url or each.path}" for each in matches or known)
    raise TerretError(
        Kind.INVALID, f"{client.url} has {problem} {name or os.getcwd()}. Give --workspace one of these:{choices}"
    )
