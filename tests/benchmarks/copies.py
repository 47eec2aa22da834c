"""Makes much data from a little: copies of the rows that real work left, each further in the past.

An id begins with its time, whose first five digits change every 72 minutes. A copy has a smaller number there, in every
column that holds ids, so its rows refer to each other as the originals do. Serialised messages keep the original's ids.
"""

import time

_TICK_MICROSECONDS = 16**8
# Behind every consumer's cursor, as old facts are.
_OLD = "position - n * 1000000::bigint"
_NEW_POINT = "(SELECT max(position) FROM {schema}.vector_collections) + row_number() OVER ()"
_NUMBERED = {"name": "name || '-' || n", "source": "source || '-' || n"}
_LATER_CHANGE = {"changed": "changed + n * 100000::bigint"}
_SHARED_BY_RUNS = {"workspace_id": "workspace_id", "skill_id": "skill_id"}


def _of_runs(schema, names, **columns):
    return {f"{schema}.{name}": _SHARED_BY_RUNS | columns for name in names.split()}


# By table, the columns that are copied in a way of their own. Queues, and tables that keep only their newest rows, do
# not grow with the runs and are left out.
RUNS = {
    **_of_runs("agent_runtime", "sessions runs run_events run_words outputs operations facts", position=_OLD),
    **_of_runs("router", "calls outcomes", position=_OLD),
    **_of_runs("approval", "approvals audit interruptions needs", position=_OLD),
    **_of_runs("gateway", "audit"),
    **_of_runs("skill", "uses", lesson_position=f"lesson_{_OLD}"),
    **_of_runs("scientia_atlas", "observations"),
}
SKILLS = {
    "skill.skills": _NUMBERED | _LATER_CHANGE,
    "skill.skill_versions": _NUMBERED,
    "skill.indexed_skills": _LATER_CHANGE,
    "skill.vector_points": {"position": _NEW_POINT.format(schema="skill")},
}
PASSAGES = {
    "research.documents": {},
    "research.origins": {"name": "name || int4send(n)", "source_id": "n || source_id"},
    "research.marks": {"mark": "mark # n"},
    "research.texts": {"digest": "digest || int4send(n)", "source_id": "n || source_id"},
    "research.passages": {},
    "research.vector_points": {"position": _NEW_POINT.format(schema="research")},
}
_TELL_OF_COPIES = """
SELECT setval('skill.skill_changes', max(changed)) FROM skill.skills;
UPDATE skill.vector_collections SET position = (SELECT max(position) FROM skill.vector_points WHERE collection = name);
UPDATE research.vector_collections SET position = (SELECT max(position) FROM research.vector_points);
"""
_COLUMNS = """
SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
"""


class Copies:
    def __init__(self, pool, tables):
        self._pool, self._tables, self._made = pool, tables, 1

    async def take_originals(self):
        """What the tables hold now, which was all made in the last 72 minutes."""
        self._tick = time.time_ns() // 1000 // _TICK_MICROSECONDS
        for table in self._tables:
            await self._pool.execute(f"CREATE TABLE public.{table.replace('.', '_')} AS TABLE {table}")

    async def multiply(self, times):
        """Until there are this many of each original, which counts as one."""
        async with self._pool.acquire() as connection, connection.transaction():
            # No triggers: the copies come with their words, and their references hold as the originals' do.
            await connection.execute("SET LOCAL session_replication_role = replica; SET LOCAL jit = off")
            for table, special in self._tables.items():
                columns = dict(await connection.fetch(_COLUMNS, table))
                values = [special.get(name) or self._earlier(f'"{name}"', kind) for name, kind in columns.items()]
                await connection.execute(
                    f"""
                    INSERT INTO {table} ("{'", "'.join(columns)}") OVERRIDING SYSTEM VALUE
                    SELECT {", ".join(values)} FROM (
                        SELECT n, '_' || to_hex({self._tick} - 2 * n) AS late,
                               '_' || to_hex({self._tick} - 2 * n - 1) AS early
                        FROM generate_series({times - 1}, {self._made}, -1) n OFFSET 0
                    ) copy, LATERAL (SELECT * FROM public.{table.replace(".", "_")} WHERE n > 0 OFFSET 0) original
                    """
                )
            await connection.execute(_TELL_OF_COPIES)
        self._made = times
        await self._pool.execute(f"VACUUM ANALYZE {', '.join(self._tables)}")

    def _earlier(self, column, kind):
        if kind in ("text", "text[]", "json"):
            return f"replace(replace({column}::text, '_{self._tick:x}', late), '_{self._tick - 1:x}', early)::{kind}"
        if kind == "timestamp with time zone":
            return f"{column} - n * interval '{2 * _TICK_MICROSECONDS / 1e6} seconds'"
        return column
