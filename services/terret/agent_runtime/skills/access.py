"""What tools may ask of skills in one run."""

from dataclasses import dataclass, replace
from typing import Any

from terret.agent_runtime.advisers import ask
from terret.agent_runtime.skills import bundles, wording
from terret.agent_runtime.skills.activation import Activations
from terret.agent_runtime.skills.audience import audience
from terret.agent_runtime.tools.base import Arguments, Outcome, Plan, Question, Tool, ToolContext
from terret.agent_runtime.tools.wording import counted
from terret.agent_runtime.turn import Turn
from terret.agent_runtime.workspace.sandbox import sandbox_problem
from terret.foundation.errors import Kind, TerretError
from terret.v1 import skill_disclosure_pb2 as pb
from terret.v1.events_pb2 import SKILL_REASON_LOADED, Event, SkillsListed

_READERS = ("read_file", "list_files", "glob", "grep")


@dataclass(frozen=True)
class SkillAccess:
    turn: Turn

    async def load(self, name: str) -> Outcome:
        turn, state = self.turn, self.turn.view.skills
        batch = Activations(state, turn.view.window, sandboxed=not await sandbox_problem())
        if name not in state.active:
            request = pb.LoadSkillsRequest(audience=audience(turn), names=[name])
            (content,) = (await ask(turn, request, pb.LoadSkillsResponse, needed=True)).contents
            if (name := content.skill.name) in state.dropped_by_user:
                raise TerretError(Kind.FORBIDDEN, f"The user dropped {name} from this session. Go on without it.")
            if name not in state.active:
                batch.give(content, SKILL_REASON_LOADED)
                summary = f"tools: only {', '.join(content.allowed_tools)}" if content.allowed_tools else "loaded"
                return Outcome("Loaded. Its instructions follow the results.", summary, events=batch.events)
        batch.renew(name, SKILL_REASON_LOADED)
        return Outcome("It is active already. Follow its instructions above.", "already active", events=batch.events)

    async def search(self, query: str, limit: int) -> Outcome:
        request = pb.MatchSkillsRequest(audience=audience(self.turn), query=query, limit=limit)
        found = await ask(self.turn, request, pb.MatchSkillsResponse, needed=True)
        remark = f"The nearest {len(found.cards)} of {found.total} skills, best first. Some may not suit the task."
        text = "\n".join([*wording.lines(found.cards), f"[{remark} {found.problem}".rstrip() + "]"])
        listed = SkillsListed(skills=[card.skill for card in found.cards], total=found.total)
        return Outcome(text, counted(len(found.cards), "skill"), owner_only=True, events=[Event(skills_listed=listed)])

    async def mounts(self, command: str) -> dict[str, str]:
        return await bundles.mounts_for(self.turn, command)

    async def plan(self, tool: Tool[Any], arguments: Arguments, context: ToolContext) -> Plan | Question:
        """Plans any call. One that reads a skill's files has those as its workspace."""
        bundle = tool.name in _READERS and await bundles.bundle_holding(self.turn, getattr(arguments, "path", ""))
        if not bundle:
            return await tool.plan(arguments, context)
        plan = await tool.plan(arguments, replace(context, workspace=bundle))
        assert isinstance(plan, Plan)

        async def run() -> Outcome:
            # These are about the session's own workspace.
            return replace(await plan.run(), folders=(), seen_files={}, owner_only=True)

        return replace(plan, run=run, reads_skill=True)
