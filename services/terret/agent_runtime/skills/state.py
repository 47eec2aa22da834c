"""What the model has of skills. The view keeps this up to date from the log."""

from dataclasses import dataclass, field

from terret.v1 import events_pb2 as pb
from terret.v1.approvals_pb2 import ToolLimit
from terret.v1.facts_pb2 import SkillUse

_USERS_CHOICE = (pb.SKILL_REASON_NAMED, pb.SKILL_REASON_PINNED, pb.SKILL_REASON_TRIAL)


@dataclass
class Shown:
    """What the model has been told of the library."""

    # By name.
    digests: dict[str, str] = field(default_factory=dict)
    # The size that it was given for a library that is searched.
    total: int = 0
    # The texts that told it, other than the system prompt.
    appended: list[str] = field(default_factory=list)

    def add(self, listed: pb.SkillsListed) -> None:
        self.digests |= {skill.name: skill.digest for skill in listed.skills}
        for name in listed.withdrawn:
            self.digests.pop(name, None)
        if listed.text:
            self.total = 0 if listed.whole else listed.total
            self.appended += [] if listed.in_prefix else [listed.text]


class SkillState:
    def __init__(self) -> None:
        # By name, oldest first. Each has the text that the model was given.
        self.active: dict[str, pb.SkillActivated] = {}
        # The window that each one's text was fitted to.
        self.windows: dict[str, int] = {}
        self.dropped_by_user: set[str] = set()
        self.shown = Shown()
        # The listing in the system prompt.
        self.prefix = pb.SkillsListed()
        self.begin_run()

    def begin_run(self) -> None:
        # The skills whose allowed-tools hold in this run, each with whether the user chose it.
        self._limiting = {name: True for name, skill in self.active.items() if skill.why == pb.SKILL_REASON_PINNED}
        self._chosen: set[str] = set()
        # By the skill's id.
        self.uses: dict[str, SkillUse] = {}

    def begin_epoch(self) -> None:
        for skill in self.prefix.skills:
            self.shown.digests.pop(skill.name, None)
        self.prefix = pb.SkillsListed()

    def after_summary(self) -> None:
        """Only the system prompt is sure to be left, so the next turn tells again of what differs from it."""
        self.shown = Shown()
        self.shown.add(self.prefix)

    def list_skills(self, listed: pb.SkillsListed) -> None:
        if listed.in_prefix:
            self.prefix = listed
        self.shown.add(listed)

    def activate(self, event: pb.SkillActivated, window: int) -> None:
        name = event.content.skill.name
        skill, before = pb.SkillActivated(), self.active.get(name)
        skill.CopyFrom(event)
        if event.text:
            self.windows[name] = window
        elif before:
            skill.text, skill.folder = before.text, before.folder
        if before and before.why in _USERS_CHOICE and event.why not in _USERS_CHOICE:
            skill.why = before.why
        self.active[name] = skill
        self.dropped_by_user.discard(name)
        if not event.updated:
            self._limiting[name] = self._limiting.get(name, False) or event.why in _USERS_CHOICE
            if event.why in (pb.SKILL_REASON_NAMED, pb.SKILL_REASON_LOADED):
                self._chosen.add(name)

    def drop(self, event: pb.SkillDropped) -> None:
        name = event.skill.name
        self.active.pop(name, None)
        self._limiting.pop(name, None)
        if event.by_user:
            self.dropped_by_user.add(name)

    def note_reply(self) -> None:
        """A skill has been used once a model has replied with it in its context. A draft has no id."""
        for name, active in self.active.items():
            if (skill := active.content.skill).skill_id:
                self.uses[skill.skill_id] = SkillUse(skill=skill, chosen=name in self._chosen)

    def texts(self) -> list[str]:
        """Those that are among the messages."""
        return [*self.shown.appended, *(skill.text for skill in self.active.values())]

    def limits(self) -> list[ToolLimit]:
        """One for the user's skills and one for the model's, so that loading a skill never undoes the user's choice."""
        limits = {True: ToolLimit(), False: ToolLimit()}
        for name, by_user in self._limiting.items():
            if (skill := self.active[name]).content.allowed_tools:
                limit = limits[by_user]
                limit.skills.append(name)
                limit.tools.extend(skill.content.allowed_tools)
                limit.folders.extend(filter(None, [skill.folder]))
                limit.lasting |= skill.why == pb.SKILL_REASON_PINNED
        return [limit for limit in limits.values() if limit.skills]
