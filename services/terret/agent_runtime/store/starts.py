"""Delivers a user's message once: as a new run, or to the run that is under way."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime import privacy
from terret.agent_runtime.images import Picture
from terret.agent_runtime.store import images, inbox, runs, sessions, workspaces
from terret.agent_runtime.store.inbox import Posted
from terret.agent_runtime.store.no_folder import NO_FOLDER
from terret.foundation import live_settings, policy
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.modes import at_most, is_above
from terret.foundation.rpc import Caller
from terret.foundation.telemetry import traceparent
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import RUN_KIND_TURN, Event, RunKind, RunStarted, Steered
from terret.v1.grounding_parts_pb2 import GATE_MODE_ENFORCED, GateMode
from terret.v1.runs_pb2 import Run, StartRunRequest

MAX_KEY_CHARACTERS = 255
_PROMPT_CHARACTERS = 200
_TITLE_CHARACTERS = 80
_FOLDERLESS = f"(SELECT path = '{NO_FOLDER}' FROM workspaces WHERE id = workspace_id) AS folderless"


async def start(
    pool: Pool,
    caller: Caller,
    request: StartRunRequest,
    kind: RunKind,
    pictures: Sequence[Picture] = (),
    may_steer: bool = True,
    expanded: RunStarted | None = None,
) -> tuple[Run, Posted | None]:
    """Also gives what to announce, unless the request's key has been used before.

    `expanded` has the prompt that a slash command stands for.
    """
    if len(request.idempotency_key) > MAX_KEY_CHARACTERS:
        raise TerretError(Kind.INVALID, f"An idempotency key is at most {MAX_KEY_CHARACTERS} characters.")
    owner = caller.owner
    shown = [picture.ref for picture in pictures]
    highest = policy.highest_mode()
    started = RunStarted(
        prompt=request.prompt,
        input=request.input,
        mode=at_most(request.mode, highest),
        kind=kind,
        images=shown,
        skills=request.skills,
        gate=gate(request),
        by_agent=caller.agent,
    )
    started.MergeFrom(expanded or RunStarted())
    patterns = live_settings.current().privacy.patterns
    matched = await privacy.by_patterns(patterns, privacy.texts_in(Event(run_started=started)))
    key = as_text(request.idempotency_key)
    digest = _digest(request)
    async with pool.acquire() as connection, connection.transaction():
        if key and (earlier := await _earlier(connection, owner, key, digest)):
            return earlier, None
        if request.session_id:
            session, busy = await sessions.lock(connection, owner, request.session_id)
            if request.workspace_id not in ("", session["workspace_id"]):
                raise TerretError(Kind.INVALID, f"Session {session['id']} belongs to another workspace.")
            await workspaces.refuse_trial(connection, session["workspace_id"])
            if session["for_agent"] and not busy:
                raise TerretError(
                    Kind.CONFLICT, "This session was an agent's, and has ended. Fork it to go on from it."
                )
            if not busy:
                session = await _extend(connection, request)
            elif not may_steer:
                raise sessions.still_busy(busy["id"])
        else:
            session, busy = await _new_session(connection, owner, request), None
        await workspaces.require_ready(connection, session["workspace_id"])
        await images.put(connection, session["id"], pictures)
        if busy:
            # The run's worker screens it.
            posted = await _steer(connection, busy, request, started, caller.agent)
        elif request.mode and is_above(request.mode, highest):
            raise TerretError(
                Kind.FORBIDDEN, f"No run may use {enum_name(Mode, request.mode)} mode. {policy.mode_limit(highest)}"
            )
        else:
            await _check_room(connection, owner)
            _mark_research(caller, session, request, started)
            await label(connection, session, privacy.ASKED_FOR if request.local_only else matched)
            posted = await add_run(connection, session, request, started)
        run = await runs.get(connection, owner, posted.run_id)
        run.steered = bool(busy)
        if key:
            await connection.execute(
                "INSERT INTO request_keys VALUES ($1, $2, $3, $4, $5, $6)",
                *(owner, key, run.local_only, digest, run.run_id, run.steered),
            )
    return run, posted


def _mark_research(caller: Caller, session: Record, request: StartRunRequest, started: RunStarted) -> None:
    """Research is all that a session without a folder can do."""
    if started.kind == RUN_KIND_TURN and (request.research or session["folderless"]):
        request.research = started.research = True
        started.gate = GATE_MODE_ENFORCED
        # Only a person approves.
        started.searches_approved = not caller.agent


def gate(request: StartRunRequest) -> GateMode:
    """Fixed as the run starts, so that those who follow it know from the first whether its replies are drafts."""
    mode: GateMode = enum_number(GateMode, live_settings.current().grounding.mode if request.factual else "")
    return mode


async def _check_room(connection: Connection, owner: str) -> None:
    """A user may have no more runs in the queue than it has free places, so one with none there is never refused.

    Starts do not take turns for this, so a few that arrive together may all get the last place.
    """
    limits = live_settings.current().limits
    counts = await connection.fetchrow(
        """
        SELECT unfinished, queued, CASE WHEN queued > 0 THEN (SELECT count(*) FROM runs WHERE status = 'queued') END
        FROM (
            SELECT count(*) AS unfinished, count(*) FILTER (WHERE status = 'queued') AS queued
            FROM runs WHERE owner = $1 AND finished_at IS NULL
        ) own
        """,
        owner,
    )
    assert counts
    unfinished, queued, all_queued = counts
    if unfinished >= limits.unfinished_runs:
        cause = f"You have {limits.unfinished_runs:,} unfinished runs, which is the limit (limits.unfinished_runs)."
    elif queued and queued >= limits.queued_runs - all_queued:
        cause = (
            f"The server is busy. Its queue has room for {limits.queued_runs:,} runs (limits.queued_runs), "
            "and your share of that is in use."
        )
    else:
        return
    advice = "Let some of your runs finish, or cancel them: see `terret runs list`."
    raise TerretError(Kind.RATE_LIMITED, f"{cause} {advice}", BUSY_SECONDS)


def _digest(request: StartRunRequest) -> bytes:
    """Leaves out the environment, which may differ when a script is run again."""
    compared = StartRunRequest()
    compared.CopyFrom(request)
    compared.environment.clear()
    return hashlib.sha256(compared.SerializeToString()).digest()


async def _earlier(connection: Connection, owner: str, key: str, digest: bytes) -> Run | None:
    # Two requests with one key take turns.
    await take_lock(connection, f"requests of {owner}", key)
    used = await connection.fetchrow("SELECT * FROM request_keys WHERE owner = $1 AND key = $2", owner, key)
    if used is None:
        return None
    if used["digest"] != digest:
        raise TerretError(Kind.CONFLICT, f"This idempotency key was used for a different request ({used['run_id']}).")
    run = await runs.get(connection, owner, used["run_id"])
    run.steered = used["steered"]
    return run


async def _new_session(connection: Connection, owner: str, request: StartRunRequest) -> Record:
    workspace_id = as_text(request.workspace_id)
    if request.research and not workspace_id:
        workspace_id = (await workspaces.register(connection, owner, str(NO_FOLDER))).workspace_id
    session = await connection.fetchrow(
        f"""
        INSERT INTO sessions (id, owner, local_only, workspace_id, title, last_run_id)
        SELECT $1, owner, false, id, $4, $5 FROM workspaces WHERE id = $2 AND owner = $3 AND copy_of IS NULL
        RETURNING *, {_FOLDERLESS}
        """,
        new_id("ses"),
        workspace_id,
        owner,
        as_text(" ".join(request.prompt[:1000].split())[:_TITLE_CHARACTERS]),
        new_id("run"),
    )
    if session is None:
        raise workspaces.no_workspace(request.workspace_id)
    return session


async def _extend(connection: Connection, request: StartRunRequest) -> Record:
    session = await connection.fetchrow(
        f"UPDATE sessions SET runs = runs + 1, last_run_id = $2 WHERE id = $1 RETURNING *, {_FOLDERLESS}",
        request.session_id,
        new_id("run"),
    )
    assert session
    return session


async def label(connection: Connection, session: Record, reason: str) -> None:
    """The worker would find the same. This way, the run is local-only from its first row and its first message."""
    settings = live_settings.current().privacy
    if not reason and (settings.local_only or settings.workspaces):
        root = await connection.fetchval("SELECT path FROM workspaces WHERE id = $1", session["workspace_id"])
        reason = privacy.by_place(settings, Path(root))
    if reason:
        await sessions.make_local_only(connection, session["id"], reason)


async def add_run(connection: Connection, session: Record, request: StartRunRequest, started: RunStarted) -> Posted:
    """Queues the session's `last_run_id`, with the message in its inbox."""
    options, role = StartRunRequest(), started.role
    options.CopyFrom(request)
    options.prompt = options.input = ""
    options.ClearField("images")
    await connection.execute(
        """
        INSERT INTO runs
            (id, owner, local_only, session_id, workspace_id, number, kind, prompt, mode, request, traceparent,
             research, parent_run_id, task_id, team_id, label, agent)
        SELECT last_run_id, owner, local_only, id, workspace_id, runs, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12
        FROM sessions WHERE id = $1
        """,
        session["id"],
        enum_name(RunKind, started.kind),
        as_text(request.prompt[:_PROMPT_CHARACTERS]),
        enum_name(Mode, started.mode),
        options.SerializeToString(),
        traceparent(),
        started.research,
        *(role.parent_run_id, role.task_id, role.team_id, as_text(role.label), role.agent.name),
    )
    started.workspace_id = "" if session.get("folderless") else session["workspace_id"]
    posted = await inbox.post(connection, session["owner"], session["last_run_id"], Event(run_started=started))
    assert posted
    return posted


async def _steer(
    connection: Connection, run: Record, request: StartRunRequest, message: RunStarted, by_agent: bool
) -> Posted:
    """A message changes nothing about the run's rights, so one that asks for fewer is refused."""
    if message.kind != RUN_KIND_TURN or run["kind"] != "turn":
        raise sessions.still_busy(run["id"])
    if request.research and not run["research"]:
        raise sessions.still_busy(run["id"], "This session's run is under way, and is not a research run.")
    if request.local_only and not run["local_only"]:
        raise sessions.still_busy(run["id"], "This session's run is under way, and is not local-only.")
    if message.gate == GATE_MODE_ENFORCED and not (
        run["research"] or StartRunRequest.FromString(run["request"]).factual
    ):
        raise sessions.still_busy(run["id"], "This session's run is under way, and is not marked factual.")
    if request.mode and is_above(at_most(enum_number(Mode, run["mode"]), policy.highest_mode()), request.mode):
        mode = enum_name(Mode, request.mode)
        raise sessions.still_busy(run["id"], f"This session's run is under way, in {run['mode']} mode and not {mode}.")
    if by_agent and run["parent_run_id"]:
        # A child's answer is acted on in the modes of the runs above it.
        top = await connection.fetchval("SELECT mode FROM runs WHERE id = run_root($1)", run["id"])
        if is_above(enum_number(Mode, top), request.mode):
            raise TerretError(Kind.FORBIDDEN, f"Run {run['id']} works for a run in {top} mode, so it was not steered.")
    if by_agent and run["research"]:
        # Its words would be searched for under the consent of the person who asked the question.
        raise TerretError(Kind.FORBIDDEN, f"Run {run['id']} is a research run, which only a person can steer.")
    if by_agent and await inbox.is_paused(connection, run["id"]):
        # Any message would grant it its budget or limit again.
        raise TerretError(Kind.FORBIDDEN, f"Run {run['id']} has paused, and only a person can let it go on.")
    if by_agent and await connection.fetchval("SELECT question IS NOT NULL FROM runs WHERE id = $1", run["id"]):
        raise TerretError(Kind.FORBIDDEN, f"Run {run['id']} has asked a question, and only a person can answer it.")
    answer = "\n\n".join(filter(None, [request.prompt, request.input]))
    posted = await inbox.post_answer(connection, run["owner"], run["id"], answer)
    if not posted or message.images or message.skills:
        # An answer is text alone, so its images and skills follow it.
        steer = Steered(images=message.images, skills=message.skills, by_agent=by_agent)
        if not posted:
            steer.text, steer.input = request.prompt, request.input
        posted = await inbox.post(connection, run["owner"], run["id"], Event(steered=steer))
    assert posted
    return posted
