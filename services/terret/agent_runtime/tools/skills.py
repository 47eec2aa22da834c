"""The tools that load and find skills. A model has them only where its user has skills."""

from typing import Any

from pydantic import Field

from terret.agent_runtime.tools.base import Arguments, Plan, Tool, ToolContext
from terret.agent_runtime.tools.wording import one_line
from terret.v1.approvals_pb2 import ACCESS_READ, Intent

LOAD, SEARCH = "load_skill", "search_skills"


class LoadSkill(Arguments):
    name: str = Field(min_length=1, max_length=500)


class SearchSkills(Arguments):
    query: str = Field(min_length=1, max_length=2000, description="The task, in a few words.")
    limit: int = Field(8, ge=1, le=25)


async def _plan_load(arguments: LoadSkill, ctx: ToolContext) -> Plan:
    skills = ctx.skills
    assert skills
    intent = Intent(access=ACCESS_READ, summary=f"Load the skill {one_line(arguments.name)}")
    return Plan(intent, lambda: skills.load(arguments.name), alone=True)


async def _plan_search(arguments: SearchSkills, ctx: ToolContext) -> Plan:
    skills = ctx.skills
    assert skills
    intent = Intent(access=ACCESS_READ, summary=f"Search skills for {one_line(arguments.query)}")
    return Plan(intent, lambda: skills.search(arguments.query, arguments.limit))


TOOLS: list[Tool[Any]] = [
    Tool(LOAD, "Load a skill's instructions, by its name.", LoadSkill, _plan_load),
    Tool(SEARCH, "Find skills that are not listed.", SearchSkills, _plan_search),
]
