"""Makes the events by which a skill's body enters the context, and leaves it."""

from terret.agent_runtime.skills import wording
from terret.agent_runtime.skills.bundles import folder_for
from terret.agent_runtime.skills.state import SkillState
from terret.agent_runtime.turn import notice, result_limit
from terret.foundation.tokens import BYTES_PER_TOKEN
from terret.v1 import events_pb2 as pb
from terret.v1.skill_parts_pb2 import SkillContent, SkillRef

# No compaction frees what active skills take, so together they get this share of the window.
_SHARE = 0.3
# However many there are, each gets its beginning.
_LEAST_BYTES = 600


def room_for_skills(window: int) -> int:
    """In bytes."""
    return int(window * _SHARE) * BYTES_PER_TOKEN


class Activations:
    """Collects the events for one append."""

    def __init__(self, state: SkillState, window: int, sandboxed: bool) -> None:
        self.events: list[pb.Event] = []
        self._state = state
        self._window = window
        self._sandboxed = sandboxed
        self._sizes = {name: len(skill.text.encode()) for name, skill in state.active.items()}

    def make_room(self, names: list[str]) -> None:
        """For skills whose text is about to be replaced."""
        for name in names:
            self._sizes.pop(name, None)

    def give(self, content: SkillContent, why: pb.SkillReason, *, updated: bool = False) -> None:
        name = content.skill.name
        self.make_room([name])
        room = min(result_limit(self._window), room_for_skills(self._window) - sum(self._sizes.values()))
        room = max(room, _LEAST_BYTES)
        size = len(content.body.encode())
        # A draft has no SKILL.md in which to read on, and a trial must try all of it.
        cut = size > room and why != pb.SKILL_REASON_TRIAL
        folder = folder_for(content.skill, self._sandboxed) if content.files or cut else ""
        body = content.body.encode()[:room].decode(errors="ignore") if cut else content.body
        event = pb.SkillActivated(content=content, why=why, folder=folder, updated=updated)
        event.content.body = ""
        event.content.allowed_tools[:] = [wording.with_folder(tool, folder) for tool in content.allowed_tools]
        event.text = wording.framed(event, wording.with_folder(body, folder), cut, replaces=name in self._state.active)
        self._sizes[name] = len(event.text.encode())
        self.events.append(pb.Event(skill_activated=event))
        if cut:
            self.events.append(
                notice(
                    f"The skill {name} has {size:,} bytes, too many for this model's window. "
                    f"The model is given the first {room:,}, and told where to read the rest."
                )
            )

    def renew(self, name: str, why: pb.SkillReason) -> None:
        """For a skill whose text the model has."""
        skill = self._state.active[name]
        again = pb.SkillActivated(content=skill.content, why=why, folder=skill.folder)
        self.events.append(pb.Event(skill_activated=again))

    def drop(self, name: str, reason: str) -> None:
        self.make_room([name])
        self.events.append(dropped(self._state.active[name].content.skill, reason))


def dropped(skill: SkillRef, reason: str, *, by_user: bool = False) -> pb.Event:
    text = wording.dropped(skill.name, reason)
    return pb.Event(skill_dropped=pb.SkillDropped(skill=skill, reason=reason, by_user=by_user, text=text))
