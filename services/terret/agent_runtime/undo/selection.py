"""Finds the entries of the operation log that a request means."""

from dataclasses import dataclass, replace
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime.store import workspaces
from terret.agent_runtime.tools.wording import one_line
from terret.agent_runtime.undo.retention import kept_for
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.filters import equal_if_given

_TITLE_CHARACTERS = 60
# A child agent's step is filed under its own run, in the session of the run at the top.
OF_RUN = "run_id = ANY (ARRAY(SELECT run_tree($3)))"


@dataclass(frozen=True)
class Scope:
    """A workspace that the caller owns, or one session in it."""

    pool: Pool
    workspace_id: str
    root: Path
    session_id: str

    async def rows(self, condition: str, *values: object, tail: str = "ORDER BY position") -> list[Record]:
        """A step counts only once it is finished. The condition's own values start at $3."""
        return await self.pool.fetch(
            f"""
            SELECT * FROM operations
            WHERE workspace_id = $1 AND {equal_if_given("session_id", "$2", self.session_id)}
              AND (finished OR kind <> 'step') AND {condition} {tail}
            """,
            self.workspace_id,
            self.session_id,
            *values,
        )

    async def latest(self, condition: str, *values: object) -> Record | None:
        return next(iter(await self.rows(condition, *values, tail="ORDER BY position DESC LIMIT 1")), None)

    async def one(self, step_id: str) -> Record:
        if rows := await self.rows("id = $3", as_text(step_id)):
            return rows[0]
        raise TerretError(
            Kind.NOT_FOUND,
            f"There is no step {step_id[:60]} in this {'session' if self.session_id else 'workspace'}. "
            f"See `terret steps`, which keeps {kept_for().days} days.",
        )

    async def latest_run(self) -> str:
        """The latest one whose changes still stand, or ""."""
        step = await self.latest("kind = 'step' AND NOT undone AND (files > 0 OR blind)")
        return str(await self.pool.fetchval("SELECT run_root($1)", step["run_id"])) if step else ""

    async def run(self, run_id: str) -> tuple[str, list[Record]]:
        """Its name, and its steps with those of its child agents."""
        query = """
        SELECT prompt FROM runs WHERE id = $1 AND workspace_id = $2
        AND $3 IN ('', session_id, (SELECT session_id FROM runs WHERE id = run_root($1)))
        """
        prompt = await self.pool.fetchval(query, as_text(run_id), self.workspace_id, self.session_id)
        if prompt is None:
            place = "session" if self.session_id else "workspace"
            raise TerretError(Kind.NOT_FOUND, f"There is no run {run_id[:60]} in this {place}. See `terret runs list`.")
        return f"the run {quoted(prompt)}", await replace(self, session_id="").rows(OF_RUN, run_id)


async def find_scope(pool: Pool, owner: str, workspace_id: str, session_id: str) -> Scope:
    row = await pool.fetchrow(
        """
        SELECT path, EXISTS (SELECT FROM sessions WHERE id = $3 AND workspace_id = $1) AS has_session
        FROM workspaces WHERE id = $1 AND owner = $2
        """,
        as_text(workspace_id),
        owner,
        as_text(session_id),
    )
    if row is None:
        raise workspaces.no_workspace(workspace_id)
    if session_id and not row["has_session"]:
        raise TerretError(
            Kind.NOT_FOUND, f"There is no session {session_id[:60]} in {row['path']}. See `terret sessions list`."
        )
    return Scope(pool, workspace_id, Path(row["path"]), session_id)


def quoted(text: str) -> str:
    return f'"{one_line(text, _TITLE_CHARACTERS)}"'


def describe(row: Record) -> str:
    return f"the step {quoted(row['summary'])}" if row["kind"] == "step" else f"the {row['kind']} {row['id']}"


def left_out_of(rows: list[Record]) -> list[str]:
    named = (f"{describe(row)}: {item}" if row["blind"] else item for row in rows for item in row["left_out"])
    return list(dict.fromkeys(named))


def refuse_both(run_id: str, step_id: str) -> None:
    if run_id and step_id:
        raise TerretError(Kind.INVALID, "Give a run or a step, not both.")
