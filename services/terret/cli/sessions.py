"""`terret sessions`."""

from terret.cli import runs
from terret.cli.confirming import confirmed
from terret.cli.connection import connect
from terret.cli.conversation import find_workspace
from terret.cli.listing import local_time, print_fields, print_json, print_list, remark
from terret.cli.text import cost, count, one_line, shorten, tokens
from terret.cli.wording import active_skill
from terret.foundation.codec import enum_name
from terret.v1 import sessions_pb2 as pb
from terret.v1.events_pb2 import RunStatus
from terret.v1.runs_pb2 import ListRunsRequest, ListRunsResponse

_RUNS_SHOWN = 10


async def list_sessions(workspace: str | None, shared: bool, limit: int, cursor: str, as_json: bool) -> None:
    request = pb.ListSessionsRequest(shared=shared, limit=limit, cursor=cursor)
    async with connect() as client:
        if workspace is not None:
            request.workspace_id = (await find_workspace(client, workspace)).workspace_id
        page = await client.call(request, pb.ListSessionsResponse)
    header = ["SESSION", *["OWNER"] * shared, "USED", "STATUS", "WORKSPACE", "RUNS", "COST", "TITLE"]
    rows = [
        [
            session.session_id,
            *[session.shared_by] * shared,
            local_time(session.updated_at),
            enum_name(RunStatus, session.status),
            session.workspace.rpartition("/")[2],
            str(session.runs),
            cost(session),
            shorten(one_line(session.title), 60),
        ]
        for session in page.sessions
    ]
    none = "No session is shared with you." if shared else "No sessions yet. `terret chat` starts one."
    print_list(page.sessions, header, rows, none, page.next_cursor, as_json)


async def show(session_id: str, as_json: bool) -> None:
    async with connect() as client:
        session = await client.call(pb.GetSessionRequest(session_id=session_id), pb.Session)
        if as_json:
            print_json(session)
            return
        page = await client.call(ListRunsRequest(session_id=session_id, limit=_RUNS_SHOWN), ListRunsResponse)
    context = [f"{session.context_used:,} of {session.context:,} tokens"] if session.context else []
    print_fields(
        {
            "Session": session.session_id + (", local only" if session.local_only else ""),
            "Title": session.title,
            "Shared by": session.shared_by,
            "Workspace": session.workspace,
            "Used": local_time(session.updated_at),
            "Model": session.model,
            "Tokens": tokens(session),
            "Cost": cost(session),
            "Context": context + [f"~{part.tokens:,} {part.name}" for part in session.context_parts],
            "Skills": [f"{each.skill.name}: {active_skill(each)}" for each in session.skills],
            "Runs": [f"{run.run_id} {enum_name(RunStatus, run.status)}: {runs.subject(run)}" for run in page.runs],
        }
    )
    if page.next_cursor:
        remark(f"It has {count(session.runs, 'run')}. `terret runs list --session {session_id}` lists them.")


async def rename(session_id: str, title: str, as_json: bool) -> None:
    async with connect() as client:
        session = await client.call(pb.RenameSessionRequest(session_id=session_id, title=title), pb.Session)
    if as_json:
        print_json(session)
    else:
        print(f"Renamed: {one_line(session.title)}")


async def fork(session_id: str, run_id: str, title: str, as_json: bool) -> None:
    async with connect() as client:
        copy = await client.call(pb.ForkSessionRequest(session_id=session_id, run_id=run_id, title=title), pb.Session)
    if as_json:
        print_json(copy)
    else:
        print(one_line(copy.session_id))
        remark(f"Copied {count(copy.runs, 'run')}. To go on with the copy: terret chat --session {copy.session_id}")


async def delete(session_id: str, yes: bool) -> int:
    async with connect() as client:
        session = await client.call(pb.GetSessionRequest(session_id=session_id), pb.Session)
        what = f'"{one_line(session.title)}" and its {count(session.runs, "run")}'
        if not (
            yes
            or session.shared_by
            or await confirmed(f"Delete {what}, for good? The workspace's files stay.", "Deleting")
        ):
            remark("Nothing was deleted.")
            return 1
        await client.call(pb.DeleteSessionRequest(session_id=session_id), pb.DeleteSessionResponse)
    print(f"Deleted {what}.")
    return 0
