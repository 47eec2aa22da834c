"""The RPCs about a workspace's check."""

from dataclasses import dataclass

from terret.agent_runtime.browsing.access import open_workspace
from terret.agent_runtime.checks import command, store
from terret.agent_runtime.checks.runner import Runner
from terret.agent_runtime.checks.suggestions import suggest
from terret.agent_runtime.store import environments, workspaces
from terret.agent_runtime.tools.shell import MAX_SECONDS
from terret.agent_runtime.workspace import sandbox
from terret.foundation import live_settings
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import checks_pb2 as pb

DEFAULT_SECONDS = 600
MAX_COMMAND_CHARACTERS = 4000


@dataclass(frozen=True)
class CheckHandlers:
    pool: Pool
    peers: Peers
    runner: Runner

    def table(self) -> Handlers:
        return {
            pb.ListChecksRequest: self.list_checks,
            pb.SuggestCheckCommandsRequest: self.suggest,
            pb.SetCheckCommandRequest: self.set_command,
            pb.StartCheckRequest: self.start,
            pb.StopCheckRequest: self.stop,
            pb.ReadCheckOutputRequest: self.read,
            pb.CompareCheckRequest: self.compare,
        }

    async def _owned(self, workspace_id: str, caller: Caller) -> str:
        await workspaces.root_of(self.pool, caller.owner, workspace_id)
        return workspace_id

    async def list_checks(self, request: pb.ListChecksRequest, caller: Caller) -> pb.Checks:
        rows = await store.latest(self.pool, await self._owned(request.workspace_id, caller))
        if not all(row["finished_at"] for row in rows):
            self.runner.watch()
        return pb.Checks(
            checks=map(store.as_check, rows),
            command=await store.command_of(self.pool, request.workspace_id),
            sandbox_problem=await sandbox.sandbox_problem(),
        )

    async def suggest(self, request: pb.SuggestCheckCommandsRequest, caller: Caller) -> pb.CheckSuggestions:
        access = await open_workspace(self.pool, self.peers, caller, request.workspace_id)
        async with access.reading():
            return pb.CheckSuggestions(suggestions=await suggest(access.workspace))

    async def set_command(self, request: pb.SetCheckCommandRequest, caller: Caller) -> pb.CheckCommand:
        workspace_id, text = await self._owned(request.workspace_id, caller), request.command.strip()
        if "\0" in text or len(text) > MAX_COMMAND_CHARACTERS:
            raise TerretError(
                Kind.INVALID, f"A check command has no NUL and at most {MAX_COMMAND_CHARACTERS:,} characters."
            )
        if not 0 <= request.timeout_seconds <= MAX_SECONDS:
            raise TerretError(Kind.INVALID, f"The time limit must be between 1 and {MAX_SECONDS} seconds.")
        given = pb.CheckCommand()
        if text:
            seconds = request.timeout_seconds or DEFAULT_SECONDS
            given = pb.CheckCommand(command=text, timeout_seconds=seconds, after_runs=request.after_runs)
        if given.after_runs:
            access = await open_workspace(self.pool, self.peers, caller, workspace_id)
            await command.check_sandbox(access.workspace, agreed=False)
        await store.set_command(self.pool, caller.owner, workspace_id, given)
        return given

    async def start(self, request: pb.StartCheckRequest, caller: Caller) -> pb.Check:
        access = await open_workspace(self.pool, self.peers, caller, request.workspace_id)
        given = await store.command_of(self.pool, access.workspace_id)
        if not given.command:
            raise TerretError(Kind.CONFLICT, "This workspace has no check command. Set one with `terret check --set`.")
        if request.command not in ("", given.command):
            raise TerretError(Kind.CONFLICT, "The check command has been changed since you saw it. Look at it again.")
        sandboxed = await command.check_sandbox(access.workspace, request.unsandboxed)
        async with access.allowing(command.intent_of(given.command, sandboxed)):
            variables = environments.checked(request.environment, live_settings.current().sandbox.variables)
        if variables:
            await environments.remember(self.pool, access.workspace_id, variables)
        check = await self.runner.start(caller.owner, access.workspace_id, given, unsandboxed=not sandboxed)
        check = check or await store.one(self.pool, access.workspace_id, "")
        if check["command"] != given.command:
            raise TerretError(Kind.CONFLICT, "A check with the earlier command is still at work. Stop it first.")
        return store.as_check(check)

    async def stop(self, request: pb.StopCheckRequest, caller: Caller) -> pb.StopCheckResponse:
        workspace_id = await self._owned(request.workspace_id, caller)
        self.runner.watch()
        return pb.StopCheckResponse(check_id=await store.ask_to_stop(self.pool, workspace_id))

    async def read(self, request: pb.ReadCheckOutputRequest, caller: Caller) -> pb.CheckOutput:
        if request.offset < 0:
            raise TerretError(Kind.INVALID, "offset cannot be negative.")
        # The check is read first, and all its output is stored before its end is.
        row = await store.one(self.pool, await self._owned(request.workspace_id, caller), request.check_id)
        if not row["finished_at"]:
            self.runner.watch()
        start, text = await store.output(self.pool, row["id"], request.offset)
        return pb.CheckOutput(text=text, check=store.as_check(row), offset=start, next_offset=start + len(text))

    async def compare(self, request: pb.CompareCheckRequest, caller: Caller) -> pb.CheckComparison:
        access = await open_workspace(self.pool, self.peers, caller, request.workspace_id)
        if not (then := (await store.one(self.pool, access.workspace_id, request.check_id))["files_digest"]):
            return pb.CheckComparison()
        async with access.reading():
            return pb.CheckComparison(files_changed=command.summed(await command.stamps(access.workspace)) != then)
