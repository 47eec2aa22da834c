"""Queues a trial's run: the source run's request, after the same history, in a copy of its workspace.

It has the source run's model and variables, and all that the user added or answered on the way. Both ways get today's
library, less any skill with the draft's name, and no memories. Where the draft is a skill's next version, the run
without it has the current one, and both have that version's files.

Such a run is in no list or feed, and cannot be continued, forked or rated. It is local-only if the draft or the
source's session is, and is deleted with that session.
"""

from datetime import timedelta
from pathlib import Path

from terret.agent_runtime import privacy
from terret.agent_runtime.store import forks, images, sessions, starts
from terret.agent_runtime.store.inbox import Posted
from terret.agent_runtime.store.log import read_session
from terret.agent_runtime.trials.copies import Copy
from terret.agent_runtime.trials.source import Source, Unusable
from terret.foundation import live_settings, policy
from terret.foundation.db import Pool, as_text
from terret.foundation.ids import new_id
from terret.v1.common_pb2 import MODE_ACCEPT_ALL
from terret.v1.events_pb2 import RUN_KIND_TRIAL, CommandUsed, Event, RunStarted
from terret.v1.runs_pb2 import StartRunRequest
from terret.v1.trial_runs_pb2 import TryTaskRequest

# A run gets this many times what its source run took, within these bounds.
_ALLOWANCE = 3
_STEPS = 20, 300
_TIME = timedelta(minutes=5), timedelta(minutes=30)


def check_policy(source: Source) -> None:
    """A run whose every call was refused would say nothing of a skill, and still cost money."""
    if (highest := policy.highest_mode()) != MODE_ACCEPT_ALL:
        raise Unusable(f"A trial runs in accept-all mode. {policy.mode_limit(highest)}")
    if not policy.allows_model(source.run["model"], policy.model_patterns()):
        raise Unusable(f"The source run used {source.run['model']}. {policy.BARRED}")


async def check_history(pool: Pool, source: Source, skill_name: str) -> None:
    async for event in read_session(pool, source.run["session_id"], "", 0):
        if event.run_id == source.run["id"]:
            return
        if event.HasField("skill_activated") and event.skill_activated.content.skill.name == skill_name:
            raise Unusable("An earlier turn of its session used a skill of this name, so no run would be without it.")


async def start_run(pool: Pool, attempt_id: str, order: TryTaskRequest, source: Source, copy: Copy) -> Posted:
    run, asked, session_id = source.run, source.story.request, new_id("ses")
    request = StartRunRequest(
        environment=StartRunRequest.FromString(run["request"]).environment,
        prompt=asked.prompt,
        model=run["model"],
        mode=MODE_ACCEPT_ALL,
        unattended=True,
        budget_usd=order.budget_usd,
    )
    started = RunStarted(
        prompt=request.prompt,
        input=asked.input,
        images=asked.images,
        skills=[name for name in asked.skills if name != order.skill_name],
        mode=request.mode,
        kind=RUN_KIND_TRIAL,
        # These say which of its @paths the user wrote.
        by_agent=asked.by_agent or bool(asked.role.payer_run_id),
        command=CommandUsed(typed=asked.command.typed, file=asked.command.file) if asked.command.file else None,
        draft=order.draft if order.HasField("draft") else None,
    )
    max_steps = min(max(_ALLOWANCE * source.story.steps, _STEPS[0]), _STEPS[1])
    time = min(max(_ALLOWANCE * (run["finished_at"] - run["created_at"]), _TIME[0]), _TIME[1])
    settings, texts = live_settings.current().privacy, privacy.texts_in(Event(run_started=started))
    reason = (
        "The skill that it tries is local-only." * order.local_only
        or privacy.by_place(settings, Path(run["path"]))
        or await privacy.by_patterns(settings.patterns, texts)
    )
    async with pool.acquire() as connection, connection.transaction():
        # From here on, the source's label and its deletion reach the new session.
        origin = await connection.fetchrow("SELECT * FROM sessions WHERE id = $1 FOR SHARE", run["session_id"])
        if origin is None:
            raise Unusable("The source run's session has been deleted.")
        await connection.execute(
            "INSERT INTO workspaces (id, owner, path, copy_of) VALUES ($1, $2, $3, $4)",
            *(attempt_id, run["owner"], str(copy.root), run["workspace_id"]),
        )
        earlier = await connection.fetch(
            "SELECT id FROM runs WHERE session_id = $1 AND number < $2 ORDER BY number", origin["id"], run["number"]
        )
        *copied, run_id = sorted(new_id("run") for _ in range(len(earlier) + 1))
        session = await connection.fetchrow(
            """
            INSERT INTO sessions (id, owner, local_only, local_only_reason, workspace_id, title, runs, last_run_id)
            SELECT $2, owner, local_only, local_only_reason, $3, $4, $5, $6 FROM sessions WHERE id = $1 RETURNING *
            """,
            *(origin["id"], session_id, attempt_id, as_text(f"Trial of {order.skill_name}"), run["number"], run_id),
        )
        assert session
        await forks.copy_runs(connection, origin["id"], [row["id"] for row in earlier], session_id, copied, trial=True)
        await images.share(connection, origin["id"], session_id, [image.image_id for image in started.images])
        if reason:
            await sessions.make_local_only(connection, session_id, reason)
        posted = await starts.add_run(connection, session, request, started)
        await connection.execute(
            """
            UPDATE attempts SET run_id = $2, started = true, local_only = $3, borrowed = $4, git_objects = $5,
                                notes = $6, max_steps = $7, deadline = now() + $8
            WHERE id = $1
            """,
            *(attempt_id, run_id, posted.local_only, copy.original.borrowed, copy.original.git_objects),
            *(copy.notes, max_steps, time),
        )
    return posted
