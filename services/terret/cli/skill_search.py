"""`terret skills search`, `import-uses` and `forget-uses`."""

from collections.abc import Iterator

from terret.cli import reliability
from terret.cli.connection import start_and_connect
from terret.cli.listing import print_described, print_json, remark
from terret.cli.skill_sync import sync_all
from terret.cli.skills import NONE
from terret.cli.text import count, one_line
from terret.cli.use_file import read_uses
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.errors import TerretError
from terret.foundation.skill_limits import BATCH_USES
from terret.launcher.progress import progress
from terret.v1 import skill_search_pb2 as pb
from terret.v1.skills_pb2 import SkillScope

# However JSON escapes it, this much fits in a request.
_BATCH_BYTES = 500_000
_NAMED_SKILLS = 10


async def until_searchable(client: Client) -> None:
    """Returns once all that the user has added is indexed."""
    index = await client.call(pb.GetSkillIndexRequest(wait=True), pb.SkillIndex)
    total = left = index.waiting_skills + index.waiting_uses
    if left:
        with progress("Indexing (it goes on if you press Ctrl-C)", "{:,} of {:,}".format) as advance:
            while left:
                total = max(total, left)
                advance(total - left, total)
                index = await client.call(pb.GetSkillIndexRequest(wait=True), pb.SkillIndex)
                left = index.waiting_skills + index.waiting_uses
    if index.problem:
        remark(index.problem)


async def search(query: str, limit: int, local_only: bool, model: str, workspace: str | None, as_json: bool) -> None:
    request = pb.SearchSkillsRequest(query=query, limit=limit, local_only=local_only, model=model)
    async with await start_and_connect() as client:
        request.workspace_id = await sync_all(client, workspace)
        found = await client.call(request, pb.SearchSkillsResponse)
    if as_json:
        print_json(found.skills)
    elif found.skills:
        _print_found(found)
    else:
        remark(NONE)
    if found.problem:
        remark(found.problem)


def _print_found(found: pb.SearchSkillsResponse) -> None:
    header = ["NAME", "MATCH", "SCOPE", "RELIABILITY"]
    rows = [
        [
            skill.name,
            "close" if skill.close else "weak",
            enum_name(SkillScope, skill.scope),
            reliability.summary(skill.reliability),
        ]
        for skill in found.skills
    ]
    print_described(header, rows, (skill.description for skill in found.skills))


async def import_uses(path: str, local_only: bool, workspace: str | None, as_json: bool) -> int:
    uses = read_uses(path)
    total = pb.ImportSkillUsesResponse()
    async with await start_and_connect() as client:
        workspace_id = await sync_all(client, workspace)
        for batch in _batches(uses):
            request = pb.ImportSkillUsesRequest(uses=batch, workspace_id=workspace_id, local_only=local_only)
            try:
                taken = await client.call(request, pb.ImportSkillUsesResponse)
            except TerretError as error:
                so_far = f"Imported so far: {total.added:,}. Importing the file again counts none twice."
                raise TerretError(error.kind, f"{error.message} {so_far}") from None
            total.added += taken.added
            total.known += taken.known
            total.unknown_skills[:] = sorted({*total.unknown_skills, *taken.unknown_skills})
        await until_searchable(client)
    if as_json:
        print_json(total)
    else:
        print(f"Imported {count(total.added, 'use')}." + f" Already there: {total.known:,}." * bool(total.known))
    if unknown := total.unknown_skills:
        names = ", ".join(unknown[:_NAMED_SKILLS]) + ", ..." * (len(unknown) > _NAMED_SKILLS)
        remark(
            f"Left out {count(len(uses) - total.added - total.known, 'use')} of {count(len(unknown), 'skill')} that "
            f"you do not have: {one_line(names)}. Add or rename them, and import the file again."
        )
    return int(bool(unknown))


def _batches(uses: list[pb.ImportedSkillUse]) -> Iterator[list[pb.ImportedSkillUse]]:
    batch: list[pb.ImportedSkillUse] = []
    size = 0
    for use in uses:
        if batch and (len(batch) == BATCH_USES or size + use.ByteSize() > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(use)
        size += use.ByteSize()
    yield batch


async def forget_uses(skill: str, workspace: str | None) -> None:
    async with await start_and_connect() as client:
        request = pb.ForgetSkillUsesRequest(skill=skill, workspace_id=await sync_all(client, workspace))
        gone = await client.call(request, pb.ForgetSkillUsesResponse)
    print(f"Forgot {count(gone.forgotten, 'imported use')}.")
