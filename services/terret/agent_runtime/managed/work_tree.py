"""Git on a workspace's own repository, which is untrusted: always offline, and never with a credential."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from terret.agent_runtime.managed import git
from terret.agent_runtime.managed.mirror import IN_SANDBOX, mirror_of
from terret.agent_runtime.workspace import disk, sandbox
from terret.agent_runtime.workspace.git_view import address_of
from terret.agent_runtime.workspace.layout import Layout
from terret.agent_runtime.workspace.output import MAX_OUTPUT_BYTES
from terret.agent_runtime.workspace.reach import Reach
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import live_settings
from terret.foundation.errors import Kind, TerretError
from terret.v1.managed_workspaces_pb2 import PushWorkspaceRequest, WorkspacePatch

# The gateway waits for 15.
_PATCH_SECONDS = 12
_COMMIT = re.compile(r"[0-9a-f]{40}")

_FETCH = f"""
git fetch -q --prune --no-write-fetch-head {IN_SANDBOX} '+refs/heads/*:refs/remotes/origin/*'
git fetch -q --no-write-fetch-head {IN_SANDBOX} '+refs/tags/*:refs/tags/*'
"""
_CHECK_OUT = f"""
git init -q --template= -b "$2" .
git remote add origin "$1"
{_FETCH}
if git show-ref -q --verify "refs/remotes/origin/$2"; then git checkout -q -B "$2" --track "refs/remotes/origin/$2"; fi
"""
# A merge is worked out apart from the files, and then taken as a fast-forward, which is refused whole or done whole.
_UPDATE = f"""
{_FETCH}
before=$(git rev-parse -q --verify HEAD || :)
for branch in "$(git symbolic-ref -q --short HEAD || :)" "$1"; do
    theirs=$(git rev-parse -q --verify "refs/remotes/origin/$branch") || continue
    if git rev-parse -q --verify HEAD >/dev/null && ! git merge-base --is-ancestor HEAD "$theirs"; then
        if git merge-base --is-ancestor "$theirs" HEAD; then continue; fi
        if ! tree=$(git merge-tree --write-tree --name-only --no-messages HEAD "$theirs"); then
            echo "origin/$branch was fetched, but conflicts with the workspace's commits, so it was not merged." \\
                "Ask for the merge in a chat. The conflicts are in:" >&2
            printf '%s\\n' "$tree" | sed 1d >&2
            exit 1
        fi
        theirs=$(git commit-tree -p HEAD -p "$theirs" -m "Merge origin/$branch" "$tree")
    fi
    git merge -q --ff-only --no-autostash --no-overwrite-ignore "$theirs" >/dev/null
done
if git rev-parse -q --verify HEAD >/dev/null; then git rev-list --count HEAD ${{before:+"^$before"}}; else echo 0; fi
"""
# Takes the branch, the one that is followed, the message, the pack's folder, and a default name and address.
_COMMIT_ALL = """
if [ -n "$(git ls-files --unmerged)" ]; then echo "A merge has conflicts. Resolve them first." >&2; exit 1; fi
git config user.name >/dev/null || export GIT_AUTHOR_NAME="$5" GIT_COMMITTER_NAME="$5"
git config user.email >/dev/null || export GIT_AUTHOR_EMAIL="$6" GIT_COMMITTER_EMAIL="$6"
git add -A
staged=$(git diff --cached --quiet --no-ext-diff || echo yes)
head=$(git rev-parse -q --verify HEAD || :)
if [ -z "$staged" ]; then
    if [ -z "$head" ] || git merge-base --is-ancestor HEAD "refs/remotes/origin/$2" 2>/dev/null; then exit 0; fi
fi
if git show-ref -q --verify "refs/heads/$1" && ! git merge-base --is-ancestor "refs/heads/$1" HEAD; then
    echo "The workspace has a branch $1 with other commits. Choose another name." >&2; exit 1
fi
if [ -n "$head" ]; then git update-ref "refs/heads/$1" "$head"; fi
git symbolic-ref HEAD "refs/heads/$1"
if [ -n "$staged" ]; then git commit -q -m "$3"; fi
git rev-list --objects --ignore-missing HEAD --stdin <"$4/known" >/tmp/objects
git pack-objects -q --stdout </tmp/objects >"$4/pack"
git rev-parse HEAD
"""
_AFTER_PUSH = f"""
{_FETCH}
git branch -q --set-upstream-to="origin/$1" "$1"
"""
# A copy of the index and a store of its own keep the repository as it is.
_PATCH = """
cd "./$GIT_PREFIX"
index=$(git rev-parse --path-format=absolute --git-path index)
objects=$(git rev-parse --path-format=absolute --git-path objects)
own=$(mktemp -d)
if [ -e "$index" ]; then cp -p "$index" "$own/index"; fi
export GIT_INDEX_FILE="$own/index" GIT_OBJECT_DIRECTORY="$own" GIT_ALTERNATE_OBJECT_DIRECTORIES="$objects"
git -c core.splitIndex=false add -A .
base=$(git merge-base HEAD "$1" 2>/dev/null || :)
echo "$base"
git diff-index --cached -p --binary -M --no-ext-diff --no-textconv "${base:-$(git mktree </dev/null)}" -- .
"""


async def _with_mirror(root: Path, script: str, arguments: Sequence[str], user: str = "") -> str:
    """No file is masked here, so that the host's changes to any of them can come in."""
    layout = Layout()
    layout.bind(str(root), writable=True)
    layout.place(str(mirror_of(root)), IN_SANDBOX)
    settings = {"protocol.file.allow": "always", "user.name": user, "user.email": address_of(user)}
    return git.printed(await git.run(layout, str(root), script, arguments, settings))


async def _masked(
    workspace: Workspace, script: str, arguments: Sequence[str], reach: Reach, seconds: float, settings: dict[str, str]
) -> sandbox.Finished:
    """In the sandbox that commands have, so that what is kept from them stays out of what leaves."""
    given = git.SETTINGS | settings | {"alias.terret": f"!set -e; script() {{ {script}\n}}; script"}
    argv = ["git", *(word for pair in given.items() for word in ("-c", "=".join(pair))), "terret", *arguments]
    return await sandbox.run(workspace, sandbox.Program(argv, seconds, True, reach, names_masked=True))


def current_branch(root: Path) -> str:
    found = re.match(rb"ref: refs/heads/(.+)", disk.read_unlinked(f"{root}/.git/HEAD", 256))
    return found[1].decode(errors="replace").strip() if found else ""


async def check_out(root: Path, url: str, branch: str) -> None:
    await _with_mirror(root, _CHECK_OUT, [url, branch])


async def unlock(root: Path) -> None:
    """After a task that was killed. Call it under the workspace's lock, when nothing else can be changing `.git`."""
    await _with_mirror(root, "find .git -name objects -prune -o -name '*.lock' -type f -exec rm -f {} +", [])


async def update(root: Path, branch: str, user: str) -> int:
    """Gives how many commits came in."""
    return int((await _with_mirror(root, _UPDATE, [branch], user)).split()[-1])


async def commit(
    workspace: Workspace, request: PushWorkspaceRequest, followed: str, known: Collection[str], outbox: Path, user: str
) -> tuple[str, Sequence[str]]:
    """Commits on the request's branch, and writes the file `pack` in `outbox`, with all but the `known` commits.

    Gives the commit, or "" where there is no work, and the masked files.
    """
    (outbox / "known").write_text("".join(f"^{each}\n" for each in known))
    author = {"user.name": request.author_name, "user.email": request.author_email}
    finished = await _masked(
        workspace,
        _COMMIT_ALL,
        [request.branch, followed, request.message, str(outbox), user, address_of(user)],
        Reach(writable=True, git_write=True, write_paths=(str(outbox),)),
        live_settings.current().workspaces.timeout_seconds,
        {key: value for key, value in author.items() if value},
    )
    made, pack = git.printed(finished.exit), outbox / "pack"
    if made and not (_COMMIT.fullmatch(made) and pack.is_file() and not os.path.islink(pack)):
        raise TerretError(Kind.CONFLICT, "The workspace's repository is damaged, so nothing was pushed.")
    return made, finished.kept_from_git


async def note_push(root: Path, branch: str) -> None:
    await _with_mirror(root, _AFTER_PUSH, [branch])


async def patch(workspace: Workspace, since: str) -> WorkspacePatch:
    """From where the workspace left the revision `since`, or from nothing if there is none such."""
    finished = await _masked(workspace, _PATCH, [since], Reach(), _PATCH_SECONDS, {})
    done = finished.exit
    if done.output.lost or done.timed_out:
        limit = f"is over {MAX_OUTPUT_BYTES >> 20} MiB" if done.output.lost else f"takes over {_PATCH_SECONDS} seconds"
        raise TerretError(Kind.TOO_LARGE, f"The patch {limit}. Push a branch, or name bulky folders in .gitignore.")
    if done.code:
        raise git.GitFailed(done)
    base, _, text = bytes(done.output.head).partition(b"\n")
    return WorkspacePatch(patch=text, base=base.decode(errors="replace"), left_out=finished.kept_from_git)
