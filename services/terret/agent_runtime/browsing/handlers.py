"""The RPCs about a workspace's files."""

import asyncio
import os
from dataclasses import dataclass, field

from terret.agent_runtime.browsing import files, git
from terret.agent_runtime.browsing.access import Access, open_workspace
from terret.agent_runtime.browsing.finding import Finder
from terret.agent_runtime.workspace import repository
from terret.agent_runtime.workspace.disk import Location
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import files_pb2 as pb


@dataclass(frozen=True)
class FileHandlers:
    pool: Pool
    peers: Peers
    _finder: Finder = field(default_factory=Finder, init=False)

    def table(self) -> Handlers:
        return {
            pb.FindFilesRequest: self.find,
            pb.ListFolderRequest: self.list_folder,
            pb.ReadFileRequest: self.read,
            pb.GetGitStatusRequest: self.git_status,
            pb.GetGitDiffRequest: self.git_diff,
        }

    async def find(self, request: pb.FindFilesRequest, caller: Caller) -> pb.FoundFiles:
        size = page_size(request.limit)
        access = await open_workspace(self.pool, self.peers, caller, request.workspace_id)
        async with access.reading():
            return await self._finder.find(access.workspace, request.query, size)

    async def list_folder(self, request: pb.ListFolderRequest, caller: Caller) -> pb.FolderListing:
        size = page_size(request.limit)
        access = await open_workspace(self.pool, self.peers, caller, request.workspace_id)
        location = access.locate(path := _inside(request.path or "."))
        async with access.reading(access.workspace.named_paths(path, location)):
            return await asyncio.to_thread(files.folder_page, access.workspace, location, request.cursor, size)

    async def read(self, request: pb.ReadFileRequest, caller: Caller) -> pb.FilePart:
        access = await open_workspace(self.pool, self.peers, caller, request.workspace_id)
        location = access.locate(path := _inside(request.path))
        async with access.reading(access.workspace.named_paths(path, location)):
            return await asyncio.to_thread(files.file_part, location, request)

    async def git_status(self, request: pb.GetGitStatusRequest, caller: Caller) -> pb.GitStatus:
        access = await open_workspace(self.pool, self.peers, caller, request.workspace_id)
        async with access.reading():
            return await git.status(access.workspace)

    async def git_diff(self, request: pb.GetGitDiffRequest, caller: Caller) -> pb.GitDiff:
        access = await open_workspace(self.pool, self.peers, caller, request.workspace_id)
        named = [_tracked(access, path) for path in (request.path, *filter(None, [request.old_path]))]
        async with access.reading([file.path for file in named]):
            return await git.diff(access.workspace, named, request.area)


def _inside(path: str) -> str:
    """To a tool, ~ is the home. Here it is a name that a listing gave."""
    return f"./{path}" if path.startswith("~") else path


def _tracked(access: Access, path: str) -> Location:
    """Git tracks a link and not what it leads to, so the last name is not followed."""
    folder, name = os.path.split(_inside(path).rstrip("/"))
    if name in ("", ".", "..") or repository.is_dot_git(name):
        raise TerretError(Kind.INVALID, "Give the path of a file that git status lists.")
    workspace = access.workspace
    real = workspace.absolute(f"{access.locate(folder or '.').real}/{name}")
    if not os.path.islink(real):
        return access.locate(real)
    return Location(real, workspace.relative(real), workspace.is_secret(real))
