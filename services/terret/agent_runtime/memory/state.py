"""What the model has of memory. The view keeps this up to date from the log."""

from collections.abc import Sequence

from terret.agent_runtime.memory import wording
from terret.foundation.tokens import estimate_tokens
from terret.v1 import events_pb2 as pb
from terret.v1.models_pb2 import SPEAKER_USER, ChatMessage


class MemoryState:
    def __init__(self) -> None:
        self.scratchpad = ""
        # By id, those that the model has word for word.
        self.present: dict[str, pb.RecalledMemory] = {}
        # The ids of those that a summary, or the result of a search, may still speak of.
        self.summarised: set[str] = set()
        # How many preferences it was last told are left out.
        self.left_out = 0
        self.begin_run()

    def begin_run(self) -> None:
        # What a summary in this run must keep, since nothing is recalled again before the user's next message.
        self._of_run: set[str] = set()
        self._withdrawn: list[str] = []

    def recall(self, recalled: pb.MemoriesRecalled) -> None:
        self._drop(recalled.withdrawn)
        self._withdrawn += recalled.withdrawn
        self._of_run.update(recalled.relevant)
        self.left_out = recalled.left_out
        for memory in recalled.memories:
            self._give(memory)

    def change(self, changed: pb.MemoryChanged) -> None:
        if changed.forgotten:
            self._drop([changed.memory.memory_id])
        else:
            self._give(changed.memory)

    def _give(self, memory: pb.RecalledMemory) -> None:
        self._drop([*memory.replaces, memory.memory_id])
        self.present[memory.memory_id] = memory
        self._of_run.add(memory.memory_id)

    def _drop(self, ids: Sequence[str]) -> None:
        for memory_id in ids:
            self.present.pop(memory_id, None)
            self.summarised.discard(memory_id)

    def to_keep(self, later: Sequence[ChatMessage], budget: int) -> list[str]:
        """Beside a summary: the scratchpad, and as far as they fit, the preferences and this run's facts."""
        said = _said(later)
        wanted = [
            m for key, m in self.present.items() if (m.preference or key in self._of_run) and f"[{key}," not in said
        ]
        fitting = []
        for memory in sorted(wanted, key=lambda memory: not memory.preference):
            if (size := estimate_tokens(wording.line(memory))) <= budget:
                fitting.append(memory)
                budget -= size
        left_out = self.left_out + sum(m.preference for m in wanted) - sum(m.preference for m in fitting)
        texts = [wording.block(fitting, self._withdrawn, left_out)] if wanted or self._withdrawn else []
        return [*texts, wording.scratchpad(self.scratchpad)] if self.scratchpad else texts

    def after_summary(self, messages: Sequence[ChatMessage]) -> None:
        said = _said(messages[1:]) if self.present else ""
        # The first holds the summary, which may name an id without giving its text.
        lost = [
            key
            for key, memory in self.present.items()
            if f"[{key}," not in said and wording.line(memory) not in messages[0].text
        ]
        self._drop(lost)
        self.summarised.update(lost)


def _said(messages: Sequence[ChatMessage]) -> str:
    return "\n".join(message.text for message in messages if message.speaker == SPEAKER_USER)
