"""What a run stores before its first model call: the route, the epoch, and what goes with the prompt."""

from terret.agent_runtime import prompt
from terret.agent_runtime.attachments import attach
from terret.agent_runtime.instructions import Instructions, folder_instructions, users_instructions
from terret.agent_runtime.tools.catalog import tool_specs
from terret.agent_runtime.turn import Turn, note, notice, result_limit
from terret.agent_runtime.undo.steps import restored_note
from terret.agent_runtime.workspace.sandbox import sandbox_problem
from terret.foundation.errors import Kind, TerretError
from terret.v1.common_pb2 import MODE_PLAN
from terret.v1.events_pb2 import EpochStarted, Event, RouteChosen
from terret.v1.models_pb2 import ChooseModelRequest, Model, Route


async def open_run(turn: Turn) -> None:
    view, lease = turn.view, turn.lease
    if not lease.root.is_dir():
        raise TerretError(Kind.NOT_FOUND, f"The workspace {lease.root} is gone.")
    choice = ChooseModelRequest(
        model=lease.request.model,
        previous=view.route.choice,
        local_only=lease.local_only,
        prompt=view.run.started.prompt,
        needs_tools=True,
    )
    route = await turn.call(choice, Route)
    model = route.model
    limit = result_limit(model.context)
    events = [
        Event(
            route_chosen=RouteChosen(
                model=model.name, reason=route.choice.reason, context=model.context, choice=route.choice
            )
        )
    ]
    if route.warning:
        events.append(notice(route.warning))

    problems: list[Event] = []
    found = users_instructions(limit, problems), await folder_instructions(turn, ".", limit, problems)
    instructions = [file for file in found if file]
    if reason := _reason_for_epoch(view.epoch, model):
        events += await _start_epoch(turn, model, reason, instructions) + problems
    elif view.run.requests and (changed := [f for f in instructions if view.instructions.get(f.path) != f.digest]):
        # The prefix is frozen, so an edited file is appended instead.
        events += [note("These instructions replace their earlier version."), *(file.as_event() for file in changed)]
        events += problems

    if view.run.requests:
        events += await restored_note(turn)
        events += await attach(turn, view.run.started.prompt, limit)
        if (lease.mode == MODE_PLAN) != view.planning:
            events.append(note(prompt.PLAN_ENDS if view.planning else prompt.PLAN_BEGINS))
    await turn.writer.append(*events)


def _reason_for_epoch(epoch: EpochStarted, model: Model) -> str:
    if not epoch.model:
        return "the session began"
    if epoch.model != model.name:
        return "the model changed"
    return "the tools changed" if list(epoch.tools) != tool_specs(model.tools) else ""


async def _start_epoch(turn: Turn, model: Model, reason: str, instructions: list[Instructions]) -> list[Event]:
    no_sandbox = await sandbox_problem()
    epoch = EpochStarted(
        reason=reason,
        model=model.name,
        system=prompt.system_prompt(model.tools, [file.text for file in instructions], turn.lease.root, not no_sandbox),
        tools=tool_specs(model.tools),
        native_tools=model.tools,
        instructions={file.path: file.digest for file in instructions},
    )
    warnings = [model.warning, no_sandbox and f"There is no sandbox, so every command asks first. {no_sandbox}"]
    return [Event(epoch_started=epoch), *map(notice, filter(None, warnings))]
