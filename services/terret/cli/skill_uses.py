"""`terret skills uses`."""

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_json, print_list, print_table
from terret.cli.reliability import summary
from terret.cli.skill_sync import sync_all
from terret.foundation.codec import enum_name
from terret.foundation.ids import is_id
from terret.v1.skill_reliability_pb2 import ListSkillUsesRequest, ListSkillUsesResponse, UseOutcome
from terret.v1.skills_pb2 import GetSkillRequest, SkillDetail


async def list_uses(skill: str, workspace: str | None, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        if not is_id(skill):
            request = GetSkillRequest(skill=skill, workspace_id=await sync_all(client, workspace))
            skill = (await client.call(request, SkillDetail)).skill.skill_id
        page = await client.call(
            ListSkillUsesRequest(skill_id=skill, limit=limit, cursor=cursor), ListSkillUsesResponse
        )
    if as_json:
        print_json(page)
        return
    if page.by_model:
        estimates = [[each.digest[:8], each.model, summary(each.reliability)] for each in page.by_model]
        print_table(["VERSION", "MODEL", "RELIABILITY (90% INTERVAL)"], estimates)
        print()
    rows = [
        [
            *(use.run_id, local_time(use.time), use.skill.digest[:8], use.model),
            *(enum_name(UseOutcome, use.outcome).replace("_", " "), f"{use.weight:g}"),
        ]
        for use in page.uses
    ]
    header = ["RUN", "FINISHED", "VERSION", "MODEL", "OUTCOME", "WEIGHT"]
    print_list(page.uses, header, rows, "No run has used it yet.", page.next_cursor, as_json=False)
