"""Asks whether a workspace's skills may be offered, in the chat or by command."""

from collections.abc import Callable, Sequence

from rich.text import Text

from terret.cli.asking import Asking
from terret.cli.connection import connect
from terret.cli.lines import Lines, paragraph
from terret.cli.listing import print_json, remark
from terret.cli.screen import Screen
from terret.cli.skill_sync import sync_all
from terret.cli.skills import all_skills
from terret.cli.terminal import find_terminal
from terret.cli.text import count, one_line, shorten, visible
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.v1 import skills_pb2 as pb
from terret.v1.skill_parts_pb2 import SkillRef

_CHOICES = [
    ("y", "Yes, as they are now"),
    ("r", "Read them first"),
    ("l", "Not now"),
    ("n", "No, and ask only when they change"),
]
_DESCRIPTION = 200


async def workspace_skills(client: Client, workspace_id: str, *statuses: pb.SkillStatus) -> list[pb.Skill]:
    skills = await all_skills(client, pb.ListSkillsRequest(workspace_id=workspace_id, scope=pb.SKILL_SCOPE_WORKSPACE))
    return [skill for skill in skills if skill.status in statuses]


async def ask(
    client: Client,
    workspace_id: str,
    skills: Sequence[pb.Skill],
    asking: Asking,
    show: Callable[[Lines], None],
    width: int,
) -> str:
    """Records the answer, and puts it into words."""
    lines = paragraph(f"This workspace has {count(len(skills), 'skill')} that you have not trusted:", width, "bold")
    for skill in skills:
        lines += paragraph(_headline(skill), width, mark="  ")
    show(lines + paragraph("A skill instructs the model, and may bring scripts for it to run.", width, "dim"))
    while (choice := await asking.choose("Trust these skills?", _CHOICES, weighty="y", bell=False)) == "r":
        for skill in skills:
            request = pb.GetSkillRequest(skill=skill.skill_id, workspace_id=workspace_id, version=skill.digest)
            show(_in_full(await client.call(request, pb.SkillDetail), width))
    if choice == "l":
        return "They are left out for now."
    return await _answer(client, workspace_id, skills, refuse=choice == "n")


def _headline(skill: pb.Skill) -> str:
    return visible(f"{skill.name} ({skill.source}): {shorten(' '.join(skill.description.split()), _DESCRIPTION)}")


def _in_full(detail: pb.SkillDetail, width: int) -> Lines:
    """With what cannot be seen spelt out, since the model would read that too."""
    content = detail.content
    parts = [content.description, f"Other files: {', '.join(content.files)}" * bool(content.files), content.body]
    lines = [Text(line) for line in visible("\n\n".join(filter(None, parts))).expandtabs(4).split("\n")]
    return [Text(), *paragraph(visible(f"{content.skill.name} ({detail.skill.source})"), width, "bold cyan"), *lines]


async def _answer(client: Client, workspace_id: str, skills: Sequence[pb.Skill], refuse: bool) -> str:
    shown = [SkillRef(skill_id=skill.skill_id, digest=skill.digest, name=skill.name) for skill in skills]
    await client.call(pb.TrustSkillsRequest(workspace_id=workspace_id, skills=shown, refuse=refuse), pb.WorkspaceSkills)
    if refuse:
        return f"Left out {count(len(skills), 'skill')}. `terret skills trust` asks again."
    return f"Trusted {count(len(skills), 'skill')}. You will be asked again after a change."


async def trust(names: list[str], revoke: bool, yes: bool, workspace: str | None, as_json: bool) -> int:
    open_ones = pb.SKILL_STATUS_UNTRUSTED, pb.SKILL_STATUS_REFUSED
    statuses = (pb.SKILL_STATUS_ACTIVE, pb.SKILL_STATUS_SHADOWED, pb.SKILL_STATUS_DISABLED, *open_ones)
    async with connect() as client:
        workspace_id = await sync_all(client, workspace, always=True)
        skills = await workspace_skills(client, workspace_id, *statuses)
        if unknown := set(names) - {word for skill in skills for word in (skill.name, skill.skill_id)}:
            raise TerretError(Kind.NOT_FOUND, f"This workspace has no skill {min(unknown)}. See `terret skills list`.")
        skills = [skill for skill in skills if not names or skill.name in names or skill.skill_id in names]
        skills = [skill for skill in skills if revoke or skill.status in open_ones]
        if not skills:
            said = "No skill in this workspace is trusted." if revoke else "No skill in this workspace waits for trust."
        elif revoke or yes:
            for skill in [] if revoke else skills:
                remark(_headline(skill))
            said = await _answer(client, workspace_id, skills, revoke)
        elif (terminal := find_terminal()) and not as_json:
            screen = Screen(terminal)
            said = await screen.run(ask(client, workspace_id, skills, screen.asking, screen.print, screen.width)) or ""
        else:
            waiting = "".join(f"\n  {_headline(skill)}" for skill in skills)
            raise TerretError(Kind.INVALID, f"There is no terminal to ask at. Add --yes to trust these:{waiting}")
        if as_json:
            print_json(await workspace_skills(client, workspace_id, *statuses))
        else:
            print(one_line(said))
    return 0 if said else 1
