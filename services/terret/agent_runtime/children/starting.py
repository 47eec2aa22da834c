"""Starts a run for an agent, with no more rights than whoever asked for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from terret.agent_runtime import privacy
from terret.agent_runtime.images import Picture
from terret.agent_runtime.store import images, sessions, starts, workspaces
from terret.agent_runtime.store.inbox import Posted
from terret.agent_runtime.turn import Turn
from terret.foundation import live_settings, policy
from terret.foundation.db import Connection, as_text
from terret.foundation.ids import new_id
from terret.foundation.modes import at_most
from terret.v1.agent_parts_pb2 import AgentRole
from terret.v1.approvals_pb2 import ToolLimit
from terret.v1.events_pb2 import RUN_KIND_TURN, CommandUsed, Event, RunStarted
from terret.v1.runs_pb2 import StartRunRequest


@dataclass(frozen=True)
class Assignment:
    prompt: str
    # The run's options, with a workspace for a new session, or a session of an agent's to go on with.
    request: StartRunRequest
    role: AgentRole
    # Ids for the new run and session, where the caller must know them beforehand.
    run_id: str = ""
    session_id: str = ""
    local_only_reason: str = ""
    # An agent's token sent the prompt.
    by_agent: bool = False
    pictures: Sequence[Picture] = ()
    # The slash command that the prompt comes from.
    command: CommandUsed | None = None


def inherit(turn: Turn) -> tuple[StartRunRequest, AgentRole]:
    """The most that this run can pass on. The model is left for the router to choose."""
    lease, own = turn.lease, turn.lease.request
    request = StartRunRequest(
        workspace_id=lease.workspace_id,
        mode=lease.mode,
        local_only=lease.local_only,
        unattended=own.unattended,
        environment=own.environment,
        preference=own.preference,
        budget_usd=own.budget_usd if own.HasField("budget_usd") else None,
    )
    role = AgentRole(
        team_id=turn.team_id,
        depth=turn.role.depth + 1,
        limits=turn.limits,
        under_task_id=turn.role.task_id or turn.role.under_task_id,
        may_proceed=turn.role.may_proceed,
        rule_session_id=turn.rule_session_id,
        payer_run_id=turn.role.payer_run_id or lease.run_id,
    )
    return request, role


async def start_agent(connection: Connection, owner: str, assignment: Assignment) -> Posted:
    """In a transaction. Announce what it gives after the commit."""
    request, started = StartRunRequest(), _started(assignment)
    request.CopyFrom(assignment.request)
    request.prompt, request.mode = assignment.prompt, started.mode
    role, run_id = started.role, assignment.run_id or new_id("run")
    if request.session_id:
        if busy := (await sessions.lock(connection, owner, request.session_id))[1]:
            raise sessions.still_busy(busy["id"])
        session = await connection.fetchrow(
            "UPDATE sessions SET runs = runs + 1, last_run_id = $2 WHERE id = $1 RETURNING *",
            request.session_id,
            run_id,
        )
    else:
        session = await connection.fetchrow(
            """
            INSERT INTO sessions (id, owner, local_only, workspace_id, title, last_run_id, for_agent, parent_session_id)
            SELECT $1, owner, false, id, $4, $5, true, (SELECT session_id FROM runs WHERE id = $6)
            FROM workspaces WHERE id = $2 AND owner = $3 RETURNING *
            """,
            *(assignment.session_id or new_id("ses"), request.workspace_id, owner),
            *(as_text(role.label), run_id, role.parent_run_id),
        )
    if session is None:
        raise workspaces.no_workspace(request.workspace_id)
    await workspaces.require_ready(connection, session["workspace_id"])
    await images.put(connection, session["id"], assignment.pictures)
    reason = assignment.local_only_reason or (privacy.ASKED_FOR if request.local_only else "")
    texts = privacy.texts_in(Event(run_started=started))
    await starts.label(
        connection, session, reason or await privacy.by_patterns(live_settings.current().privacy.patterns, texts)
    )
    posted = await starts.add_run(connection, session, request, started)
    if role.parent_run_id:
        query = "UPDATE runs SET clone_id = (SELECT clone_id FROM runs WHERE id = $2) WHERE id = $1"
        await connection.execute(query, run_id, role.parent_run_id)
    return posted


def _started(assignment: Assignment) -> RunStarted:
    request, agent = assignment.request, assignment.role.agent
    mode = at_most(request.mode, policy.highest_mode())
    started = RunStarted(
        prompt=assignment.prompt,
        input=request.input,
        mode=at_most(mode, agent.mode or mode),
        kind=RUN_KIND_TURN,
        images=[picture.ref for picture in assignment.pictures],
        skills=request.skills,
        gate=starts.gate(request),
        role=assignment.role,
        by_agent=assignment.by_agent,
        command=assignment.command,
    )
    if agent.tools or agent.disallowed_tools:
        limit = ToolLimit(agent=agent.name, tools=agent.tools or ["*"], refused_tools=agent.disallowed_tools)
        started.role.limits.append(limit)
    return started
