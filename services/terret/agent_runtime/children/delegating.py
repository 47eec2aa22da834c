"""The `delegate` tool: starts child agents once, and parks until they are done."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from terret.agent_runtime.agents import offer, records
from terret.agent_runtime.children import wording
from terret.agent_runtime.children.starting import Assignment, inherit, start_agent
from terret.agent_runtime.children.state import Child
from terret.agent_runtime.children.waiting import cancel
from terret.agent_runtime.clones import children as clones
from terret.agent_runtime.clones.lifecycle import attach
from terret.agent_runtime.store.inbox import Posted
from terret.agent_runtime.store.sessions import FROM_PARENT
from terret.agent_runtime.tools.base import Arguments, Outcome, Parked, Plan, Tool, ToolContext
from terret.agent_runtime.tools.wording import counted
from terret.agent_runtime.turn import Turn
from terret.foundation import live_settings, tool_names
from terret.foundation.db import Connection
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1 import events_pb2 as pb
from terret.v1.agent_parts_pb2 import NamedAgent
from terret.v1.approvals_pb2 import ACCESS_READ, Intent

DELEGATE = "delegate"


class Job(Arguments):
    label: str = Field("", max_length=60, description="A word or two.")
    prompt: str = Field(min_length=1, max_length=200_000)
    agent: str = Field("", max_length=200, description="A named agent, if you were told of any.")
    clone: bool = Field(False, description="Work in a copy, merged at the end. For shell commands that change files.")


class Delegate(Arguments):
    tasks: list[Job] = Field([], max_length=64)
    stop: list[str] = Field([], max_length=64, description="Labels of agents to end.")


async def delegate(arguments: Delegate, context: ToolContext) -> Plan:
    turn, call_id = context.turn, context.call_id
    assert turn
    children = turn.view.run.children

    async def run() -> Outcome:
        await _stop(turn, arguments.stop)
        if arguments.tasks and not children.of_call(call_id):
            # Calls that are sent together share one limit, and one set of labels.
            async with turn.numbering:
                await _start(turn, call_id, arguments.tasks)
        stopped = [child for child in children.unreported if child.ref.label in arguments.stop]
        return await _collect(turn, [*children.of_call(call_id), *stopped] or children.unreported)

    # It changes nothing itself: each call of a child's is decided as this run's would be.
    summary = f"Delegate {counted(len(arguments.tasks), 'task')}" if arguments.tasks else "Wait for agents"
    return Plan(Intent(access=ACCESS_READ, summary=summary), run)


async def _stop(turn: Turn, labels: Sequence[str]) -> None:
    children = turn.view.run.children
    known = [child.ref.label for child in children.by_run.values()]
    if unknown := [label for label in labels if label not in known]:
        raise TerretError(
            Kind.INVALID, f"No agent is labelled {unknown[0][:60]!r}. Yours: {', '.join(known) or 'none'}."
        )
    await cancel(turn, [child for child in children.working if child.ref.label in labels])


async def _start(turn: Turn, call_id: str, jobs: Sequence[Job]) -> None:
    lease, run, limits = turn.lease, turn.view.run, live_settings.current().agent
    if turn.role.depth >= limits.max_depth:
        raise TerretError(Kind.FORBIDDEN, "This run may not delegate (agent.max_depth). Do the work yourself.")
    if len(jobs) > (room := limits.max_children - len(run.children.working)):
        raise TerretError(
            Kind.INVALID,
            f"None was started. At most {limits.max_children} agents can work at once (agent.max_children), "
            f"so there is room for {max(room, 0)}. Send the others when these are done.",
        )
    if not all(job.prompt.strip() for job in jobs):
        raise TerretError(Kind.INVALID, "None was started, since a task's prompt is empty.")
    named = await offer.agents_of(turn, []) if any(job.agent for job in jobs) else []
    labels = {child.ref.label for child in run.children.by_run.values()}
    refs, assignments = [], []
    for job in jobs:
        agent = _pick(named, job.agent)
        _check_allowed(turn, agent)
        request, role = inherit(turn)
        role.label = _unused(" ".join(job.label.split()) or agent.name or "agent", labels)
        role.parent_run_id, role.top_session_id = lease.run_id, turn.role.top_session_id or lease.session_id
        role.top_mode = turn.role.top_mode or lease.mode
        role.ancestors.extend([lease.run_id, *turn.role.ancestors])
        if agent.name:
            role.agent.CopyFrom(agent)
            role.agent.model = turn.view.route.model if agent.model == "inherit" else agent.model
        ref = pb.ChildRef(run_id=new_id("run"), session_id=new_id("ses"), label=role.label, agent=agent.name)
        # Where this run is in a clone or a trial's copy itself, its children share that.
        ref.own_clone = role.own_clone = job.clone and not (lease.clone or lease.trial)
        refs.append(ref)
        assignments.append(Assignment(job.prompt, request, role, ref.run_id, ref.session_id))
    cloned = await clones.make_for(turn, [ref for ref in refs if ref.own_clone])

    async def start_all(connection: Connection) -> list[Posted]:
        # From its first child on, a run's own figures are those of all who share its budget.
        local_only = await connection.fetchval(
            """
            UPDATE runs SET team_id = $2, shared_resumes = greatest(shared_resumes, $3),
                shared_excused_usd = greatest(shared_excused_usd, $4)
            WHERE id = $1 RETURNING local_only
            """,
            *(lease.run_id, turn.team_id, run.resumes, run.excused_usd),
        )
        # From the row, since a run above may have passed the label down during this step.
        labelled = [replace(each, local_only_reason=FROM_PARENT * local_only) for each in assignments]
        posted = [await start_agent(connection, lease.owner, each) for each in labelled]
        for run_id, clone_id in cloned.items():
            await attach(connection, clone_id, run_id)
        return posted

    started = pb.ChildrenStarted(call_id=call_id, children=refs)
    await turn.writer.append(pb.Event(children_started=started), effect=start_all)


def _pick(agents: Sequence[NamedAgent], name: str) -> NamedAgent:
    if not name:
        return NamedAgent()
    if found := [agent for agent in agents if agent.name == name.strip().lower()]:
        return found[0]
    known = "; ".join(f"{agent.name} ({records.in_words(agent.record)})" for agent in agents[:50]) or "none"
    raise TerretError(
        Kind.INVALID,
        f"None was started, since no agent is named {name!r}. Leave `agent` out for a general one. Named: {known}.",
    )


def _check_allowed(turn: Turn, agent: NamedAgent) -> None:
    """Among a limit's tools, `Agent(a, b)` allows those two and no other."""
    for limit in turn.limits:
        entries = [entry for entry in limit.tools if tool_names.covers([entry], DELEGATE)]
        names = {name.strip().lower() for entry in entries for name in _bracketed(entry).split(",")} - {""}
        if not names & {"*", agent.name}:
            allowed = ", ".join(sorted(names))
            raise TerretError(
                Kind.FORBIDDEN, f"None was started. This run may delegate only to these named agents: {allowed}."
            )


def _bracketed(entry: str) -> str:
    return entry.partition("(")[2].rstrip(") ") or "*"


def _unused(label: str, taken: set[str]) -> str:
    label = next(each for n in range(1, len(taken) + 2) if (each := label if n == 1 else f"{label}-{n}") not in taken)
    taken.add(label)
    return label


async def _collect(turn: Turn, children: Sequence[Child]) -> Outcome:
    if not children:
        raise TerretError(Kind.INVALID, "Give at least one task. No agent is at work.")
    run = turn.view.run
    working, done = [c for c in children if not c.finished], [c for c in children if c.finished]
    if working and not (run.steers or run.interrupted):
        raise Parked(wording.waiting_for(working))
    failures = sum(map(wording.failed, done))
    counts = {"done": len(done) - failures, "did not finish": failures, "still working": len(working)}
    return Outcome(
        "\n\n".join(
            [wording.report(children), *await clones.outcomes(turn, done), *[wording.STILL_WORKING] * bool(working)]
        ),
        ", ".join(f"{count} {what}" for what, count in counts.items() if count),
        failed=bool(failures),
        events=[pb.Event(children_reported=pb.ChildrenReported(child_run_ids=[child.ref.run_id for child in done]))],
    )


TOOLS: list[Tool[Any]] = [
    Tool(
        DELEGATE,
        "Give tasks to other agents, which work in parallel in this workspace, and get their answers. Each starts with "
        "no context, so its prompt must say everything. For large searches or independent parts, not for small jobs.",
        Delegate,
        delegate,
    )
]
