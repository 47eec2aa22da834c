"""Lists, shows and changes the skills in the library."""

import shlex

from terret.cli import reliability
from terret.cli.confirming import can_ask, confirmed
from terret.cli.connection import connect
from terret.cli.listing import local_time, print_described, print_fields, print_json, remark
from terret.cli.skill_sync import sync_all
from terret.cli.text import one_line, plain
from terret.client import Client
from terret.foundation.codec import enum_name, enum_number
from terret.v1 import skills_pb2 as pb

NONE = "There are no skills yet. Add some with `terret skills add PATH`, or put them in ~/.agents/skills."


async def all_skills(client: Client, request: pb.ListSkillsRequest) -> list[pb.Skill]:
    return [skill async for page in client.pages(request) for skill in page.skills]


def state(skill: pb.Skill) -> str:
    marks = {"pinned": skill.pinned, "local-only": skill.local_only, "by name only": skill.by_name_only}
    return ", ".join([enum_name(pb.SkillStatus, skill.status), *(mark for mark, holds in marks.items() if holds)])


def _scope(skill: pb.Skill) -> str:
    return enum_name(pb.SkillScope, skill.scope)


async def list_skills(scope: str, status: str, workspace: str | None, as_json: bool) -> None:
    request = pb.ListSkillsRequest(scope=enum_number(pb.SkillScope, scope), status=enum_number(pb.SkillStatus, status))
    async with connect() as client:
        request.workspace_id = await sync_all(client, workspace)
        skills = await all_skills(client, request)
    if as_json:
        print_json(skills)
        return
    offered = [skill for skill in skills if skill.status == pb.SKILL_STATUS_ACTIVE]
    if offered:
        _print_offered(offered)
    if others := [skill for skill in skills if skill.status != pb.SKILL_STATUS_ACTIVE]:
        print("\n" * bool(offered) + "NOT OFFERED")
    for skill in others:
        print(one_line(f"{skill.name} ({_scope(skill)}, {state(skill)}): {skill.reason}"))
        print(f"  {skill.skill_id}  {one_line(skill.source)}")
    if not skills:
        remark("There are no such skills." if scope or status else NONE)


def _print_offered(skills: list[pb.Skill]) -> None:
    header = ["NAME", "SCOPE", "STATUS", "RELIABILITY"]
    rows = [[skill.name, _scope(skill), state(skill), reliability.summary(skill.reliability)] for skill in skills]
    print_described(header, rows, (skill.description for skill in skills))


async def show(name: str, version: str, workspace: str | None, as_json: bool) -> None:
    async with connect() as client:
        request = pb.GetSkillRequest(skill=name, workspace_id=await sync_all(client, workspace), version=version)
        detail = await client.call(request, pb.SkillDetail)
    if as_json:
        print_json(detail)
        return
    skill, content = detail.skill, detail.content
    marks = {content.skill.digest: "  (shown)", skill.digest: "  (in use)"}
    versions = [
        f"{each.digest[:8]}  {local_time(each.created_at)}  {each.source}{marks.get(each.digest, '')}"
        for each in detail.versions
    ]
    earlier = detail.version_count - len(versions)
    print_fields(
        {
            "Name": skill.name,
            "Description": content.description,
            "Id": skill.skill_id,
            "Scope": "" if skill.shared_by else f"{_scope(skill)}, {enum_name(pb.SkillOrigin, skill.origin)}",
            "Version": skill.digest[:8] if skill.shared_by else "",
            "Source": skill.source,
            "Status": [state(skill), skill.reason],
            "Reliability": [
                reliability.detail(skill.reliability) if skill.digest and not skill.shared_by else "",
                f"By model and run: terret skills uses {shlex.quote(name)}" if skill.reliability.uses else "",
            ],
            "Tools": " ".join(content.allowed_tools),
            "Files": content.files,
            "Warnings": skill.warnings,
            "Versions": [*versions, f"and {earlier:,} earlier" if earlier else ""],
            "Same name": [
                f"{each.skill_id} ({_scope(each)}, {state(each)}) {each.source}" for each in detail.namesakes
            ],
        }
    )
    if content.body:
        print(f"\n{plain(content.body)}")


async def update(
    name: str,
    workspace: str | None,
    as_json: bool,
    done: str,
    pinned: bool | None = None,
    disabled: bool | None = None,
) -> None:
    async with connect() as client:
        workspace_id = await sync_all(client, workspace)
        request = pb.UpdateSkillRequest(skill=name, workspace_id=workspace_id, pinned=pinned, disabled=disabled)
        skill = await client.call(request, pb.Skill)
        if disabled is False and skill.status == pb.SKILL_STATUS_SKIPPED:
            # One that was removed is read from its folder again.
            await sync_all(client, workspace)
            again = pb.GetSkillRequest(skill=skill.skill_id, workspace_id=workspace_id)
            skill = (await client.call(again, pb.SkillDetail)).skill
    _print_change(skill, f"{done} {skill.name}.", as_json, expected=bool(disabled) or pinned is False)


async def use_version(name: str, version: str, team: bool, workspace: str | None, as_json: bool) -> None:
    async with connect() as client:
        workspace_id = await sync_all(client, workspace)
        request = (
            pb.UpdateTeamSkillRequest(skill=name, version=version)
            if team
            else pb.UpdateSkillRequest(skill=name, workspace_id=workspace_id, version=version)
        )
        skill = await client.call(request, pb.Skill)
    _print_change(skill, f"{skill.name} is now at version {skill.digest[:8]}.", as_json, expected=False)


def _print_change(skill: pb.Skill, text: str, as_json: bool, expected: bool) -> None:
    """`expected` says that the user does not mind whether it is offered."""
    if as_json:
        print_json(skill)
    else:
        print(one_line(text if expected or not skill.reason else f"{text} It is not offered. {skill.reason}"))


async def remove(name: str, team: bool, yes: bool, workspace: str | None, as_json: bool) -> int:
    async with connect() as client:
        workspace_id = await sync_all(client, workspace)
        question = f"Remove {one_line(name)} with all its versions, for good?"
        if not (yes or as_json) and can_ask() and not await confirmed(question, "Removing a skill"):
            remark("Nothing was removed.")
            return 1
        request = (
            pb.RemoveTeamSkillRequest(skill=name)
            if team
            else pb.RemoveSkillRequest(skill=name, workspace_id=workspace_id)
        )
        answer = await client.call(request, pb.RemoveSkillResponse)
    if as_json:
        print_json(answer)
        return 0
    skill, successor = answer.removed, answer.successor
    print(one_line(f"Removed {skill.name}."))
    if skill.origin == pb.SKILL_ORIGIN_SYNCED:
        print(one_line(f"{skill.source} is untouched, and is ignored until `terret skills enable {skill.skill_id}`."))
    if successor.skill_id:
        print(one_line(f"The {_scope(successor)} skill of that name, from {successor.source}, is offered now."))
    return 0
