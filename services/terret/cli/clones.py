"""`terret conflicts` and `terret clones`."""

import os
import sys
from pathlib import Path

from terret.cli.claims import only, workspace_id
from terret.cli.confirming import confirmed
from terret.cli.connection import connect
from terret.cli.listing import local_time, print_json, print_list, remark
from terret.cli.text import count, one_line, plain
from terret.cli.text_files import read_text
from terret.cli.undo import print_diff
from terret.client import Client
from terret.foundation.declarations import MAX_REQUEST_BYTES
from terret.foundation.ids import is_id
from terret.v1 import claims_pb2 as pb
from terret.v1.undo_pb2 import Diff


async def _id_of(client: Client, given: str) -> str:
    if is_id(given):
        return given
    listed = [each async for page in client.pages(pb.ListConflictsRequest()) for each in page.conflicts]
    return only([each.conflict_id for each in listed if each.path == os.path.normpath(given)], given, "conflicts")


async def list_conflicts(workspace: str | None, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        where = await workspace_id(client, workspace)
        request = pb.ListConflictsRequest(workspace_id=where, limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListConflictsResponse)
    rows = [
        [c.conflict_id, os.path.basename(c.workspace), c.path, c.label + " (resolving)" * c.agent_at_work, c.reason]
        for c in page.conflicts
    ]
    header = ["ID", "WORKSPACE", "PATH", "WORK OF", "WHY"]
    print_list(page.conflicts, header, rows, "There are no conflicts.", page.next_cursor, as_json)


async def show_conflict(given: str, as_json: bool) -> None:
    """Standard output gets only the marked text, which can be saved, edited and given to `resolve`."""
    async with connect() as client:
        request = pb.GetConflictRequest(conflict_id=await _id_of(client, given))
        shown = await client.call(request, pb.MergeConflictDetail)
    if as_json:
        print_json(shown)
        return
    conflict = shown.conflict
    remark(one_line(f'{conflict.path}, in the work of "{conflict.label}": {conflict.reason}.'))
    sys.stdout.write(plain(shown.text) if sys.stdout.isatty() else shown.text)
    sides = {"Base": shown.base, "Ours, the workspace's": shown.ours, "Theirs, the agent's": shown.theirs}
    for name, side in () if shown.text else sides.items():
        about = one_line(side.withheld) or ("" if side.text else "empty" if side.exists else "not there")
        print(f"{name}: {about}" if about else f"{name}:\n{plain(side.text).rstrip()}")
    remark(
        f"Resolve it: terret conflicts resolve {conflict.conflict_id} --ours (workspace), --theirs (clone) or --file"
    )


def _report(result: pb.CloneMerge, as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    if result.status == pb.CLONE_STATUS_MERGED:
        print(f"Merged {count(len(result.files), 'file')}." + " `terret undo` takes that back." * bool(result.files))
    elif result.conflicts:
        print(f"Nothing is merged yet. {count(len(result.conflicts), 'conflict')} to resolve:")
    else:
        print("No conflict is left, so its task goes on.")
    for path in result.conflicts or result.files:
        print(f"  {one_line(path)}")
    for note in result.notes:
        print(one_line(note))


async def resolve(given: str, ours: bool, file: Path | None, as_json: bool) -> None:
    take = pb.CONFLICT_CHOICE_TEXT if file else pb.CONFLICT_CHOICE_OURS if ours else pb.CONFLICT_CHOICE_THEIRS
    request = pb.ResolveConflictRequest(take=take, text=read_text(file, MAX_REQUEST_BYTES) if file else "")
    async with connect() as client:
        request.conflict_id = await _id_of(client, given)
        _report(await client.call(request, pb.CloneMerge), as_json)


async def list_clones(workspace: str | None, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListClonesRequest(workspace_id=await workspace_id(client, workspace), limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListClonesResponse)
    rows = []
    for each in page.clones:
        state = f"kept until {local_time(each.expires_at)}" if each.kept else "in use"
        rows.append([each.clone_id, os.path.basename(each.workspace), each.label, state, str(each.conflicts)])
    header = ["ID", "WORKSPACE", "WORK OF", "STATE", "CONFLICTS"]
    print_list(page.clones, header, rows, "There are no clones.", page.next_cursor, as_json)


async def show_clone(clone_id: str, as_json: bool) -> None:
    async with connect() as client:
        whole = await client.call(pb.GetCloneDiffRequest(clone_id=clone_id), Diff)
        while whole.next_offset:
            page = await client.call(pb.GetCloneDiffRequest(clone_id=clone_id, offset=whole.next_offset), Diff)
            whole.files.extend(page.files)
            whole.next_offset = page.next_offset
    if as_json:
        print_json(whole)
    else:
        print_diff(whole, stat=False)


async def merge(clone_id: str, as_json: bool) -> int:
    async with connect() as client:
        result = await client.call(pb.MergeCloneRequest(clone_id=clone_id), pb.CloneMerge)
    _report(result, as_json)
    return int(bool(result.conflicts))


async def discard(clone_id: str, yes: bool) -> int:
    if not (yes or await confirmed("Delete this clone, with its unmerged work?", "Discarding a clone")):
        return 1
    async with connect() as client:
        clone = await client.call(pb.DiscardCloneRequest(clone_id=clone_id), pb.WorkspaceClone)
    print(one_line(f'Discarded the clone of "{clone.label}".'))
    return 0
