"""Once for each message of the user's: asks what the library has for it, and tells the model what it lacks.

A change is appended, so the provider's cache keeps working. Only a move between no library, a listed one and a searched
one starts a new system prompt. All of it is in the log, so a recovered run, a fork and an export have what the model
had. A skill whose text matches `privacy.patterns` makes the session local-only before any model is sent it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from terret.agent_runtime import workspace_skills
from terret.agent_runtime.advisers import ask
from terret.agent_runtime.skills import wording
from terret.agent_runtime.skills.activation import Activations, dropped, room_for_skills
from terret.agent_runtime.skills.audience import audience
from terret.agent_runtime.skills.state import Shown
from terret.agent_runtime.tools.skills import LOAD, SEARCH
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.view import SessionView
from terret.agent_runtime.workspace.sandbox import sandbox_problem
from terret.foundation.errors import TerretError
from terret.v1 import events_pb2 as pb
from terret.v1.models_pb2 import Model
from terret.v1.skill_disclosure_pb2 import DiscloseSkillsRequest, Disclosure

_QUERY_CHARACTERS = 8000

# Notices about the workspace's skills, or why the library could not be told of them.
Found = list[str] | TerretError


@dataclass(frozen=True)
class Disclosed:
    # The names of the skill tools that the model should have.
    tools: tuple[str, ...]
    # None where the library was not asked, or did not answer.
    answer: Disclosure | None
    # Activations, drops and notices.
    events: Sequence[pb.Event] = ()

    def for_prefix(self) -> list[pb.SkillsListed]:
        """For a new epoch's system prompt, where a provider's cache keeps it from session to session."""
        if not (self.answer and self.answer.whole and self.answer.cards):
            return []
        cards = self.answer.cards
        text = wording.whole_listing(cards, [], first=True)
        skills = [card.skill for card in cards]
        return [pb.SkillsListed(skills=skills, total=len(cards), whole=True, text=text, in_prefix=True)]

    def to_append(self, view: SessionView, *, new_epoch: bool = False) -> list[pb.Event]:
        if not (self.answer and self.tools):
            return list(self.events)
        shown = view.skills.shown
        if new_epoch:
            lost = {skill.name for skill in view.skills.prefix.skills}
            kept = {name: digest for name, digest in shown.digests.items() if name not in lost}
            fresh = {skill.name: skill.digest for listed in self.for_prefix() for skill in listed.skills}
            shown = Shown(kept | fresh, shown.total)
        given = {*view.skills.active, *self.answer.named, *self.answer.pinned}
        return [*_news(self.answer, shown, given), *self.events]


def _news(answer: Disclosure, shown: Shown, given: set[str]) -> list[pb.Event]:
    """`given` names the skills whose bodies the model has."""
    cards = [card for card in answer.cards if shown.digests.get(card.skill.name) != card.skill.digest]
    withdrawn = [name for name in answer.gone if name in shown.digests]
    if answer.whole:
        if not (cards or withdrawn):
            return []
        text = wording.whole_listing(cards, withdrawn, first=not shown.digests)
    else:
        cards = [card for card in cards if card.skill.name not in given]
        if not (cards or withdrawn) and shown.total == answer.total:
            return []
        known = {*shown.digests, *given, *(card.skill.name for card in cards)}.difference(answer.gone)
        text = wording.matches(cards, withdrawn, answer.total - len(known), first=not shown.total)
    listed = pb.SkillsListed(
        skills=[card.skill for card in cards], withdrawn=withdrawn, total=answer.total, whole=answer.whole, text=text
    )
    return [pb.Event(skills_listed=listed)]


def _tools_in(epoch: pb.EpochStarted) -> tuple[str, ...]:
    return tuple(tool.name for tool in epoch.tools if tool.name in (LOAD, SEARCH))


async def for_route(turn: Turn, model: Model, opening: bool, found: Found) -> Disclosed:
    """At the start of a turn, and when another model takes it over."""
    view, started = turn.view, turn.view.run.started
    if not view.run.requests:
        return Disclosed(_tools_in(view.epoch), None)
    try:
        if isinstance(found, TerretError):
            raise found
        if news := [text for text in found if text not in view.notices]:
            await turn.writer.append(*map(notice, news))
        return await _disclose(turn, model, started.prompt, started.skills if opening else [], opening)
    except TerretError as error:
        if opening and started.skills:
            raise TerretError(error.kind, f"No model was called, as a skill cannot be used. {error.message}") from None
        trouble = _told(view, f"The run goes on with only the skills that it has already. {error.message}")
        batch = await _begin(turn, model.context, opening)
        return Disclosed(_tools_in(view.epoch), None, [*trouble, *batch.events])


async def for_steering(turn: Turn, steer: pb.Steered) -> list[pb.Event]:
    view = turn.view
    model = Model(name=view.route.model, context=view.route.context, tools=view.epoch.native_tools)
    try:
        disclosed = await _disclose(turn, model, steer.text, steer.skills, opening=False)
    except TerretError as error:
        if steer.skills:
            return [notice(f"Your message goes to the model without {', '.join(steer.skills)}. {error.message}")]
        return _told(view, f"The run goes on with only the skills that it has already. {error.message}")
    if set(disclosed.tools) <= set(_tools_in(view.epoch)):
        return disclosed.to_append(view)
    # The listing would name a tool that only the next turn's epoch brings.
    return list(disclosed.events)


async def drop_named(turn: Turn) -> None:
    """The whole work of a run that drops a skill."""
    if skill := turn.view.skills.active.get(turn.view.run.started.prompt):
        await turn.writer.append(dropped(skill.content.skill, "the user dropped it", by_user=True))


async def read_workspace(turn: Turn, opening: bool) -> Found:
    """It needs no model, so it is done while one is chosen."""
    # A trial is offered its original's skills, as they are known today.
    if not (opening and turn.view.run.started.kind == pb.RUN_KIND_TURN and turn.has_folder) or turn.lease.trial:
        return []
    try:
        return await workspace_skills.refresh(turn.workspace.origin, turn.lease.workspace_id, turn.peers, turn.caller)
    except TerretError as error:
        return error if error.kind.retryable else [f"The workspace's skills cannot be read. {error.message}"]


def _told(view: SessionView, text: str) -> list[pb.Event]:
    return [notice(text)] if text and text not in view.run.notices else []


async def _begin(turn: Turn, window: int, opening: bool) -> Activations:
    batch = Activations(turn.view.skills, window, sandboxed=not await sandbox_problem())
    if opening and (draft := turn.view.run.started.draft).body:
        batch.give(draft, pb.SKILL_REASON_TRIAL)
    return batch


async def _disclose(turn: Turn, model: Model, query: str, named: Sequence[str], opening: bool) -> Disclosed:
    view, state = turn.view, turn.view.skills
    asker = audience(turn, model.name)
    # What was fitted to a larger window is cut again, or no compaction could make the history fit this one.
    size = sum(len(skill.text.encode()) for skill in state.active.values())
    refit = size > room_for_skills(model.context) and any(state.windows[n] > model.context for n in state.active)
    drafted = bool(view.run.started.draft.body)
    active = {name: s for name, s in state.active.items() if not (drafted and name == asker.hidden)}
    request = DiscloseSkillsRequest(
        audience=asker,
        query=query[:_QUERY_CHARACTERS],
        window=model.context,
        native_tools=model.tools,
        named=[name for name in named if name != asker.hidden],
        active={name: "" if refit else skill.content.skill.digest for name, skill in active.items()},
        shown=state.shown.digests,
    )
    answer = await ask(turn, request, Disclosure, needed=bool(request.named))

    wanted = dict.fromkeys(answer.named, pb.SKILL_REASON_NAMED)
    others = [*((name, pb.SKILL_REASON_PINNED) for name in answer.pinned), (answer.guessed, pb.SKILL_REASON_GUESSED)]
    for name, why in others:
        if name and name not in state.dropped_by_user:
            wanted.setdefault(name, why)
    contents = {content.skill.name: content for content in answer.contents}
    batch = await _begin(turn, model.context, opening)
    batch.make_room(list(contents))
    leaving = {name: _reason_to_leave(skill, answer, wanted) for name, skill in active.items() if name not in wanted}
    for name, reason in leaving.items():
        if reason:
            batch.drop(name, reason)
    for name, why in wanted.items():
        if name in contents:
            batch.give(contents[name], why)
        elif why == pb.SKILL_REASON_NAMED or (opening and not why == active[name].why == pb.SKILL_REASON_PINNED):
            batch.renew(name, why)
    for name, reason in leaving.items():
        if name in contents and not reason:
            batch.give(contents[name], active[name].why, updated=True)
    tools = () if not (answer.total and model.tools) else (LOAD,) if answer.whole else (LOAD, SEARCH)
    return Disclosed(tools, answer, [*_told(view, answer.problem), *batch.events])


def _reason_to_leave(skill: pb.SkillActivated, answer: Disclosure, wanted: dict[str, pb.SkillReason]) -> str:
    """For an active skill that this message does not call for. Empty where it stays."""
    if skill.content.skill.name in answer.gone:
        return "it was removed or disabled"
    if skill.why == pb.SKILL_REASON_PINNED:
        return "it is not pinned any more"
    if skill.why == pb.SKILL_REASON_GUESSED and answer.guessed in wanted:
        return "another skill suits the request better"
    return ""
