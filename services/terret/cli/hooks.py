"""Lists, adds and trusts hooks."""

from terret.cli.confirming import confirmed
from terret.cli.connection import connect, start_and_connect
from terret.cli.conversation import find_workspace
from terret.cli.listing import print_json, print_list, remark
from terret.cli.mcp import place
from terret.cli.text import one_line, visible
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.foundation.hook_config import BEFORE, label
from terret.v1 import hooks_pb2 as pb


async def all_hooks(client: Client, workspace_id: str = "") -> pb.Hooks:
    found = await client.call(pb.ListHooksRequest(workspace_id=workspace_id, limit=500), pb.Hooks)
    if cursor := found.next_cursor:
        # Even with those that are gone, there are too few for a third page.
        rest = pb.ListHooksRequest(workspace_id=workspace_id, limit=500, cursor=cursor)
        found.hooks.extend((await client.call(rest, pb.Hooks)).hooks)
    return found


def when(hook: pb.Hook) -> str:
    return " ".join(filter(None, [hook.event, hook.matcher, hook.condition and f"if {hook.condition}"]))


async def show_all(workspace: str | None, as_json: bool) -> None:
    async with connect() as client:
        found = await all_hooks(client, await place(client, workspace))
    rows = [
        [each.name, each.file or "you", enum_name(pb.HookState, each.state), when(each), label(each)]
        for each in found.hooks
    ]
    none = "There is no hook. Add one with `terret hooks add`."
    print_list(found.hooks, ["HOOK", "FROM", "STATE", "WHEN", "COMMAND"], rows, none, "", as_json)
    for why in found.skipped:
        remark(one_line(f"Skipped: {why}"))
    if any(each.state != pb.HOOK_STATE_ACTIVE for each in found.hooks):
        remark("Only active hooks run. Review the others with `terret hooks trust`.")


async def add(event: str, matcher: str, command: str, seconds: int, condition: str, as_json: bool) -> None:
    request = pb.AddHookRequest(
        event=event, matcher=matcher, command=command, timeout_seconds=seconds, condition=condition
    )
    async with await start_and_connect() as client:
        hook = await client.call(request, pb.Hook)
    print_json(hook) if as_json else print(one_line(f"Added {hook.name}: {when(hook)}: {label(hook)}"))


async def remove(name: str) -> None:
    async with connect() as client:
        hook = await client.call(pb.RemoveHookRequest(name=name), pb.Hook)
    print(one_line(f"Removed {hook.name}: {when(hook)}: {label(hook)}"))


async def trust(workspace: str | None, yes: bool) -> int:
    async with await start_and_connect() as client:
        workspace_id = (await find_workspace(client, workspace, lend_shell=True)).workspace_id
        found = await all_hooks(client, workspace_id)
        if not found.digest:
            raise TerretError(Kind.NOT_FOUND, " ".join(["This workspace has no hook to trust.", *found.skipped[:3]]))
        print(visible("\n".join(_terms(found))))
        if not (yes or await confirmed("Trust these hooks?", "What they do")):
            return 1
        await client.call(pb.TrustHooksRequest(workspace_id=workspace_id, digest=found.digest), pb.Hooks)
    print("Trusted. A hook stops when it or one of its scripts changes, until you trust it again.")
    return 0


def _terms(found: pb.Hooks) -> list[str]:
    lines = []
    for hook in found.hooks:
        if hook.file or hook.programs or hook.state != pb.HOOK_STATE_ACTIVE:
            state = enum_name(pb.HookState, hook.state)
            lines.append(one_line(f"{when(hook)} ({hook.file or 'your own'}; {state})"))
            lines += [f"    {line}" for line in hook.command.split("\n")]
        if hook.state == pb.HOOK_STATE_GONE:
            lines.append(f"  Its file no longer has it{', so this removes a guard' * (hook.event == BEFORE)}.")
        elif hook.programs:
            lines.append(one_line(f"  It runs these files, as they are now: {', '.join(sorted(hook.programs))}"))
    lines += [one_line(f"Skipped: {why}") for why in found.skipped]
    return [*lines, "", "Hooks run unasked, in the sandbox, with no network. Some can change the workspace."]


async def revoke(workspace: str | None) -> None:
    async with connect() as client:
        workspace_id = (await find_workspace(client, workspace)).workspace_id
        await client.call(pb.DistrustHooksRequest(workspace_id=workspace_id), pb.Hooks)
    print("This workspace's hooks are no longer trusted.")
