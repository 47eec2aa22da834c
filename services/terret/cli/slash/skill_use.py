"""The slash commands about the session's skills."""

import re

from terret.cli.slash.desk import Desk
from terret.cli.text import one_line, shorten
from terret.cli.wording import active_skill
from terret.foundation.errors import Kind, TerretError
from terret.v1.runs_pb2 import Run
from terret.v1.sessions_pb2 import DropSkillRequest
from terret.v1.skills_pb2 import SKILL_STATUS_ACTIVE, ListSkillsRequest, ListSkillsResponse

# A name with spaces is quoted.
_NAME_AND_MESSAGE = re.compile(r'(?:"([^"]+)"|(\S+))\s*(.*)', re.DOTALL)
_COMPLETED_NAMES = 500


async def load_names(desk: Desk) -> None:
    """For completion."""
    conversation = desk.conversation
    request = ListSkillsRequest(
        workspace_id=conversation.workspace.workspace_id, status=SKILL_STATUS_ACTIVE, limit=_COMPLETED_NAMES
    )
    desk.skills = {
        f'"{skill.name}"' if " " in skill.name else skill.name: shorten(one_line(skill.description), 80)
        for skill in (await conversation.client.call(request, ListSkillsResponse)).skills
    }


def in_use(desk: Desk) -> dict[str, str]:
    conversation = desk.conversation
    active = {each.skill.name: active_skill(each) for each in conversation.session.skills}
    return active | dict.fromkeys(conversation.skills, "goes with your next message")


async def use(desk: Desk, argument: str) -> None:
    conversation = desk.conversation
    if not (words := _NAME_AND_MESSAGE.fullmatch(argument)):
        await conversation.refresh()
        if rows := in_use(desk):
            desk.transcript.show(desk.columns(rows))
        else:
            desk.transcript.note("No skill is active. /skill NAME uses one, and /skills lists them.")
        return
    (name,) = await conversation.use_skills([words[1] or words[2]])
    desk.to_send = words[3]
    if not desk.to_send:
        desk.transcript.note(f"The skill {one_line(name)} goes with your next message.")


async def drop(desk: Desk, name: str) -> None:
    conversation = desk.conversation
    await conversation.refresh()
    if not (rows := in_use(desk)):
        raise TerretError(Kind.NOT_FOUND, "No skill is active.")
    name = name.strip('"') or await desk.pick_named("Drop", rows, next(iter(rows)))
    if waiting := name in conversation.skills:
        conversation.skills.remove(name)
    if waiting and all(each.skill.name != name for each in conversation.session.skills):
        desk.transcript.note(f"The skill {one_line(name)} no longer goes with your next message.")
    else:
        request = DropSkillRequest(session_id=conversation.session_id, name=name)
        conversation.recent = [await conversation.client.call(request, Run)]
