"""The tool that runs a shell command."""

import asyncio
import os
import re
from dataclasses import replace
from typing import Any

from pydantic import Field

from terret.agent_runtime.tools.background import news, state
from terret.agent_runtime.tools.base import Arguments, Outcome, Plan, Tool, ToolContext
from terret.agent_runtime.tools.git_commands import git_needs
from terret.agent_runtime.tools.wording import listed, one_line
from terret.agent_runtime.workspace import background, sandbox
from terret.agent_runtime.workspace.limits import current_limits
from terret.agent_runtime.workspace.reach import Reach, describe, resolve_opening
from terret.agent_runtime.workspace.text import printable
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import within_any
from terret.v1.approvals_pb2 import ACCESS_COMMAND, ACCESS_READ, Intent

DEFAULT_SECONDS = 120
MAX_SECONDS = 3600
# Linux passes at most 128 KiB in one argument.
MAX_COMMAND_BYTES = 120_000
MAX_CHANGED_FILES = 1000
# The instruction files of this many folders that a command changed are looked for.
_MAX_FOLDERS = 50

NO_NETWORK = re.compile(
    r"network is unreachable|could(n't| not) resolve|name resolution|name or service not known|ENOTFOUND|EAI_AGAIN"
    r"|ENETUNREACH|dns error|UnknownHostException|dial tcp|failed to connect to|temporary failure resolving"
    r"|from versions: none",
    re.IGNORECASE,
)
_REFUSED = re.compile(r"connection refused|ECONNREFUSED|failed to connect", re.IGNORECASE)
_READ_ONLY = re.compile(r"^.*(?:read-only file system|EROFS|device or resource busy).*$", re.IGNORECASE | re.MULTILINE)
_ELSEWHERE = (
    "A background command runs on another of the server's machines, where its ports cannot be reached from here. "
    "To use it, stop it and start it again."
)


class Shell(Arguments):
    command: str = Field(min_length=1, description="A bash command.")
    read_only: bool = Field(False, description="Mount the workspace read-only. It then runs without asking the user.")
    timeout: float = Field(DEFAULT_SECONDS, gt=0, le=MAX_SECONDS, description="In seconds.")
    background: bool = Field(False, description="Leave it running, as for a server. Later commands can reach it.")
    network: bool = Field(False, description="Ask the user for the network.")
    git_write: bool = Field(False, description="Ask the user to let it change .git, as a commit does.")
    read_paths: list[str] = Field([], max_length=20, description="Ask to read these outside paths or secret files.")
    write_paths: list[str] = Field([], max_length=20, description="Ask to change these outside paths or secret files.")


def bash(command: str) -> list[str]:
    return ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", "--", command]


async def _plan(arguments: Shell, ctx: ToolContext) -> Plan:
    workspace, command = ctx.workspace, arguments.command
    if "\0" in command or len(command.encode()) > MAX_COMMAND_BYTES:
        raise TerretError(
            Kind.INVALID, f"A command has no NUL and at most {MAX_COMMAND_BYTES:,} bytes. Use write_file for long text."
        )
    if arguments.network and workspace.local_only:
        raise TerretError(Kind.FORBIDDEN, "This session is local-only, so the network cannot be opened.")
    sandboxed = await sandbox.is_sandboxed(workspace)
    needs = await asyncio.to_thread(git_needs, command, workspace)
    git_write = arguments.git_write or needs.write
    if arguments.background:
        if git_write:
            raise TerretError(Kind.INVALID, "A background command cannot change .git. Run that part by itself.")
        background.check_room(workspace.session_id)
    bundles = await ctx.skills.mounts(command) if ctx.skills else {}
    outside = [path for path in arguments.read_paths if not within_any(os.path.normpath(path), bundles)]
    reach = Reach(
        writable=git_write or not arguments.read_only,
        network=arguments.network,
        git_write=git_write,
        read_paths=_openings(workspace, outside, write=False),
        write_paths=_openings(workspace, arguments.write_paths, write=True),
        bundles=tuple(bundles.items()),
    )
    # With no sandbox all is open, and a list of some of it would mislead.
    opens = describe(workspace, reach) if sandboxed else []
    reads = sandboxed and not reach.writable and not opens and not arguments.background

    async def run() -> Outcome:
        program = sandbox.Program(bash(command), arguments.timeout, sandboxed, reach, ctx.show)
        if arguments.background:
            return _report_start(await background.start(workspace, command, program), reach, ctx)
        running = [each for each in background.commands(workspace.session_id) if each.running]
        # A command that nobody is asked about must not get a server to do what it may not do itself.
        joins = not reach.network and not (reads and any(each.network and not each.harmless for each in running))
        with background.network_of(running if joins else []) as loopback:
            finished = await sandbox.run(workspace, replace(program, loopback=loopback))
        apart = sandboxed and any(not joins if each.network else not reach.network for each in running)
        outcome = _report(finished, arguments.timeout, reach if sandboxed else None, workspace, apart)
        if outcome.failed and any(each.elsewhere for each in running):
            return replace(outcome, text=f"{outcome.text}\n[{_ELSEWHERE}]")
        return outcome

    intent = Intent(
        access=ACCESS_READ if reads else ACCESS_COMMAND,
        summary=f"{'Keep running in the background:' if arguments.background else 'Run'} {one_line(command)}",
        background=arguments.background,
        command=command,
        opens=opens,
        unsandboxed=not sandboxed,
        secret=needs.secret,
        network=reach.network,
        git_write=reach.git_write,
        read_paths=map(printable, reach.read_paths),
        write_paths=map(printable, reach.write_paths),
    )
    return Plan(intent, run)


def _openings(workspace: Workspace, paths: list[str], *, write: bool) -> tuple[str, ...]:
    return tuple(sorted({resolve_opening(workspace, path, write=write) for path in paths} - {""}))


def _report_start(command: background.Command, reach: Reach, ctx: ToolContext) -> Outcome:
    text = news(command, ctx)
    if command.running:
        return Outcome(text, f"running as background command {command.number}")
    failed = command.code != 0
    hints = _hints(text, reach, ctx.workspace) if failed and command.network else []
    return Outcome(text + "".join(f"\n[{hint}]" for hint in hints), state(command), failed)


def _report(
    finished: sandbox.Finished, timeout: float, reach: Reach | None, workspace: Workspace, apart: bool
) -> Outcome:
    """`apart` says that a background command is on another network than this one was."""
    done, changed = finished.exit, finished.changed_files
    output = done.output.text()
    notes = []
    if done.timed_out:
        notes.append(f"Stopped after {timeout:g} seconds. Set timeout if it needs longer, up to {MAX_SECONDS}.")
    elif done.exceeded:
        notes.append(f"Stopped, since {done.exceeded}.")
    elif done.code:
        notes.append(f"Exit code {done.code}.")
    elif not output:
        notes.append("Exit code 0, and no output.")
    if reach and (done.code or done.timed_out):
        notes += _hints(output[-20_000:], reach, workspace)
    if apart and (_REFUSED.search(output[-20_000:]) or (done.code and not output)):
        notes.append(
            "To reach a background command's ports, leave out read_only, and set network only if that one did."
        )
    if finished.kept_from_git:
        notes.append(
            f"These files are masked, so git left out any changes to them and cannot merge or check them out: "
            f"{listed(finished.kept_from_git)}. To ask for one, name it in write_paths."
        )
    if finished.disarmed:
        notes.append(
            "The command left git settings or hooks that could run code outside the sandbox. They were set aside as "
            f"{listed(finished.disarmed)}. If they are wanted, tell the user, who can put them back."
        )
    if len(changed) > MAX_CHANGED_FILES:
        notes.append(f"It changed {len(changed):,} files. The run's record lists the first {MAX_CHANGED_FILES:,}.")
    gap = "\n" if notes and output and not output.endswith("\n") else ""
    return Outcome(
        output + gap + "\n".join(f"[{note}]" for note in notes),
        "timed out" if done.timed_out else "over a limit" if done.exceeded else f"exit code {done.code}",
        failed=done.timed_out or done.code != 0,
        changed_files=changed[:MAX_CHANGED_FILES],
        folders=sorted({os.path.dirname(path) or "." for path in changed}, key=_depth)[:_MAX_FOLDERS],
    )


def _depth(folder: str) -> tuple[int, str]:
    return folder.count("/"), folder


def _hints(output: str, reach: Reach, workspace: Workspace) -> list[str]:
    hints = []
    if not reach.network and NO_NETWORK.search(output):
        way = "This session is local-only." if workspace.local_only else "To ask for it, set network."
        hints.append(f"The sandbox has no network. {way}")
    if refusals := "".join(_READ_ONLY.findall(output)):
        if ".git" in refusals and not reach.git_write:
            hints.append(".git is read-only. To ask to change it, set git_write.")
        elif not reach.writable:
            hints.append("The workspace was mounted read-only. To change it, leave out read_only.")
        else:
            hints.append("Secret files and all outside the workspace are read-only. To ask for one, set write_paths.")
    if "permission denied" in output.lower() and os.geteuid() == 0 and (owner := workspace.root.stat().st_uid):
        hints.append(
            f"The workspace belongs to user {owner}, and Terret runs as root, which has no special rights in the "
            "sandbox. Tell the user to run Terret as the workspace's owner. File tools still work."
        )
    if note := current_limits().note():
        hints.append(note)
    return hints


TOOLS: list[Tool[Any]] = [
    Tool(
        "shell",
        "Run a command in the workspace's folder, in a sandbox with no network and with .git read-only. "
        "Only changes to the workspace last: /tmp, ~, variables and processes end with the command.",
        Shell,
        _plan,
    )
]
