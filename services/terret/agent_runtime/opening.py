"""What a run stores before it calls a model: the route, the epoch, and at its start what goes with the prompt."""

import asyncio

from terret.agent_runtime import prompt
from terret.agent_runtime.agents import offer as named_agents
from terret.agent_runtime.attachments import Attached, attach
from terret.agent_runtime.children import offer as team
from terret.agent_runtime.children.delegating import DELEGATE
from terret.agent_runtime.children.wording import briefing
from terret.agent_runtime.choosing import Coming, choose
from terret.agent_runtime.commands.expansion import opening_events
from terret.agent_runtime.grounding.wording import BRIEFING
from terret.agent_runtime.hooks.in_force import opening_notices
from terret.agent_runtime.instructions import Instructions, folder_instructions, users_instructions
from terret.agent_runtime.mcp.offer import first_tokens, specs_for
from terret.agent_runtime.memory import recall
from terret.agent_runtime.privacy import texts_in
from terret.agent_runtime.research import offer
from terret.agent_runtime.skills import disclosure
from terret.agent_runtime.tools.catalog import RUN_COMMANDS, research_specs, tool_specs
from terret.agent_runtime.turn import MAX_RESULT_TOKENS, Turn, note, notice, result_limit
from terret.agent_runtime.undo.steps import restored_note
from terret.agent_runtime.workspace.sandbox import sandbox_problem, why_off
from terret.foundation.errors import Kind, TerretError
from terret.foundation.tokens import BYTES_PER_TOKEN, estimate_tokens
from terret.v1.common_pb2 import MODE_PLAN, ToolSpec
from terret.v1.events_pb2 import EpochStarted, Event
from terret.v1.grounding_parts_pb2 import GATE_MODE_ENFORCED
from terret.v1.models_pb2 import Model


async def take_route(turn: Turn, *, no_exploring: bool = False) -> None:
    """Reads all that the model will be sent before it chooses, since any of it can make the session local-only."""
    view, run, lease = turn.view, turn.view.run, turn.lease
    research = offer.is_research(turn)
    if turn.has_folder and not turn.workspace.root.is_dir():
        raise TerretError(Kind.NOT_FOUND, f"The workspace {turn.workspace.root} is gone.")
    opening = bool(run.requests) and not run.routed
    if opening:
        # An earlier try, which a budget stopped, stored nothing of what it found.
        turn.visited.clear()
    recalling = asyncio.create_task(recall.fetch(turn, run.started.prompt)) if opening else None
    problems: list[Event] = []
    found = [await users_instructions(turn, problems)]
    found += [await folder_instructions(turn, ".", problems)] if turn.has_folder else []
    instructions = [file for file in found if file]
    restored = await restored_note(turn) if opening and not research else []
    # `@path` reads a file on the user's word, which a prompt that an agent wrote is not.
    attaches = opening and not turn.role.payer_run_id
    started = run.started
    attached = await attach(turn, started.prompt, started.by_agent, started.command) if attaches else Attached()
    no_sandbox, off = ("", "") if research else (await sandbox_problem(), await why_off(turn.workspace))
    shell = prompt.NO_SHELL if off else prompt.UNSANDBOXED if no_sandbox else prompt.SANDBOXED

    def system_for(native: bool, texts: list[str]) -> str:
        if research:
            return prompt.research_prompt(native, texts)
        return prompt.system_prompt(native, [*briefing(turn.role), *texts], lease.root, shell)

    system = system_for(True, [])
    await turn.writer.screen(("The system prompt", system), *(text for event in restored for text in texts_in(event)))

    tokens = sum(file.tokens for file in attached.files)
    if not view.epoch.model:
        tokens += estimate_tokens(system)
        tokens += sum(min(len(file.data) // BYTES_PER_TOKEN, MAX_RESULT_TOKENS) for file in instructions)
    coming = Coming(tokens, any(file.image for file in attached.files), 0 if research else await first_tokens(turn))
    # Research answers this after the recall, which the search for skills need not wait for.
    library = asyncio.create_task(offer.has_library(turn))
    (route, chosen), own_skills = await asyncio.gather(
        choose(turn, coming, no_exploring), disclosure.read_workspace(turn, opening)
    )
    model, limit = route.model, result_limit(route.model.context)

    events = [*map(notice, filter(None, [_why_moved(turn, model, no_exploring)])), Event(route_chosen=chosen)]
    warnings = [route.warning]
    skills = await disclosure.for_route(turn, model, opening, own_skills)
    optional = (
        *offer.tools_for(turn, model, await library),
        *skills.tools,
        *(() if research else team.tools_for(turn, model)),
    )
    specs = (research_specs if research else tool_specs)(model.tools, optional)
    tools = [tool for tool in specs if not (off and tool.name in RUN_COMMANDS)]
    served, left_out = ([], []) if research else await specs_for(turn, model)
    tools = team.narrowed(turn, tools + served)
    warnings += left_out
    # As after a restore into another home. A trial's copy keeps the original's prompt.
    moved = not (
        lease.trial or research or view.epoch.research or prompt.names_workspace(view.epoch.system, lease.root)
    )
    if reason := _reason_for_epoch(view.epoch, model, tools, moved):
        listings = skills.for_prefix()
        texts = [*(file.framed(limit, problems) for file in instructions), *(listing.text for listing in listings)]
        epoch = _epoch(model, reason, system_for(model.tools, texts), tools, instructions)
        epoch.epoch_started.research = research
        events += [epoch, *problems]
        events += [Event(skills_listed=listing) for listing in listings]
        asking = no_sandbox and f"There is no sandbox, so every command asks first. {no_sandbox}"
        warnings += [model.warning, off or asking]
    elif opening and (changed := [f for f in instructions if view.instructions.get(f.path) != f.digest]):
        # The prefix is frozen, so an edited file is appended instead.
        events.append(note("These instructions replace their earlier version."))
        events += [file.as_event(limit, problems) for file in changed] + problems
    events += [notice(text) for text in dict.fromkeys(warnings) if text and text not in run.notices]
    events += restored + attached.events(limit) + skills.to_append(view, new_epoch=bool(reason))
    if opening and any(tool.name == DELEGATE for tool in tools):
        events += await named_agents.to_append(turn, limit)
    if recalling:
        events += recall.to_append(turn, await recalling, model.context)
    if opening and not research and (lease.mode == MODE_PLAN) != view.planning:
        events.append(note(prompt.PLAN_ENDS if view.planning else prompt.PLAN_BEGINS))
    if opening and run.started.gate == GATE_MODE_ENFORCED and not run.started.research:
        events.append(note(BRIEFING))
    if opening:
        events += await opening_notices(turn) + opening_events(run.started.command)
    await turn.writer.append(*events)


def _why_moved(turn: Turn, model: Model, no_exploring: bool) -> str:
    run, left = turn.view.run, turn.view.route
    if not run.routed or left.model == model.name:
        return ""
    if failed := run.stranded_by:
        cause = (
            f"The conversation does not fit {left.model}."
            if failed.least_tokens
            else f"{left.model} failed. {failed.error}"
        )
    elif turn.lease.local_only and not left.local_only:
        cause = "The session is local-only now."
    elif no_exploring:
        cause = f"The budget for trying out {left.model} is used up."
    else:
        cause = f"{left.model} cannot see images."
    return f"{cause} Going on with {model.name}."


def _reason_for_epoch(epoch: EpochStarted, model: Model, tools: list[ToolSpec], moved: bool) -> str:
    if not epoch.model:
        return "the session began"
    if epoch.model != model.name:
        return "the model changed"
    if epoch.dialect != model.dialect:
        return "the dialect changed"
    if moved:
        return "the workspace moved"
    if (epoch.constrained_tools, epoch.lowered_context) != _adaptation(model):
        return "a measured trait of the model changed"
    return "the tools changed" if list(epoch.tools) != tools else ""


def _adaptation(model: Model) -> tuple[bool, int]:
    return model.declared_tools and not model.tools, model.context if model.context < model.declared_context else 0


def _epoch(model: Model, reason: str, system: str, tools: list[ToolSpec], instructions: list[Instructions]) -> Event:
    epoch = EpochStarted(
        reason=reason,
        model=model.name,
        dialect=model.dialect,
        system=system,
        tools=tools,
        native_tools=model.tools,
        instructions={file.path: file.digest for file in instructions},
    )
    epoch.constrained_tools, epoch.lowered_context = _adaptation(model)
    return Event(epoch_started=epoch)
