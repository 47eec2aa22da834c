"""Runs a program on a workspace: in the sandbox where there is one, with the checks that go before and after."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from terret.agent_runtime.workspace import aftercare, disarm, git_view, keeper, process, watch
from terret.agent_runtime.workspace.enclosure import Enclosure, enclose
from terret.agent_runtime.workspace.output import LIVE_BYTES
from terret.agent_runtime.workspace.reach import Reach
from terret.agent_runtime.workspace.survey import Survey, survey_after, survey_before
from terret.agent_runtime.workspace.workspace import Workspace, check_present
from terret.foundation import sandbox_probe
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import within, within_any

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# Nobody is at a terminal to page, edit or answer.
_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}
# These name places that the sandbox does not have.
_OUTSIDE_ONLY = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "TMPDIR")

_problems: dict[str | None, str] = {}


async def sandbox_problem() -> str:
    """Why there is no sandbox here, and the fix, or "" when there is one."""
    bwrap = process.find_program("bwrap")
    if bwrap not in _problems:
        _problems[bwrap] = await sandbox_probe.sandbox_problem(bwrap)
    return _problems[bwrap]


async def require(refusal: str) -> None:
    """For what never runs without a sandbox. `refusal` says so, in a sentence."""
    if problem := await sandbox_problem():
        raise TerretError(Kind.CONFLICT, f"{refusal} {problem}")


async def why_off(workspace: Workspace) -> str:
    """Why nothing may run in a workspace, or "" where it may."""
    problem = await sandbox_problem() if workspace.shared else ""
    return problem and f"Commands are off, since this server is shared and has no sandbox. For its admin: {problem}"


async def is_sandboxed(workspace: Workspace) -> bool:
    """Whether a command would be. Refuses where it must be and cannot."""
    if reason := await why_off(workspace):
        raise TerretError(Kind.FORBIDDEN, reason)
    return not await sandbox_problem()


@dataclass(frozen=True)
class Program:
    argv: Sequence[str]
    timeout: float
    # False only where the call's intent said so, or the program runs nothing that the workspace names.
    sandboxed: bool
    reach: Reach = Reach()  # noqa: RUF009
    # Set for the model's own commands, which have the user's toolchain. Otherwise argv[0] is Terret's rg or git.
    show: Callable[[str], Awaitable[None]] | None = None
    # The private network of the session's background commands.
    loopback: Sequence[int] = ()
    # The most bytes that `show` is given at a time.
    burst: int = LIVE_BYTES
    # Gives `kept_from_git` even without `git_write`.
    names_masked: bool = False
    # A program that is given this is spoken with, so its errors are kept apart from its output.
    stdin: bytes = b""


@dataclass(frozen=True)
class Finished:
    exit: process.Exit
    changed_files: Sequence[str] = ()
    # What git would have run later, under the names that it has now.
    disarmed: Sequence[str] = ()
    # For a command that may change .git: the masked files that git would otherwise have seen.
    kept_from_git: Sequence[str] = ()


@dataclass(frozen=True)
class Lasting:
    """What a background command's keeper needs to start it and to keep it in bounds."""

    launch: keeper.Launch
    covered: Sequence[str] = ()
    check: aftercare.Check | None = None


def _job_for(workspace: Workspace, program: Program) -> process.Job:
    check_present(workspace.root)
    assert program.sandboxed or not workspace.shared or program.argv[0] == "rg"
    if workspace.local_only and program.reach.network:
        raise TerretError(Kind.FORBIDDEN, "This session is local-only, so the network cannot be opened.")
    environment = {"PATH": SYSTEM_PATH, **workspace.environment, "HOME": workspace.home, **_UNATTENDED}
    job = process.Job(program.argv, str(workspace.root), environment, program.timeout, program.show)
    return replace(job, burst=program.burst, stdin=program.stdin, errors_apart=bool(program.stdin))


async def prepare_lasting(workspace: Workspace, program: Program, scratch: Path) -> Lasting:
    """The same sandbox as `run` gives, with its stand-in files in `scratch`."""
    job = _job_for(workspace, program)
    if not program.sandboxed:
        return Lasting(process.launch_of(job))
    async with AsyncExitStack() as stack:
        job, enclosure = await _enclose(workspace, program, job, scratch, stack)
    # Git replaces its index all the time, and the copy over it hides nothing.
    indexes = {f"{found.git_dir}/index" for found in enclosure.repositories}
    covered = [path for path in enclosure.layout.covered() if path not in indexes]
    check = _check_for(enclosure, program.reach, scratch)
    check = replace(check, baseline=replace(check.baseline, lasting=True))
    return Lasting(process.launch_of(job), covered, check if enclosure.writable else None)


async def run(workspace: Workspace, program: Program) -> Finished:
    """Cancelling ends all the program's processes, and still makes the checks that follow it."""
    job = _job_for(workspace, program)

    async def watched() -> Finished:
        async with watch.watched(workspace.deadline):
            return await (_run_enclosed if program.sandboxed else _run_bare)(workspace, program, job)

    task = asyncio.create_task(watched())
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        job.stop.set()
        await asyncio.shield(asyncio.gather(task, return_exceptions=True))
        raise


def _for_own_program(job: process.Job, path: str) -> process.Job:
    """Keeps the run's PATH and LD_LIBRARY_PATH, which may lead into the workspace, away from Terret's programs."""
    kept = {name: job.environment[name] for name in ("HOME", "TZ", *_OUTSIDE_ONLY) if name in job.environment}
    environment = kept | _UNATTENDED | {"PATH": f"{os.path.dirname(path)}:{SYSTEM_PATH}"}
    return replace(job, argv=[path, *job.argv[1:]], environment=environment)


def _file_time(folder: str) -> int:
    """Now, by the coarser clock that files are stamped with."""
    with tempfile.TemporaryFile(dir=folder) as file:
        return os.fstat(file.fileno()).st_ctime_ns


def _check_wanted(job: process.Job) -> None:
    """A stop cuts the survey short, and nothing may go on from half a survey."""
    if job.stop.is_set():
        raise asyncio.CancelledError


async def _run_bare(workspace: Workspace, program: Program, job: process.Job) -> Finished:
    if not program.show:
        return Finished(await process.execute(_for_own_program(job, process.require_program(job.argv[0]))))
    before = await asyncio.to_thread(survey_before, workspace, [job.folder], job.stop.is_set)
    _check_wanted(job)
    since = _file_time(tempfile.gettempdir())
    done = await process.execute(job)
    sealed = {*before.masked_folders.values(), *before.git_dirs.values()}
    after = await asyncio.to_thread(survey_after, [job.folder], sealed, since)
    return Finished(done, _changed(workspace, before, after))


async def _enclose(
    workspace: Workspace, program: Program, job: process.Job, scratch: Path, stack: AsyncExitStack
) -> tuple[process.Job, Enclosure]:
    reach = program.reach
    enclosure = await asyncio.to_thread(enclose, workspace, reach, scratch, bool(program.show), job.stop.is_set)
    _check_wanted(job)
    layout = enclosure.layout
    if layout.shows(real := os.path.realpath(scratch)):
        layout.empty(real, writable=False)
    if program.argv[0] != "rg":
        await _prepare_git(workspace, enclosure, scratch, stack)
    if not program.show:
        job = _for_own_program(job, process.install(layout, job.argv[0]))
    environment = {name: value for name, value in job.environment.items() if name not in _OUTSIDE_ONLY}
    # A repository above the workspace is another mount, which git would not look across.
    environment |= {"GIT_CONFIG_SYSTEM": "/etc/gitconfig", "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}
    _check_wanted(job)
    job = replace(job, environment=environment, layout=layout, network=reach.network, loopback=program.loopback)
    return job, enclosure


async def _run_enclosed(workspace: Workspace, program: Program, job: process.Job) -> Finished:
    async with AsyncExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="terret-sandbox-")))
        job, enclosure = await _enclose(workspace, program, job, scratch, stack)
        kept = []
        for found in enclosure.repositories if program.reach.git_write or program.names_masked else ():
            kept += await git_view.kept_from(found, enclosure.masked, enclosure.layout, job.stop)
        if not enclosure.writable:
            return Finished(await process.execute(job), kept_from_git=[*map(workspace.relative, kept)])

        check = _check_for(enclosure, program.reach, scratch)
        await watch.perform(aftercare.owe, aftercare.stem(workspace.root), check)
        done = await process.execute(job)
        after = await asyncio.to_thread(check.look)
        disarmed = await watch.perform(aftercare.pay, _git_only(after))
    changed = _changed(workspace, enclosure.survey, after)
    return Finished(done, changed, [*map(workspace.relative, disarmed)], [*map(workspace.relative, kept)])


def _git_only(survey: Survey) -> Survey:
    return Survey(git_dirs=survey.git_dirs, git_pointers=survey.git_pointers)


def _check_for(enclosure: Enclosure, reach: Reach, scratch: Path) -> aftercare.Check:
    before = enclosure.survey
    baseline = disarm.take_baseline(_git_only(before), enclosure.outposts, reach.git_write)
    sealed = {identity for path, identity in before.masked_folders.items() if not enclosure.layout.lets_change(path)}
    sealed |= set() if reach.git_write else set(before.git_dirs.values())
    return aftercare.Check(baseline, enclosure.writable, sealed, _file_time(str(scratch)))


async def _prepare_git(workspace: Workspace, enclosure: Enclosure, scratch: Path, stack: AsyncExitStack) -> None:
    layout = enclosure.layout
    tops = [found.top for found in enclosure.repositories]
    await git_view.write_settings(workspace, scratch, enclosure.masked, tops, may_add=bool(enclosure.writable))
    layout.place(str(scratch / "gitconfig"), "/etc/gitconfig")
    for number, found in enumerate(enclosure.repositories):
        if enclosure.writable:
            await git_view.unmark(workspace, found)
        masked = [path for path in enclosure.masked if within(path, found.top)]
        shown = found.top if layout.shows(found.top) else str(workspace.root)
        if not masked and shown == found.top:
            continue
        if layout.lets_change(found.git_dir):
            await stack.enter_async_context(git_view.marked_in_place(workspace, found, masked))
            continue
        copy = scratch / f"index-{number}" / "index"
        copy.parent.mkdir()
        if await git_view.copy_index(workspace, found, masked, shown, copy):
            layout.place(str(copy), f"{found.git_dir}/index")


def _changed(workspace: Workspace, before: Survey, after: Survey) -> list[str]:
    root = [str(workspace.root)]
    gone = {path for path in before.files - after.files if within_any(path, root) and not os.path.lexists(path)}
    changed = after.touched | (after.files - before.files) | gone
    return sorted(workspace.relative(path) for path in changed if within_any(path, root))


async def unseen(_output: str) -> None:
    """The `show` of a program that nobody watches. Only one that has a `show` is given the user's toolchain."""
