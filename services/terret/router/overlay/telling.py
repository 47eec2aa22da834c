"""Puts the effects behind a choice into its reason, its warnings and its list of evidence.

A profile that rests partly on local-only work acts like any other. A run that is not local-only stores only that such a
trait acted, since an agent may read its log.
"""

from collections.abc import Iterable, Iterator

from terret.router.overlay.rules import ADAPTATIONS
from terret.v1 import choice_pb2 as pb

_WITHHELD = "Its evidence rests partly on local-only work, so only `terret atlas overlay` shows it."
_ACTIONS = {
    pb.PROFILE_ACTION_LOWER_SCORE: "Score lowered.",
    pb.PROFILE_ACTION_RULE_OUT: "Ruled out.",
    pb.PROFILE_ACTION_CONSTRAIN_TOOLS: "Tool calls are constrained.",
    pb.PROFILE_ACTION_LOWER_CONTEXT: "Usable context lowered.",
}


def list_effects(choice: pb.Choice, effects: Iterable[pb.ProfileEffect], *, public: bool) -> None:
    """`public` is for a choice that an agent's token may come to read."""
    for effect in effects:
        if public and effect.local_only:
            text = f"{_ACTIONS[effect.action]} {_WITHHELD}"
            choice.effects.add(
                model=effect.model, action=effect.action, acting=effect.acting, local_only=True, text=text
            )
        else:
            choice.effects.append(effect)


def acting_on(choice: pb.Choice, model: str) -> list[pb.ProfileEffect]:
    """The gravest is first."""
    return [effect for effect in choice.effects if effect.model == model and effect.acting]


def constrains(choice: pb.Choice) -> bool:
    actions = (effect.action for effect in acting_on(choice, choice.model))
    return not choice.on_trial and pb.PROFILE_ACTION_CONSTRAIN_TOOLS in actions


def reason(choice: pb.Choice) -> str:
    """What to add to a ranking's reason."""
    own = acting_on(choice, choice.model)
    if choice.on_trial:
        return f" {own[0].text}"
    if own and own[0].action == pb.PROFILE_ACTION_RULE_OUT:
        return f" No better model can serve, so it is used anyway. {own[0].text}"
    if choice.without_traits != choice.model and (against := acting_on(choice, choice.without_traits)):
        return f" Without measured traits, {choice.without_traits} would have had it. {against[0].text}"
    return ""


def warnings(choice: pb.Choice, previous: pb.Choice) -> Iterator[str]:
    """Each is given once in a session, when its effect begins or ends."""
    before = (
        {effect.action for effect in acting_on(previous, choice.model)} if previous.model == choice.model else set()
    )
    before -= {pb.PROFILE_ACTION_CONSTRAIN_TOOLS} if previous.on_trial else set()
    told, own = set(before), acting_on(choice, choice.model)
    for effect in own:
        if effect.action in told or (choice.on_trial and effect.action == pb.PROFILE_ACTION_CONSTRAIN_TOOLS):
            continue
        told.add(effect.action)
        if effect.action in ADAPTATIONS:
            yield f"A measured trait changes how {choice.model} is used. {effect.text}"
        elif choice.named:
            yield f"{choice.model} is used because it was named, but a measured trait counts against it. {effect.text}"
    ended = before - {effect.action for effect in own}
    if pb.PROFILE_ACTION_CONSTRAIN_TOOLS in ended:
        yield f"{choice.model} has its native tool calls again."
    if pb.PROFILE_ACTION_LOWER_CONTEXT in ended:
        yield f"{choice.model} has its whole context again."
