"""What a run's events mean for the runs above it. It is done in the transaction that stores them."""

from collections.abc import Iterator, Sequence
from functools import partial

from terret.agent_runtime.store import inbox
from terret.agent_runtime.store.inbox import Effect, Posted
from terret.agent_runtime.store.leases import Lease
from terret.agent_runtime.view import SessionView
from terret.foundation.db import Connection
from terret.v1 import events_pb2 as pb

# Of the run $1 and its descendants, so far.
SHARED_COST = """(
    SELECT coalesce(sum(cost_usd - children_usd), 0) FROM runs WHERE id = ANY (ARRAY(SELECT run_tree($1)))
)"""


def label_from(events: Sequence[pb.Event]) -> str:
    """Why a session that takes these events must be local-only, if it must."""
    private = any(
        e.child_asked.local_only or e.child_answered.local_only or e.child_finished.local_only for e in events
    )
    return "A child agent's session is local-only." if private else ""


def effects_of(events: Sequence[pb.Event], lease: Lease, view: SessionView) -> Iterator[Effect]:
    run, role = view.run, view.run.started.role
    if not (role.payer_run_id or role.ancestors or run.children.by_run):
        return
    if usd := sum(event.child_finished.result.cost_usd for event in events):
        yield partial(_count_children, lease.run_id, usd)
    if run.paused and any(event.HasField("answered") and not event.answered.call_id for event in events):
        yield partial(_let_go_on, role.payer_run_id or lease.run_id, run.paused.over_budget)
    if role.ancestors and (news := [each for event in events if (each := _news(event, lease, role.label))]):
        yield partial(tell, lease.owner, role.ancestors, news)


async def tell(owner: str, run_ids: Sequence[str], news: list[pb.Event], connection: Connection) -> list[Posted | None]:
    return [await inbox.post(connection, owner, run_id, event) for run_id in run_ids for event in news]


async def _count_children(run_id: str, usd: float, connection: Connection) -> list[Posted]:
    await connection.execute("UPDATE runs SET children_usd = children_usd + $2 WHERE id = $1", run_id, usd)
    return []


async def _let_go_on(payer_run_id: str, over_budget: bool, connection: Connection) -> list[Posted]:
    await connection.execute(
        f"UPDATE runs SET shared_resumes = shared_resumes + $2, shared_excused_usd = {SHARED_COST} WHERE id = $1",
        *(payer_run_id, int(over_budget)),
    )
    return []


def _news(event: pb.Event, lease: Lease, label: str) -> pb.Event | None:
    """For whoever follows a run above this one."""
    asked = partial(pb.ChildAsked, child_run_id=lease.run_id, label=label, local_only=lease.local_only)
    answered = partial(pb.ChildAnswered, child_run_id=lease.run_id, label=label, local_only=lease.local_only)
    match event.WhichOneof("body"):
        case "approval_requested":
            return pb.Event(child_asked=asked(approval=event.approval_requested))
        # With nobody to ask, these two fail the child, which its parent is told.
        case "question_asked" if not lease.request.unattended:
            return pb.Event(child_asked=asked(question=event.question_asked))
        case "run_paused" if not lease.request.unattended:
            return pb.Event(child_asked=asked(pause=event.run_paused))
        case "approval_decided":
            return pb.Event(child_answered=answered(decision=event.approval_decided))
        case "answered":
            return pb.Event(child_answered=answered())
    return None
