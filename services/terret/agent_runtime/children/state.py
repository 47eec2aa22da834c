"""A run's child agents. The view keeps this up to date from the log."""

from dataclasses import dataclass, field

from terret.v1 import events_pb2 as pb


def report_key(run_id: str) -> str:
    """Where a note that tells of children is cut, its whole text is stored under this, for the first of them."""
    return f"agents-{run_id}"


@dataclass
class Child:
    ref: pb.ChildRef
    call_id: str
    finished: pb.ChildFinished | None = None
    # The model has its result.
    reported: bool = False


@dataclass
class Children:
    by_run: dict[str, Child] = field(default_factory=dict)
    # The run is ending, and has told them to stop.
    stopped: pb.ChildrenStopped | None = None

    @property
    def working(self) -> list[Child]:
        return [child for child in self.by_run.values() if not child.finished]

    @property
    def unreported(self) -> list[Child]:
        return [child for child in self.by_run.values() if not child.reported]

    @property
    def cost_usd(self) -> float:
        return sum(child.finished.result.cost_usd for child in self.by_run.values() if child.finished)

    def of_call(self, call_id: str) -> list[Child]:
        return [child for child in self.by_run.values() if child.call_id == call_id]
