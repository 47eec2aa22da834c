"""Turns a prompt such as `/review 12` into what its command says."""

import re
import secrets
import shlex
from contextlib import nullcontext

import orjson

from terret.agent_runtime.browsing.access import Access, open_workspace
from terret.agent_runtime.commands import library, template
from terret.agent_runtime.privacy import by_place
from terret.agent_runtime.store import sessions
from terret.agent_runtime.store.no_folder import NO_FOLDER
from terret.agent_runtime.turn import notice
from terret.foundation import live_settings
from terret.foundation.command_files import BUILT_IN, MAX_NAME, NAME
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1.catalog_pb2 import ListModelsRequest, ListModelsResponse
from terret.v1.events_pb2 import CommandUsed, Event, RunStarted, ToolCalled
from terret.v1.runs_pb2 import StartRunRequest

# A path has a second slash, and so is no command.
_TYPED = re.compile(rf"\s*/({NAME})(?:\s+(.*))?", re.DOTALL)


async def expand(pool: Pool, peers: Peers, caller: Caller, request: StartRunRequest) -> RunStarted | None:
    """None for a prompt that names no command. It sets the request's model, where that is open."""
    typed = _TYPED.fullmatch(request.prompt)
    if not typed or len(name := typed[1].lower()) > MAX_NAME or name in BUILT_IN:
        return None
    workspace_id, local_only = request.workspace_id, request.local_only
    if request.session_id:
        session = await sessions.get(pool, caller.owner, request.session_id)
        workspace_id, local_only = session.workspace_id, local_only or session.local_only
    query = "SELECT path = $2 FROM workspaces WHERE id = $1"
    has_folder = workspace_id and not await pool.fetchval(query, as_text(workspace_id), str(NO_FOLDER))
    access = await open_workspace(pool, peers, caller, workspace_id) if has_folder else None
    if not (entry := _named(await library.entries(pool, caller.owner, access), name)):
        return None
    try:
        async with access.reading() if access and entry.source != library.OWN else nullcontext():
            definition = await library.read(pool, caller.owner, access, entry)
        prompt, lines = template.fill(definition, (typed[2] or "").strip())
        if not prompt:
            raise TerretError(Kind.INVALID, "It needs an argument.")
    except TerretError as error:
        raise TerretError(error.kind, f"/{entry.name} cannot be used. {error.message}") from None
    used = CommandUsed(typed=request.prompt, name=entry.name, allowed_tools=definition.allowed_tools, shell_lines=lines)
    used.file = "" if entry.source == library.OWN else entry.source
    if definition.model.lower() not in ("", "inherit", "auto") and request.model in ("", "auto"):
        # A model decides where the conversation is sent and what it costs, which is not for a repository to say.
        if not used.file:
            used.model = await _model(peers, caller, definition.model, local_only or _is_private(access))
        request.model = used.model or request.model
        used.missing_model = "" if used.model else definition.model
    return RunStarted(prompt=prompt, command=used)


def _named(entries: list[library.Entry], name: str) -> library.Entry | None:
    """One in a subfolder also goes by its file's name alone."""
    if exact := next((each for each in entries if each.name == name), None):
        return exact
    short = [each for each in entries if each.name.endswith(f":{name}") and not each.problem]
    if len(short) > 1:
        raise TerretError(Kind.INVALID, f"/{name} could be {' or '.join(f'/{each.name}' for each in short[:5])}.")
    return short[0] if short else None


def _is_private(access: Access | None) -> bool:
    return bool(access and by_place(live_settings.current().privacy, access.workspace.root))


async def _model(peers: Peers, caller: Caller, wanted: str, local_only: bool) -> str:
    """A file from another tool has an id without its provider, or a family such as `haiku`."""
    listed = await peers.call(ListModelsRequest(local_only=local_only, cached=True), ListModelsResponse, caller)
    names, wanted = [model.name for model in listed.models], wanted.lower()
    exact = [name for name in names if f"/{name.lower()}".endswith(f"/{wanted}")]
    return exact[0] if exact else max((name for name in names if wanted in re.split(r"\W", name.lower())), default="")


def opening_events(command: CommandUsed) -> list[Event]:
    """Its shell lines are calls that Terret makes for the model, and are decided as any other."""
    why = (
        f"A workspace's command cannot choose one. `terret commands add {shlex.quote(command.file)}` makes it your own."
        if command.file
        else "This run cannot have it."
    )
    missing = f"/{command.name} names the model {command.missing_model}, which was passed over. {why}"
    calls = [
        ToolCalled(call_id=f"c{secrets.token_hex(4)}", name="shell", arguments=orjson.dumps({"command": line}).decode())
        for line in command.shell_lines
    ]
    return [notice(missing)] * bool(command.missing_model) + [Event(tool_called=call) for call in calls]
