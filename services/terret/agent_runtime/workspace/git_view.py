"""Makes git in the sandbox act as the user's own would, although some files are masked or out of sight.

A masked file that is tracked looks unchanged, and one that is not is ignored. So `git commit -a` and `git add -A` leave
both alone, and a merge that touches one fails. `git add -f` of a mask is refused, except where the repository gives
that file a filter, as Git LFS does.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from terret.agent_runtime.workspace import aftercare, disk, process, watch
from terret.agent_runtime.workspace.layout import Layout
from terret.agent_runtime.workspace.repository import Repository
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import secrets
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import within

# The user's settings that carry over. None of them holds a credential.
_CARRIED = (
    r"^((user|author|committer)\.(name|email)|core\.(autocrlf|eol|excludesfile)|init\.defaultbranch|pull\.(rebase|ff)"
    r"|push\.(default|autosetupremote)|merge\.conflictstyle|filter\.lfs\.(clean|smudge|process|required))$"
)
_FIXED = (
    # The sandbox makes any repository safe to use, and may show its owner as nobody.
    ("safe.directory", "*"),
    # Housekeeping goes on in the background, where it would be killed half-way.
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("sparse.expectFilesOutsideOfPatterns", "true"),
    ("core.excludesFile", "/run/terret/ignore"),
    ("core.attributesFile", "/run/terret/attributes"),
    (
        "filter.terret.clean",
        "if [ %f -ef /run/terret/mask ] || [ %f -ef /run/terret/withheld ]; "
        "then echo %f is masked, so it cannot be added. >&2; exit 1; fi; cat",
    ),
    ("filter.terret.smudge", "cat"),
    ("filter.terret.required", "true"),
)
# Diffs and searches of history treat secret files as binary, and so do not print them.
_ATTRIBUTES = "".join(
    [f"{pattern} -diff\n" for pattern in secrets.SECRET_NAMES]
    + [f"{pattern} !diff\n" for word in secrets.TEMPLATE_WORDS for pattern in (f".env*.{word}", f"{word}.env")]
)
_SECONDS = 60


def address_of(user: str) -> str:
    """For commits by someone who has given none."""
    return f"{user}@terret.invalid"


async def _user_settings(workspace: Workspace) -> dict[str, str]:
    """Reading settings runs none of them, so this needs no sandbox."""
    if workspace.guest:
        return {"user.name": workspace.guest, "user.email": address_of(workspace.guest), "core.excludesfile": "none"}
    if "git settings" not in workspace.remembered:
        text = ""
        if git := process.find_program("git"):
            environment = {"HOME": workspace.home}
            environment |= {
                n: v for n, v in workspace.environment.items() if n in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
            }
            # An identity may be set for some folders only. The repository's own settings are there in the sandbox.
            argv = [git, "config", "--show-scope", "--null", "--get-regexp", _CARRIED]
            done = await process.execute(process.Job(argv, str(workspace.root), environment, timeout=5))
            text = done.output.head.decode(errors="replace")
        found = re.findall(r"([^\0]*)\0([^\0\n]*)\n?([^\0]*)\0", text)
        workspace.remembered["git settings"] = {
            key: value for scope, key, value in found if scope in ("system", "global")
        }
    return dict(workspace.remembered["git settings"])


async def write_settings(
    workspace: Workspace, scratch: Path, masked: Collection[str], tops: Collection[str], *, may_add: bool
) -> None:
    """Writes the files that the sandbox has under /run/terret. `tops` are the work trees there."""
    settings = await _user_settings(workspace)
    config_home = workspace.environment.get("XDG_CONFIG_HOME") or f"{workspace.home}/.config"
    ignore_file = settings.pop("core.excludesfile", f"{config_home}/git/ignore")
    ignored = secrets.peek(re.sub("^~", lambda _: workspace.home, ignore_file)) if ignore_file[:1] in "/~" else b""
    # A masked file that is not tracked must not be added, since git would store the mask.
    patterns = {
        f"/{path[len(top) + 1 :]}" for path in masked for top in (*tops, str(workspace.root)) if within(path, top)
    }
    patterns |= {name for name in map(os.path.basename, masked) if secrets.has_secret_name(name)}
    escaped = (re.sub(r"([][*?\\!# ])", r"\\\1", pattern).replace("\n", "?") for pattern in sorted(patterns))
    (scratch / "ignore").write_bytes(ignored + os.fsencode("".join(f"\n{pattern}" for pattern in escaped)))
    (scratch / "users-ignore").write_bytes(ignored)
    attributes = {f"{_loosely(pattern)} -diff\n" for pattern in patterns}
    # `git add -f` passes over the ignore list, but not over a filter. That tells a mask from a file of the same name.
    attributes |= {f"{_loosely(os.path.basename(path))} filter=terret\n" for path in masked if may_add}
    (scratch / "attributes").write_text(_ATTRIBUTES + "".join(sorted(attributes)))
    lines = []
    for key, value in (*settings.items(), *_FIXED):
        section, _, name = key.rpartition(".")
        quoted = re.sub(r'(["\\])', r"\\\1", value).replace("\n", r"\n")
        lines.append(f'[{section}]\n\t{name} = "{quoted}"\n')
    (scratch / "gitconfig").write_text("".join(lines), "utf-8")


def _loosely(path: str) -> str:
    """A pattern for an attributes file that needs no quoting."""
    return re.sub(rb"[^\w./-]", b"?", os.fsencode(path)).decode()


async def _git(
    workspace: Workspace, found: Repository, arguments: Sequence[str], stdin: bytes = b"", copy: Path | None = None
) -> bytes:
    """Runs git on an index, the real one or a `copy`, in a sandbox that has nothing but the git directories."""
    layout = Layout()
    layout.untrusted = workspace.untrusted
    layout.empty(found.top)
    for folder in (found.common_dir, found.git_dir):
        layout.bind(folder, writable=bool(stdin) and not copy)
    environment = {"GIT_DIR": found.git_dir, "GIT_WORK_TREE": found.top}
    if copy:
        layout.place(str(copy.parent), "/run/index", writable=True)
        environment["GIT_INDEX_FILE"] = f"/run/index/{copy.name}"
    settings = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "core.splitIndex=false")
    argv = [process.install(layout, "git"), *(word for setting in settings for word in ("-c", setting)), *arguments]
    done = await process.execute(process.Job(argv, found.top, environment, _SECONDS, stdin=stdin, layout=layout))
    if done.code or done.output.lost:
        raise TerretError(Kind.CONFLICT, f"git cannot use the index of {found.top}: {done.errors or 'it is too large'}")
    return bytes(done.output.head)


async def _unseen_entries(workspace: Workspace, found: Repository, masked: Collection[str], shown: str) -> bytes:
    """The tracked files that are masked, or are not under the folder `shown`, as git takes them on its input."""
    start = len(found.top) + 1
    covered = tuple(os.fsencode(f"{path[start:]}/") for path in masked)
    inside = os.fsencode(f"{shown}/"[start:]) if within(shown, found.top) else b""
    entries = (await _git(workspace, found, ["ls-files", "-z", "-t"])).split(b"\0")
    paths = (entry[2:] for entry in entries if entry.startswith(b"H "))
    return b"".join(path + b"\0" for path in paths if (path + b"/").startswith(covered) or not path.startswith(inside))


async def kept_from(found: Repository, masked: Collection[str], layout: Layout, stop: asyncio.Event) -> list[str]:
    """The masked files that a repository tracks, or that the user's own git would not ignore."""
    paths = {path for path in masked if within(path, found.top)}
    if not paths or not layout.shows(found.top):
        return []
    settings = ("core.fsmonitor=false", "safe.directory=*", "core.excludesFile=/run/terret/users-ignore")
    argv = [process.install(layout, "git"), *(word for setting in settings for word in ("-c", setting))]
    argv += ["--literal-pathspecs", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths]
    done = await process.execute(process.Job(argv, found.top, {}, _SECONDS, stop=stop, layout=layout))
    return sorted({f"{found.top}/{name}" for name in os.fsdecode(bytes(done.output.head)).split("\0") if name})


def _mark(skip: bool) -> list[str]:
    return ["update-index", "--skip-worktree" if skip else "--no-skip-worktree", "-z", "--stdin"]


async def copy_index(workspace: Workspace, found: Repository, masked: Collection[str], shown: str, copy: Path) -> bool:
    """Writes an index in which git leaves alone the files that it cannot see, unless the real one will do."""
    try:
        status = os.lstat(index := Path(found.git_dir, "index"))
        state = (status.st_ino, status.st_ctime_ns, shown, frozenset(masked))
        known, data = workspace.remembered.get(found, (None, b""))
        if known != state:
            data = b""
            if not index.is_symlink() and (entries := await _unseen_entries(workspace, found, masked, shown)):
                copy.write_bytes(disk.read_unlinked(str(index)))
                await _git(workspace, found, _mark(skip=True), entries, copy)
                data = secrets.peek(str(copy), -1) if not copy.is_symlink() else b""
            workspace.remembered[found] = state, data
    except (OSError, TerretError):
        # A repository with no index, or a broken one, must not stop commands that may have nothing to do with it.
        return False
    if data:
        copy.unlink(missing_ok=True)
        copy.write_bytes(data)
        # Git trusts a file's size and time only if the file is older than the index.
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    return bool(data)


@asynccontextmanager
async def marked_in_place(workspace: Workspace, found: Repository, masked: Collection[str]) -> AsyncIterator[None]:
    """For a command that changes the index, a copy will not do: the real one is marked until the command ends."""
    entries = await _unseen_entries(workspace, found, masked, found.top)
    if not entries:
        yield
        return
    try:
        await watch.perform(aftercare.begin_journal, aftercare.stem(workspace.root), found, entries)
    except FileExistsError:
        raise TerretError(
            Kind.CONFLICT, f"Another command is changing the repository {found.top}. Try again."
        ) from None
    try:
        await _git(workspace, found, _mark(skip=True), entries)
        yield
    finally:
        await unmark(workspace, found)


async def unmark(workspace: Workspace, found: Repository) -> None:
    """Takes away the marks of a command that is over. Where that fails, the next command tries again."""
    if not os.path.lexists(f"{found.git_dir}/{aftercare.JOURNAL}"):
        return
    with suppress(OSError, TerretError):
        marked = set((await watch.perform(aftercare.read_journal, found)).split(b"\0"))
        entries = (await _git(workspace, found, ["ls-files", "-z", "-t"])).split(b"\0")
        if left := b"".join(e[2:] + b"\0" for e in entries if e.startswith(b"S ") and e[2:] in marked):
            await _git(workspace, found, _mark(skip=False), left)
        await watch.perform(aftercare.end_journal, found)
