"""What each kind of task does. Any of them can be cut off, and begun again by another worker.

A task is tried three times in all. An update merges the checked-out branch's counterpart, and then the branch that the
workspace follows. A push with no named branch goes to the one that is checked out or, where that is the followed or
default one, to a new terret/USER-ID. A patch starts where the workspace left the branch that it follows, and for a
registered folder at HEAD.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime.browsing.access import open_workspace
from terret.agent_runtime.clones import lifecycle as clones
from terret.agent_runtime.managed import git, work_tree
from terret.agent_runtime.managed.credentials import login_for
from terret.agent_runtime.managed.mirror import Mirror, mirror_of
from terret.agent_runtime.managed.names import branch_named, remote_at
from terret.agent_runtime.managed.room import size_of, within_room
from terret.agent_runtime.session_handlers import SessionHandlers
from terret.agent_runtime.tools.wording import counted, listed
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.workspace import disk, process
from terret.agent_runtime.workspace.deadline import Deadline
from terret.agent_runtime.workspace.disk import remove_tree
from terret.agent_runtime.workspace.guard import exclusive, lock_of
from terret.agent_runtime.workspace.workspace import Workspace, check_present
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1.managed_workspaces_pb2 import PushWorkspaceRequest
from terret.v1.sessions_pb2 import DeleteSessionRequest
from terret.v1.skills_pb2 import SkillListing, SyncSkillsResponse, SyncWorkspaceSkillsRequest

_FIRST_BRANCH = "main"
_WAITING = "Waiting for a command in the workspace to end"


@dataclass
class Task:
    pool: Pool
    peers: Peers
    sessions: SessionHandlers
    # The task's, with its workspace's owner, path, url, branch and pushed.
    row: Record
    deadline: Deadline
    progress: str = ""

    async def run(self) -> str:
        """Gives what to tell the user."""
        kinds = {"clone": self._clone, "update": self._update, "push": self._push, "remove": self._remove}
        return await kinds[self.row["kind"]]()

    @property
    def _root(self) -> Path:
        return Path(self.row["path"])

    def _report(self, progress: str) -> None:
        self.progress = progress

    async def _waiting(self) -> None:
        self._report(_WAITING)

    async def _fetch(self) -> tuple[Mirror, dict[str, str]]:
        remote = remote_at(self.row["url"])
        login = await login_for(self.pool, self.row["owner"], remote.host)
        mirror = Mirror(mirror_of(self._root), remote, login, self._report)
        self._report(f"Fetching from {remote.host}")
        return mirror, await within_room(mirror.folder, mirror.fetch())

    async def _clone(self) -> str:
        # Nothing can use the workspace until it has its name.
        draft, branch = self._root.with_name(".draft"), self.row["branch"]
        await remove_tree(self._root.parent)
        self._root.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft.mkdir(parents=True)
        try:
            if self.row["url"]:
                branch, note = await self._check_out(draft, branch)
            else:
                # There is nothing here yet that could make git run a program, so this needs no sandbox.
                argv = [process.require_program("git"), "init", "-q", "--template=", "-b", branch or _FIRST_BRANCH]
                git.printed(await process.execute(process.Job(argv, str(draft), {}, 60)))
                note = "It is empty."
        except TerretError:
            await remove_tree(self._root.parent)
            raise
        draft.rename(self._root)
        await self.pool.execute("UPDATE workspaces SET branch = $2 WHERE id = $1", self.row["workspace_id"], branch)
        return note

    async def _check_out(self, draft: Path, branch: str) -> tuple[str, str]:
        mirror, branches = await self._fetch()
        branch = branch or branch_named(await mirror.default_branch()) or _FIRST_BRANCH
        if branches and branch not in branches:
            raise TerretError(Kind.NOT_FOUND, f"The repository has no branch {branch}. It has {listed([*branches])}.")
        self._report("Checking out the files")
        await within_room(draft, work_tree.check_out(draft, self.row["url"], branch))
        notes = [f"Cloned {branch} at {branches[branch][:7]}." if branches else "The repository has no commits yet."]
        if disk.read_unlinked(f"{draft}/.gitmodules", 1):
            notes.append("Its submodules were not fetched.")
        if b"filter=lfs" in disk.read_unlinked(f"{draft}/.gitattributes", 1 << 20):
            notes.append("Files in Git LFS are there only as pointers.")
        return branch, " ".join(notes)

    async def _update(self) -> str:
        check_present(root := self._root)
        _, branches = await self._fetch()
        async with exclusive(Workspace(root, {}, local_only=True, deadline=self.deadline), self._waiting):
            self._report("Merging")
            if self.row["attempts"] > 1:
                await work_tree.unlock(root)
            before = await asyncio.to_thread(size_of, root)
            commits = await within_room(root, work_tree.update(root, self.row["branch"], self.row["owner"]), before)
        if branches and self.row["branch"] not in branches:
            return f"Fetched, but the repository no longer has the branch {self.row['branch']}."
        return f"Brought in {counted(commits, 'commit')}." if commits else "It was up to date."

    async def _push(self) -> str:
        row, root, outbox = self.row, self._root, self._root.with_name(".outbox")
        access = await open_workspace(self.pool, self.peers, Caller(row["owner"]), row["workspace_id"])
        workspace, request = replace(access.workspace, deadline=self.deadline), PushWorkspaceRequest()
        request.ParseFromString(row["request"])
        mirror, branches = await self._fetch()
        request.branch = branch = self._destination(request, branches, await mirror.default_branch())
        await remove_tree(outbox)
        outbox.mkdir(0o700)
        try:
            async with exclusive(workspace, self._waiting), access.reading():
                self._report("Committing")
                if row["attempts"] > 1:
                    await work_tree.unlock(root)
                committing = work_tree.commit(
                    workspace, request, row["branch"], branches.values(), outbox, row["owner"]
                )
                commit, masked = await within_room(outbox, committing)
            left_out = f" Changes to these masked files are never pushed: {listed(masked)}." if masked else ""
            if not commit:
                raise TerretError(
                    Kind.CONFLICT, f"Nothing differs from {row['branch']}, so nothing was pushed.{left_out}"
                )
            if branch not in branches:
                query = "UPDATE workspaces SET pushed = array_remove(pushed, $2) || $2 WHERE id = $1"
                await self.pool.execute(query, row["workspace_id"], branch)
            self._report(f"Pushing to {branch}")
            await mirror.push(outbox / "pack", commit, branch)
        finally:
            await remove_tree(outbox)
        # This only keeps `git status` true. The push stands whatever comes of it.
        with suppress(TerretError):
            async with exclusive(workspace, self._waiting):
                await work_tree.note_push(root, branch)
        outcome = (
            f"{branch} already had {commit[:7]}."
            if branches.get(branch) == commit
            else f"Pushed {commit[:7]} to {branch}."
        )
        return outcome + left_out

    def _destination(self, request: PushWorkspaceRequest, branches: dict[str, str], default: str) -> str:
        guarded, current = {self.row["branch"], default}, branch_named(work_tree.current_branch(self._root))
        fresh = f"terret/{self.row['owner']}-{self.row['id'][-6:]}"
        branch = request.branch or (current if current and current not in guarded else fresh)
        if not request.existing and (branch in guarded or (branch in branches and branch not in self.row["pushed"])):
            whose = "the repository's default branch" if branch == default else "not a branch that this workspace made"
            raise TerretError(
                Kind.CONFLICT, f"{branch} is {whose}. Name a new branch, or allow an existing one (--existing)."
            )
        return branch

    async def _remove(self) -> str:
        workspace_id, caller = self.row["workspace_id"], Caller(self.row["owner"])
        self._report("Deleting its sessions")
        query = "SELECT id FROM sessions WHERE workspace_id = $1 AND parent_session_id IS NULL"
        for session in await self.pool.fetch(query, workspace_id):
            await self.sessions.delete(DeleteSessionRequest(session_id=session["id"]), caller)
        self._report("Waiting for its trials to end")
        while await self.pool.fetchval("SELECT true FROM workspaces WHERE copy_of = $1", workspace_id):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        self._report("Deleting its files")
        for clone in await self.pool.fetch("SELECT id FROM clones WHERE workspace_id = $1", workspace_id):
            await clones.remove(self.pool, clone["id"])
        forget = SyncWorkspaceSkillsRequest(workspace_id=workspace_id, listing=SkillListing())
        await self.peers.call(forget, SyncSkillsResponse, caller)
        if self.row["url"] is not None:
            lock_of(self._root).unlink(missing_ok=True)
            await remove_tree(self._root.parent)
        await remove_tree(Path((store := Store(workspace_id)).path))
        store.lock.unlink(missing_ok=True)
        await self.pool.execute("DELETE FROM workspaces WHERE id = $1", workspace_id)
        return ""
