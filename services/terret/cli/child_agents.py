"""What a run's transcript shows of its child agents."""

from rich.text import Text

from terret.cli.lines import Lines, clip
from terret.cli.text import cost, count, one_line, shorten
from terret.v1 import events_pb2 as pb

_ENDS = {pb.RUN_STATUS_COMPLETED: "is done", pb.RUN_STATUS_FAILED: "failed", pb.RUN_STATUS_CANCELLED: "was stopped"}


class ChildAgents:
    def __init__(self) -> None:
        # By run id: the labels of all that have asked something, and of those that are at work.
        self._askers: dict[str, str] = {}
        self._working: dict[str, str] = {}

    def add(self, event: pb.Event, waiting: dict[str, pb.Event]) -> None:
        """Keeps children's requests in `waiting`, each as the child's own log has it, so that it is answered there."""
        match event.WhichOneof("body"):
            case "children_started":
                self._working |= {child.run_id: child.label for child in event.children_started.children}
            case "child_finished":
                self._working.pop(event.child_finished.child_run_id, None)
            case "child_asked" if not event.shared_by:
                asked = event.child_asked
                self._askers[asked.child_run_id] = asked.label
                waiting[f"{asked.child_run_id} {asked.approval.approval_id}"] = _as_its_own(asked, event.seq)
            case "child_answered":
                answered = event.child_answered
                key = f"{answered.child_run_id} {answered.decision.approval_id}"
                for each in [each for each in waiting if each == key or (answered.ended and each.startswith(key))]:
                    del waiting[each]
            case "run_finished":
                self._working.clear()

    def heading(self, request: pb.Event, width: int) -> Lines:
        """Says whose request it is, unless it is the run's own."""
        label = self._askers.get(request.run_id)
        return [clip(Text(f"The agent {one_line(label)} asks:", "bold"), width)] if label else []

    def waiting_for(self) -> str:
        labels = shorten(one_line(", ".join(self._working.values())), 80)
        return f"Waiting for {count(len(self._working), 'agent')} ({labels})" if self._working else ""


def _as_its_own(asked: pb.ChildAsked, seq: int) -> pb.Event:
    event = pb.Event(run_id=asked.child_run_id, seq=seq)
    for field, kind in ("approval", "approval_requested"), ("question", "question_asked"), ("pause", "run_paused"):
        if asked.HasField(field):
            getattr(event, kind).CopyFrom(getattr(asked, field))
    return event


def started(children: pb.ChildrenStarted) -> str:
    names = (
        f"{each.label} ({each.agent})" if each.agent not in ("", each.label) else each.label
        for each in children.children
    )
    return f"Started {count(len(children.children), 'agent')}: {one_line(', '.join(names))}"


def ended(child: pb.ChildFinished) -> str:
    result = child.result
    changed = f"{count(len(result.changed_files), 'file')} changed" if result.changed_files else ""
    parts = [f"The agent {child.label} {_ENDS.get(result.status, 'ended')}", child.model, cost(result), changed]
    return one_line(" · ".join(filter(None, [*parts, shorten(result.error, 200)])))
