"""Creates and finds runs."""

from asyncpg import Record

from terret.agent_runtime.store import inbox
from terret.agent_runtime.store.sessions import no_session
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1.common_pb2 import MODE_ASK, Mode
from terret.v1.events_pb2 import Event, RunStarted, RunStatus
from terret.v1.runs_pb2 import ListRunsRequest, Run, StartRunRequest

_PROMPT_CHARACTERS = 200
_SELECT = "SELECT runs.*, path FROM runs JOIN workspaces ON workspaces.id = workspace_id"


def no_run(run_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no run {run_id[:60]}. See `terret runs list`.")


async def create(pool: Pool, owner: str, request: StartRunRequest, traceparent: str) -> Run:
    """Queues a run, with the user's message in its inbox."""
    run_id = new_id("run")
    mode = request.mode or MODE_ASK
    options = StartRunRequest()
    options.CopyFrom(request)
    options.prompt = options.input = ""
    async with pool.acquire() as connection, connection.transaction():
        session = await (_continue_session if request.session_id else _new_session)(connection, owner, request)
        await connection.execute(
            """
            INSERT INTO runs
                (id, owner, local_only, session_id, workspace_id, number, prompt, mode, request, traceparent)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
            """,
            run_id,
            owner,
            session["local_only"],
            session["id"],
            session["workspace_id"],
            session["runs"],
            as_text(request.prompt[:_PROMPT_CHARACTERS]),
            enum_name(Mode, mode),
            options.SerializeToString(),
            traceparent,
        )
        started = RunStarted(
            prompt=request.prompt, input=request.input, mode=mode, workspace_id=session["workspace_id"]
        )
        await inbox.post(connection, owner, run_id, Event(run_started=started))
        return await get(connection, owner, run_id)


async def _new_session(connection: Connection, owner: str, request: StartRunRequest) -> Record:
    session = await connection.fetchrow(
        """
        INSERT INTO sessions (id, owner, local_only, workspace_id)
        SELECT $1, owner, $2, id FROM workspaces WHERE id = $3 AND owner = $4 RETURNING *
        """,
        new_id("ses"),
        request.local_only,
        as_text(request.workspace_id),
        owner,
    )
    if session is None:
        raise TerretError(Kind.NOT_FOUND, f"There is no workspace {request.workspace_id[:60]}.")
    return session


async def _continue_session(connection: Connection, owner: str, request: StartRunRequest) -> Record:
    # The row lock makes two starts in one session take turns.
    session = await connection.fetchrow(
        "UPDATE sessions SET runs = runs + 1, local_only = local_only OR $3 WHERE id = $1 AND owner = $2 RETURNING *",
        as_text(request.session_id),
        owner,
        request.local_only,
    )
    if session is None:
        raise no_session(request.session_id)
    if request.workspace_id not in ("", session["workspace_id"]):
        raise TerretError(Kind.INVALID, f"Session {session['id']} belongs to another workspace.")
    busy = await connection.fetchval("SELECT id FROM runs WHERE session_id = $1 AND finished_at IS NULL", session["id"])
    if busy:
        raise TerretError(
            Kind.CONFLICT,
            f"This session's last run has not finished. Follow it with `terret runs follow {busy}`, "
            f"or stop it with `terret runs cancel {busy}`.",
        )
    return session


async def get(database: Pool | Connection, owner: str, run_id: str) -> Run:
    row = await database.fetchrow(f"{_SELECT} WHERE runs.id = $1 AND runs.owner = $2", as_text(run_id), owner)
    if row is None:
        raise no_run(run_id)
    return _run(row)


async def page(pool: Pool, owner: str, request: ListRunsRequest, limit: int) -> list[Run]:
    # A filter that is not in use stays out of the text, so that each combination gets its own plan and index.
    filters = {"runs.owner": owner, "session_id": request.session_id, "workspace_id": request.workspace_id}
    used = {column: as_text(value) for column, value in filters.items() if value or column == "runs.owner"}
    conditions = " AND ".join(f"{column} = ${index}" for index, column in enumerate(used, 3))
    rows = await pool.fetch(
        f"{_SELECT} WHERE runs.id < $1 AND {conditions} ORDER BY runs.id DESC LIMIT $2",
        as_text(request.cursor) or "~",
        limit,
        *used.values(),
    )
    return [_run(row) for row in rows]


def _run(row: Record) -> Run:
    same_name = set(Run.DESCRIPTOR.fields_by_name) & set(row.keys()) - {"status", "mode"}
    return Run(
        run_id=row["id"],
        workspace=row["path"],
        status=enum_number(RunStatus, row["status"]),
        mode=enum_number(Mode, row["mode"]),
        trace_id=row["traceparent"][3:35],
        **{name: row[name] for name in same_name},
    )
