"""The RPCs about tasks."""

from dataclasses import dataclass

from terret.agent_runtime.agents import library
from terret.agent_runtime.browsing.access import open_workspace
from terret.agent_runtime.tasks import handoff, moves, store, submitting
from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import tasks_pb2 as pb


@dataclass(frozen=True)
class TaskHandlers:
    pool: Pool
    bus: Bus
    peers: Peers

    def table(self) -> Handlers:
        return {
            pb.SubmitTaskRequest: self.submit,
            pb.SubmitTasksRequest: self.submit_several,
            pb.ListTasksRequest: self.list_tasks,
            pb.GetTaskRequest: lambda request, caller: store.get(self.pool, caller, request.task_id),
            pb.CancelTaskRequest: self.cancel,
            pb.RetryTaskRequest: self.retry,
            pb.HandOffTaskRequest: self.hand_off,
            pb.ListTaskAgentsRequest: self.list_agents,
        }

    async def submit(self, request: pb.SubmitTaskRequest, caller: Caller) -> pb.Task:
        batch = pb.SubmitTasksRequest(tasks=[request], idempotency_key=request.idempotency_key)
        return (await self.submit_several(batch, caller)).tasks[0]

    async def submit_several(self, request: pb.SubmitTasksRequest, caller: Caller) -> pb.SubmitTasksResponse:
        ids = await submitting.submit(self.pool, self.peers, caller, request)
        await store.announce(self.bus, [caller.owner])
        return pb.SubmitTasksResponse(tasks=await store.submitted(self.pool, caller, ids))

    async def list_tasks(self, request: pb.ListTasksRequest, caller: Caller) -> pb.ListTasksResponse:
        size = page_size(request.limit)
        found = await store.page(self.pool, caller, request, size + 1)
        return pb.ListTasksResponse(
            tasks=found[:size],
            next_cursor=cursor_after(found, size, lambda last: last.task_id),
            concurrency=live_settings.current().tasks.concurrency,
        )

    async def cancel(self, request: pb.CancelTaskRequest, caller: Caller) -> pb.Task:
        async with store.changing(self.pool, self.bus) as change:
            await moves.cancel(change, await store.lock(change.connection, caller, request.task_id), "")
        return await store.get(self.pool, caller, request.task_id)

    async def retry(self, request: pb.RetryTaskRequest, caller: Caller) -> pb.Task:
        if len(request.note) > handoff.MAX_CHARACTERS:
            raise TerretError(Kind.TOO_LARGE, f"A note has at most {handoff.MAX_CHARACTERS:,} characters.")
        async with store.changing(self.pool, self.bus) as change:
            await moves.retry(
                change, await store.lock(change.connection, caller, request.task_id), request.note.strip()
            )
        return await store.get(self.pool, caller, request.task_id)

    async def hand_off(self, request: pb.HandOffTaskRequest, caller: Caller) -> pb.Task:
        text, to = handoff.written(request.context, request.open_work), None
        if request.agent:
            workspace_id = (await store.get(self.pool, caller, request.task_id)).workspace_id
            access = await open_workspace(self.pool, self.peers, caller, workspace_id)
            to = library.named(await library.for_request(self.pool, access, []), request.agent)
        async with store.changing(self.pool, self.bus) as change:
            task = await store.lock(change.connection, caller, request.task_id)
            if caller.agent and not task["by_agent"]:
                # Its words would be carried out with that person's mode and unasked check.
                raise TerretError(Kind.FORBIDDEN, "An agent's token cannot hand off a task that a person submitted.")
            await handoff.hand_off(change, task, text, to, by_person=not caller.agent)
            await change.stop_run(task)
        return await store.get(self.pool, caller, request.task_id)

    async def list_agents(self, request: pb.ListTaskAgentsRequest, caller: Caller) -> pb.ListTaskAgentsResponse:
        size = page_size(request.limit)
        found = await store.agents(self.pool, caller.owner, request.cursor, size + 1)
        return pb.ListTaskAgentsResponse(
            agents=found[:size], next_cursor=cursor_after(found, size, lambda last: last.agent)
        )
