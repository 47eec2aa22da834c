"""`terret skills add` and `export`: folders into the library, and out of it."""

import os
import secrets
import shutil
import tempfile
from collections import Counter
from pathlib import Path, PurePosixPath

from terret.cli.connection import connect, start_and_connect
from terret.cli.listing import print_json, remark
from terret.cli.skill_search import until_searchable
from terret.cli.skill_sources import skills_at
from terret.cli.skill_sync import sending, sync_all, sync_home
from terret.cli.text import count, one_line
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_folders import Found, batches
from terret.v1 import skills_pb2 as pb

# Up to this many are each given a line.
_FEW = 10


async def add(place: str, ref: str, team: bool, local_only: bool, as_json: bool) -> int:
    async with skills_at(place, ref) as found, await start_and_connect() as client:
        await sync_home(client)
        added = await _upload(client, found, team, local_only)
        await until_searchable(client)
    if as_json:
        print_json(added)
    else:
        _report(added)
    return int(all(one.change == pb.SKILL_CHANGE_SKIPPED for one in added))


async def _upload(client: Client, found: list[Found], team: bool, local_only: bool) -> list[pb.AddedSkill]:
    kind = pb.AddTeamSkillsRequest if team else pb.AddSkillsRequest
    upload_id = secrets.token_urlsafe(16)
    added: list[pb.AddedSkill] = []
    with sending(len(found)) as advance:
        for batch in batches(found):
            request = kind(folders=batch, local_only=local_only, upload_id=upload_id)
            added += (await client.call(request, pb.AddSkillsResponse)).added
            advance(len(added), len(found))
    return added


def _report(added: list[pb.AddedSkill]) -> None:
    """What was left out or replaced is always said. Mere departures from the specification are, for a few skills."""
    few = len(added) <= _FEW
    for one in added:
        skill, change = one.skill, enum_name(pb.SkillChange, one.change)
        notes = [warning for warning in skill.warnings if few or "left out" in warning]
        if one.previous_source not in ("", skill.source):
            notes.append(f"The version from {one.previous_source} is kept. See `terret skills show {skill.name}`.")
        if skill.status != pb.SKILL_STATUS_ACTIVE:
            print(one_line(f"{enum_name(pb.SkillStatus, skill.status).capitalize()}: {skill.source}. {skill.reason}"))
        elif few or notes:
            print(
                one_line(f"{change.capitalize()}: {skill.name} ({skill.digest[:8]}){', local-only' * skill.local_only}")
            )
        for note in notes:
            print(f"  {one_line(note)}")
    if any(one.skill.status == pb.SKILL_STATUS_SHADOWED for one in added):
        print("To use a shadowed skill, give it another name, or disable the other by its id.")
    if few:
        return
    changes = Counter(enum_name(pb.SkillChange, one.change) for one in added)
    summary = (
        f"{count(len(added), 'skill')}: {', '.join(f'{number:,} {change}' for change, number in changes.items())}."
    )
    if shadowed := sum(one.skill.status == pb.SKILL_STATUS_SHADOWED for one in added):
        summary += f" Shadowed by another of the same name: {shadowed:,}."
    if private := sum(one.skill.local_only for one in added):
        summary += f" Local-only: {private:,}."
    if warned := sum(bool(one.skill.warnings) for one in added):
        summary += f" With warnings, which `terret skills show NAME` gives: {warned:,}."
    print(summary)


async def export(skill: str, parent: str, version: str, workspace: str | None, as_json: bool) -> None:
    """Without `skill`, all that are active."""
    written: dict[Path, None] = {}
    async with connect() as client:
        workspace_id = await sync_all(client, workspace)
        active = pb.ListSkillsRequest(workspace_id=workspace_id, status=pb.SKILL_STATUS_ACTIVE)
        wanted = [skill] if skill else [one.skill_id async for page in client.pages(active) for one in page.skills]
        for each in wanted:
            request = pb.ExportSkillRequest(skill=each, workspace_id=workspace_id, version=version)
            exported = await client.call(request, pb.ExportSkillResponse)
            target = Path(parent).expanduser() / _inner(exported.folder).name
            # Names that differ only in case or punctuation have the same valid form.
            if target in written:
                target = Path(parent).expanduser() / each / target.name
            _write(exported, target)
            written[target] = None
    if as_json:
        print_json(dict[str, object](folders=list(map(str, written))))
    elif written:
        print(
            one_line(f"Wrote {next(iter(written))}." if skill else f"Wrote {count(len(written), 'skill')} in {parent}.")
        )
    else:
        remark("There are no skills to export.")


def _inner(path: str) -> PurePosixPath:
    inner = PurePosixPath(path)
    if inner.is_absolute() or ".." in inner.parts or not inner.name:
        raise TerretError(Kind.INVALID, f"The server named a file outside the skill's folder: {path!r}.")
    return inner


def _write(exported: pb.ExportSkillResponse, target: Path) -> None:
    """The folder appears whole or not at all."""
    if os.path.lexists(target):
        raise TerretError(Kind.CONFLICT, f"{target} is there already. Remove it, or choose another folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".terret-", dir=target.parent))
    try:
        for file in exported.files:
            path = scratch / "new" / _inner(file.path)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o777 if file.executable else 0o666)
            path.write_bytes(file.data)
        (scratch / "new").rename(target)
    finally:
        shutil.rmtree(scratch)
