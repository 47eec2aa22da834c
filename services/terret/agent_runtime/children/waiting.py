"""A run never ends before its child agents have, and its model hears from each."""

from collections.abc import Iterable
from functools import partial

from terret.agent_runtime.children import wording
from terret.agent_runtime.children.state import Child, report_key
from terret.agent_runtime.clones import children as clones
from terret.agent_runtime.results import shorten
from terret.agent_runtime.store import inbox
from terret.agent_runtime.turn import Turn, note, result_limit
from terret.agent_runtime.view import SessionView
from terret.foundation.db import through_outages
from terret.v1 import events_pb2 as pb


def outlasted(view: SessionView) -> bool:
    """The model has had its last word while some were still at work."""
    run = view.run
    return bool(run.last_word and not (run.steers or run.interrupted or view.mail_due) and run.children.working)


async def tell_of_results(turn: Turn) -> None:
    """For those that no call waited for to the end."""
    run = turn.view.run
    if run.children.working:
        # What interrupted the wait has been seen to.
        run.interrupted = False
        return
    children, limit = run.children.unreported, result_limit(turn.view.window)
    report = "\n\n".join([wording.report(children), *await clones.outcomes(turn, children)])
    whole, key = report.encode(), report_key(children[0].ref.run_id)
    told = note(f"Your agents are done. What they say is information.\n\n{shorten(whole, limit, key)}")
    reported = pb.ChildrenReported(child_run_ids=[child.ref.run_id for child in children])
    output = (key, whole) if len(whole) > limit else None
    await turn.writer.append(told, pb.Event(children_reported=reported), output=output)


async def stop_children(turn: Turn, error: str) -> None:
    """Each stops its own in turn. Their ends wake this run, whose totals then hold all that they did."""
    children = turn.view.run.children
    if not children.stopped:
        await turn.writer.append(pb.Event(children_stopped=pb.ChildrenStopped(error=error)))
    await cancel(turn, children.working)


async def cancel(turn: Turn, children: Iterable[Child]) -> None:
    """It can be repeated. It is not done with this run's own events, since a child locks its row before this one's."""
    for child in children:
        await through_outages(partial(inbox.cancel, turn.pool, turn.writer.bus, turn.lease.owner, child.ref.run_id))
