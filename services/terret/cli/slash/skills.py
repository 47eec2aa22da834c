"""/skills, and the question at the start of a chat."""

import asyncio

from terret.cli import skill_trust, skills
from terret.cli.skill_sync import PATIENCE_SECONDS, sync_home
from terret.cli.slash.desk import Desk
from terret.cli.text import one_line, shorten
from terret.foundation.errors import TerretError
from terret.v1 import skills_pb2 as pb

_LISTED = 40
_DESCRIPTION = 120


async def ask_for_trust(desk: Desk) -> None:
    client, workspace_id = desk.conversation.client, desk.conversation.workspace.workspace_id
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            state = await client.call(pb.ReadWorkspaceSkillsRequest(workspace_id=workspace_id), pb.WorkspaceSkills)
    except (TerretError, TimeoutError):
        # The first run says what is wrong, and what was left out.
        return
    if state.untrusted and (
        waiting := await skill_trust.workspace_skills(client, workspace_id, pb.SKILL_STATUS_UNTRUSTED)
    ):
        said = await skill_trust.ask(client, workspace_id, waiting, desk.asking, desk.transcript.show, desk.width)
        desk.transcript.note(said)


async def show(desk: Desk, _: str) -> None:
    for problem in await sync_home(desk.conversation.client, quiet=True):
        desk.transcript.note(problem, "yellow", "! ")
    await ask_for_trust(desk)
    request = pb.ListSkillsRequest(workspace_id=desk.conversation.workspace.workspace_id, limit=_LISTED)
    page = await desk.conversation.client.call(request, pb.ListSkillsResponse)
    if not page.skills:
        desk.transcript.note(skills.NONE)
        return
    rows: dict[str, str] = {}
    for skill in page.skills:
        state = skills.state(skill)
        text = shorten(one_line(skill.reason or skill.description), _DESCRIPTION)
        # Several may have one name.
        rows[skill.skill_id if skill.name in rows else skill.name] = text if state == "active" else f"({state}) {text}"
    desk.transcript.show(desk.columns(rows))
    if page.next_cursor:
        more = page.total - len(page.skills)
        desk.transcript.note(f"And {more:,} more. See `terret skills list`, or `terret skills search WORDS`.")
