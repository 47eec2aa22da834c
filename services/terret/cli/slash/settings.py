"""/model, /mode, /rules, /cost and /context."""

import math

from rich.text import Text

from terret.cli.lines import paragraph
from terret.cli.models import price
from terret.cli.options import ModeName
from terret.cli.rule_reports import rules_in_force
from terret.cli.slash.desk import Desk
from terret.cli.text import cost, count, round_tokens, shorten, tokens
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.v1.catalog_pb2 import ListModelsRequest, ListModelsResponse
from terret.v1.common_pb2 import Mode
from terret.v1.rules_pb2 import GetPolicyRequest, Policy

MODES: dict[str, str] = {
    ModeName.ASK: "asks before each change",
    ModeName.ACCEPT_EDITS: "edits files, and asks before commands",
    ModeName.ACCEPT_ALL: "does all that stays in the sandbox",
    ModeName.PLAN: "changes nothing, and proposes a plan",
}


async def load_models(desk: Desk) -> ListModelsResponse:
    request = ListModelsRequest(local_only=desk.conversation.local_only)
    listed = await desk.conversation.client.call(request, ListModelsResponse)
    desk.models = {"auto": "the router chooses"} | {
        model.name: f"{'local' if model.local else 'cloud'} · {round_tokens(model.context)} · {price(model)}"
        for model in listed.models
    }
    return listed


async def model(desk: Desk, name: str) -> None:
    conversation = desk.conversation
    listed = await load_models(desk)
    for each in listed.problems:
        desk.transcript.note(f"{each.provider} could not be asked: {each.problem}", "yellow", "! ")
    name = name or await desk.pick_named("Model", desk.models, conversation.model or "auto")
    matches = [name] if name in desk.models else [each for each in desk.models if name.lower() in each.lower()]
    if len(matches) != 1:
        fix = f"It could be {shorten(', '.join(matches), 400)}." if matches else "/model lists them."
        raise TerretError(Kind.NOT_FOUND, f"No model is named {name}. {fix}")
    conversation.model = matches[0]
    desk.transcript.note(f"Model: {matches[0]} ({desk.models[matches[0]]})")


def modes(desk: Desk) -> dict[str, str]:
    return {name: text for name, text in MODES.items() if name not in desk.barred_modes}


async def load_modes(desk: Desk) -> str:
    """Gives the highest. Where the chat is in a mode above it, it moves down and says so."""
    conversation = desk.conversation
    policy = await conversation.client.call(GetPolicyRequest(), Policy)
    desk.barred_modes = [enum_name(Mode, each) for each in policy.barred_modes]
    highest = enum_name(Mode, policy.highest_mode)
    if conversation.mode in desk.barred_modes:
        conversation.mode = ModeName(highest)
        desk.transcript.note(f"Mode: {highest}, the highest that an admin allows", "yellow", "! ")
    return highest


async def mode(desk: Desk, name: str) -> None:
    highest = await load_modes(desk)
    name = name.lower() or await desk.pick_named("Mode", modes(desk), desk.conversation.mode)
    if name in desk.barred_modes:
        raise TerretError(Kind.FORBIDDEN, f"An admin has set the highest mode to {highest}.")
    if name not in MODES:
        raise TerretError(Kind.INVALID, f"{name} is not a mode. The modes are {', '.join(modes(desk))}.")
    desk.conversation.mode = ModeName(name)
    desk.transcript.note(f"Mode: {name} ({MODES[name]})")


async def show_rules(desk: Desk, _: str) -> None:
    conversation = desk.conversation
    workspace_id, session_id = conversation.workspace.workspace_id, conversation.session.session_id
    rules = await rules_in_force(conversation.client, workspace_id, session_id)
    hint = (
        "`terret rules` adds, removes and explains them."
        if rules
        else "No rule is stored. `terret rules add` adds one."
    )
    lines = [line for rule in rules for line in paragraph(rule, desk.width, mark="  • ")]
    desk.transcript.show(lines + paragraph(hint, desk.width, "dim", "  "))


async def show_cost(desk: Desk, _: str) -> None:
    await desk.conversation.refresh()
    session = desk.conversation.session
    rows = {"Cost": cost(session), "Tokens": tokens(session), "Session": session.session_id or "not begun"}
    rows["Session"] += f", {count(session.runs, 'run')}" if session.runs else ""
    desk.transcript.show(desk.columns(rows))


async def show_context(desk: Desk, _: str) -> None:
    await desk.conversation.refresh()
    session = desk.conversation.session
    if not session.context:
        desk.transcript.note("The context is empty: no model has been called yet.")
        return
    width = desk.width
    cells = min(width - 4, 40)
    filled = min(math.ceil(cells * session.context_used / session.context), cells)
    about = "about " if session.estimated else ""
    used = f"{about}{session.context_used:,} of {session.context:,} tokens"
    lines = [Text.assemble("  ", ("━" * filled, "cyan"), ("─" * (cells - filled), "dim"))]
    lines += paragraph(used, width, mark="  ")
    if parts := {part.name: f"~{part.tokens:,}" for part in session.context_parts}:
        lines += [Text(), *paragraph("The next request, estimated:", width, "dim", "  "), *desk.columns(parts)]
    desk.transcript.show(lines)
