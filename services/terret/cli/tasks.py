"""`terret tasks`: listing, showing and following."""

import asyncio
import textwrap
from collections.abc import Callable, Sequence
from functools import partial

from terret.cli.connection import Connection, connect
from terret.cli.interruptions import attending
from terret.cli.listing import local_time, print_fields, print_json, print_list, print_table
from terret.cli.text import dollars, one_line, plain, shorten
from terret.client import Client
from terret.foundation import codec
from terret.foundation.codec import enum_name
from terret.foundation.following import doze
from terret.v1 import tasks_pb2 as pb
from terret.v1.common_pb2 import Mode

# These do not move until a person acts.
_AT_REST = ("completed", "failed", "cancelled", "blocked", "stuck")
_HEADER = ["TASK", "STATUS", "PRIORITY", "AGENT", "COST", "PROMPT", "NOTE"]
_LOOK_SECONDS = 5
_GATHER_SECONDS = 0.2
_NEEDS_YOU = "It waits for you. See `terret approvals list`, or `terret runs show {}`."


def _status(task: pb.Task) -> str:
    return enum_name(pb.TaskStatus, task.status)


def _note(task: pb.Task) -> str:
    return _NEEDS_YOU.format(task.run_id) if task.needs_person else task.reason


def _subject(task: pb.Task) -> str:
    return shorten(one_line(f"{task.name}: {task.prompt}" if task.name else task.prompt), 40)


def _row(task: pb.Task) -> list[str]:
    priority = enum_name(pb.TaskPriority, task.priority)
    note = "It waits for you." if task.needs_person else shorten(one_line(task.reason), 80)
    return [task.task_id, _status(task), priority, task.agent, dollars(task.cost_usd), _subject(task), note]


def print_tasks(tasks: Sequence[pb.Task]) -> None:
    print_table(_HEADER, map(_row, tasks))


def print_task(task: pb.Task) -> None:
    print_fields(
        {
            "Task": f"{task.task_id} {task.name}".strip(),
            "Status": [_status(task), _note(task)],
            "Priority": enum_name(pb.TaskPriority, task.priority),
            "Submitted": local_time(task.created_at),
            "Finished": local_time(task.finished_at),
            "Mode": enum_name(Mode, task.mode) + (", local only" if task.local_only else ""),
            "After": task.after,
            "Files": task.files,
            "Check": task.check,
            "Agent": task.agent + (f", the last of {task.attempts}" if task.attempts > 1 else ""),
            "Run": task.run_id,
            "Cost": dollars(task.cost_usd),
        }
    )
    print(f"\n{plain(task.prompt)}", end="\n\n" if task.history else "\n")
    for step in task.history:
        print(local_time(step.time), step.kind.replace("_", " ").ljust(12), step.agent, step.run_id, sep="  ")
        if step.text.strip():
            print(textwrap.indent(plain(step.text.strip()), "    "))
    if task.result:
        print(f"\n{plain(task.result)}")


def exit_status(tasks: Sequence[pb.Task]) -> int:
    return int(any(_status(task) != "completed" for task in tasks))


async def follow(client: Connection, tasks: Sequence[pb.Task], as_json: bool) -> list[pb.Task]:
    """Tells of each change, and puts their interruptions, until all are at rest. Ctrl-C leaves them going."""
    task_ids = {task.task_id for task in tasks}
    return await attending(client, partial(_follow, client, tasks), task_ids, prompts=not as_json)


async def _follow(client: Client, tasks: Sequence[pb.Task], say: Callable[[str], None]) -> list[pb.Task]:
    changed, last = asyncio.Event(), {task.task_id: ("", "") for task in tasks}
    rested: dict[str, pb.Task] = {}

    async def listen() -> None:
        async for _ in client.watch_all():
            changed.set()

    listening = asyncio.create_task(listen())
    try:
        while True:
            changed.clear()
            listed = client.pages(pb.ListTasksRequest(unfinished=True))
            unfinished = {task.task_id: task async for page in listed for task in page.tasks}
            for task_id in last:
                if not (task := unfinished.get(task_id) or rested.get(task_id)):
                    task = rested[task_id] = await client.call(pb.GetTaskRequest(task_id=task_id), pb.Task)
                # That it waits for a person is for an interruption to tell.
                note = "" if _status(task) == "queued" or task.needs_person else _note(task)
                if last[task_id] != (now := (_status(task), note)):
                    last[task_id] = now
                    say(one_line(f"{task.name or task_id}: {now[0]}{f' ({task.agent})' * bool(task.agent)}. {note}"))
            if all(status in _AT_REST for status, _ in last.values()):
                break
            await doze(changed, _LOOK_SECONDS)
            await asyncio.sleep(_GATHER_SECONDS)
    finally:
        listening.cancel()
        await asyncio.gather(listening, return_exceptions=True)
    return [rested.get(each) or await client.call(pb.GetTaskRequest(task_id=each), pb.Task) for each in last]


async def list_tasks(filters: dict[str, object], workspace: str | None, as_json: bool) -> None:
    request = codec.decode(pb.ListTasksRequest, filters)
    async with connect() as client:
        if workspace is not None:
            from terret.cli.conversation import find_workspace

            request.workspace_id = (await find_workspace(client, workspace)).workspace_id
        page = await client.call(request, pb.ListTasksResponse)
    filtered = any(field.name != "limit" for field, _ in request.ListFields())
    none = "No task matches." if filtered else "No tasks yet. `terret tasks submit` queues one."
    print_list(page.tasks, _HEADER, [_row(task) for task in page.tasks], none, page.next_cursor, as_json)


async def show(task_id: str, wait: bool, as_json: bool) -> int:
    async with connect() as client:
        task = await client.call(pb.GetTaskRequest(task_id=task_id), pb.Task)
        if wait:
            (task,) = await follow(client, [task], as_json)
    (print_json if as_json else print_task)(task)
    return exit_status([task]) if wait else 0


async def cancel(task_ids: Sequence[str], as_json: bool) -> None:
    async with connect() as client:
        for task_id in task_ids:
            task = await client.call(pb.CancelTaskRequest(task_id=task_id), pb.Task)
            if as_json:
                print_json(task)
            else:
                print(
                    f"Cancelled {task_id}."
                    if _status(task) == "cancelled"
                    else f"{task_id} had {_status(task)} already."
                )


async def retry(task_id: str, note: str, wait: bool, as_json: bool) -> int:
    async with connect() as client:
        await client.call(pb.RetryTaskRequest(task_id=task_id, note=note), pb.Task)
    if wait or as_json:
        return await show(task_id, wait, as_json)
    print(f"Queued {task_id} again.")
    return 0


async def list_agents(as_json: bool) -> None:
    async with connect() as client:
        listed = client.pages(pb.ListTaskAgentsRequest())
        agents = [agent async for page in listed for agent in page.agents]
    rows = [[a.agent, a.task_id or "idle", str(a.succeeded), str(a.failed), dollars(a.cost_usd)] for a in agents]
    print_list(
        agents, ["AGENT", "TASK", "SUCCEEDED", "FAILED", "COST"], rows, "No agent has had a task yet.", "", as_json
    )
