"""`terret check`."""

import asyncio
import math
import shlex
import sys
import time

from terret.cli.confirming import confirmed
from terret.cli.connection import connect, team_url
from terret.cli.conversation import find_workspace, shell_variables
from terret.cli.listing import local_time, print_json, remark
from terret.cli.text import duration, plain, visible
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.v1 import checks_pb2 as pb

# A shorter wait is not worth a word.
_QUIET_SECONDS = 3
_LOOK_SECONDS = 0.25


async def _settings(client: Client, folder: str | None) -> tuple[str, pb.Checks]:
    workspace_id = (await find_workspace(client, folder)).workspace_id
    return workspace_id, await client.call(pb.ListChecksRequest(workspace_id=workspace_id), pb.Checks)


async def _none_set(client: Client, workspace_id: str) -> TerretError:
    found = await client.call(pb.SuggestCheckCommandsRequest(workspace_id=workspace_id), pb.CheckSuggestions)
    lines = [f"terret check --set {shlex.quote(each.command)}    # from {each.source}" for each in found.suggestions]
    choices = "".join(f"\n  {line}" for line in lines or ["terret check --set COMMAND"])
    return TerretError(Kind.CONFLICT, f"This workspace has no check command. Set one:{choices}")


async def store(
    folder: str | None, command: str | None, timeout: int | None, after_runs: bool | None, as_json: bool
) -> None:
    """What is not given stays as it is."""
    async with connect() as client:
        workspace_id, known = await _settings(client, folder)
        if command is None and not known.command.command:
            raise await _none_set(client, workspace_id)
        request = pb.SetCheckCommandRequest(
            workspace_id=workspace_id,
            command=known.command.command if command is None else command,
            timeout_seconds=timeout or known.command.timeout_seconds,
            after_runs=known.command.after_runs if after_runs is None else after_runs,
        )
        stored = await client.call(request, pb.CheckCommand)
    if as_json:
        print_json(stored)
    elif stored.command:
        also = ", as does each run that changes files" * stored.after_runs
        print(f"`terret check` runs `{visible(stored.command)}` for up to {duration(stored.timeout_seconds)}{also}.")
    else:
        print("This workspace has no check command now.")


async def stop(folder: str | None, as_json: bool) -> None:
    async with connect() as client:
        workspace_id = (await find_workspace(client, folder)).workspace_id
        stopped = await client.call(pb.StopCheckRequest(workspace_id=workspace_id), pb.StopCheckResponse)
    if as_json:
        print_json(stopped)
    else:
        print("Stopping the check." if stopped.check_id else "No check is at work.")


async def run(folder: str | None, unsandboxed: bool, as_json: bool) -> int:
    async with connect() as client:
        workspace_id, known = await _settings(client, folder)
        if not (command := known.command.command):
            raise await _none_set(client, workspace_id)
        if known.sandbox_problem and not unsandboxed:
            if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
                raise TerretError(Kind.CONFLICT, f"{known.sandbox_problem} To run it all the same, add --unsandboxed.")
            remark(known.sandbox_problem)
            question = f"Run `{visible(command)}` with no sandbox, and so with all your rights?"
            if not (unsandboxed := await confirmed(question, "Running it")):
                return 1
        request = pb.StartCheckRequest(workspace_id=workspace_id, command=command, unsandboxed=unsandboxed)
        request.environment.update({} if team_url() else shell_variables())
        check = await client.call(request, pb.Check)
        remark(f"$ {visible(command)}")
        try:
            return _report(await _follow(client, workspace_id, check.check_id, as_json), as_json)
        except asyncio.CancelledError:
            await client.call(pb.StopCheckRequest(workspace_id=workspace_id), pb.StopCheckResponse)
            raise


async def show_last(folder: str | None, as_json: bool) -> int:
    async with connect() as client:
        workspace_id = (await find_workspace(client, folder)).workspace_id
        output = await _follow(client, workspace_id, "", as_json)
        request = pb.CompareCheckRequest(workspace_id=workspace_id, check_id=output.check.check_id)
        changed = (await client.call(request, pb.CheckComparison)).files_changed
    status = _report(output, as_json)
    remark(f"That was at {local_time(output.check.finished_at)}.{' Files have changed since.' * changed}")
    return status


async def _follow(client: Client, workspace_id: str, check_id: str, as_json: bool) -> pb.CheckOutput:
    """Prints the output as it comes. For JSON, it is read once more at the end."""
    request = pb.ReadCheckOutputRequest(workspace_id=workspace_id, check_id=check_id)
    tell_at = time.monotonic() + _QUIET_SECONDS
    while True:
        piece = await client.call(request, pb.CheckOutput)
        if not as_json:
            if piece.offset > request.offset:
                remark(f"[{piece.offset - request.offset:,} characters are no longer kept.]")
            print(plain(piece.text), end="", flush=True)
        request.check_id, request.offset = piece.check.check_id, piece.next_offset
        if piece.check.HasField("finished_at"):
            break
        if piece.check.status == pb.CHECK_STATUS_WAITING and time.monotonic() > tell_at:
            tell_at = math.inf
            remark("Waiting for another change to this workspace to end.")
        await asyncio.sleep(_LOOK_SECONDS)
    request.offset = 0
    return await client.call(request, pb.CheckOutput) if as_json else piece


def _report(output: pb.CheckOutput, as_json: bool) -> int:
    check = output.check
    if as_json:
        print_json(output)
    else:
        took = duration((check.finished_at.ToDatetime() - check.started_at.ToDatetime()).total_seconds())
        status = enum_name(pb.CheckStatus, check.status).replace("_", " ").capitalize()
        code = f" with exit code {check.exit_code}" * bool(check.exit_code)
        remark(f"{status}{code} after {took}: `{visible(check.command)}`. {check.note}".rstrip())
    return int(check.status != pb.CHECK_STATUS_PASSED)
