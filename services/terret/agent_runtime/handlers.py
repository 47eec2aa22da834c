"""The RPCs about runs."""

from dataclasses import dataclass

from terret.agent_runtime.commands.expansion import expand
from terret.agent_runtime.skills import naming
from terret.agent_runtime.start_checks import check_start, pictures_of
from terret.agent_runtime.store import facts, images, inbox, log, runs, starts, words
from terret.agent_runtime.store.views import Views
from terret.agent_runtime.tools.conversation import whole_characters
from terret.foundation.bus import Bus
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import runs_pb2 as pb
from terret.v1.events_pb2 import RUN_KIND_TURN

_OUTPUT_PAGE_BYTES = 1024 * 1024


@dataclass(frozen=True)
class RunHandlers:
    pool: Pool
    bus: Bus
    peers: Peers
    views: Views

    def table(self) -> Handlers:
        return {
            pb.StartRunRequest: self.start_run,
            pb.ResolveSkillsRequest: self.resolve_skills,
            pb.GetRunRequest: self.get_run,
            pb.ListRunsRequest: self.list_runs,
            pb.ReadLogRequest: self.read_log,
            pb.ReadOutputRequest: self.read_output,
            pb.ReadImageRequest: self.read_image,
            pb.AnswerRunRequest: self.answer_run,
            pb.CancelRunRequest: self.cancel_run,
            pb.RateRunRequest: self.rate_run,
            pb.GetSpendRequest: self.get_spend,
        }

    async def start_run(self, request: pb.StartRunRequest, caller: Caller) -> pb.Run:
        await check_start(self.pool, self.peers, caller, request)
        expanded, pictures = await expand(self.pool, self.peers, caller, request), await pictures_of(request)
        # A command's model, limits and shell lines go with the start of a turn.
        run, posted = await starts.start(
            self.pool, caller, request, RUN_KIND_TURN, pictures, may_steer=not expanded, expanded=expanded
        )
        if posted:
            await posted.announce(self.bus)
        if run.local_only and request.session_id:
            # Its earlier turns may have become so only now.
            await facts.announce(self.pool, self.bus)
        return run

    async def resolve_skills(self, request: pb.ResolveSkillsRequest, caller: Caller) -> pb.ResolveSkillsResponse:
        return pb.ResolveSkillsResponse(skills=await naming.resolve(self.pool, self.peers, caller, request))

    async def get_run(self, request: pb.GetRunRequest, caller: Caller) -> pb.Run:
        return await runs.get(self.pool, caller.owner, request.run_id)

    async def list_runs(self, request: pb.ListRunsRequest, caller: Caller) -> pb.ListRunsResponse:
        size = page_size(request.limit)
        wanted = words.queries(request.search)
        unsearched = await words.catch_up(self.pool, caller.owner, request.shared) if wanted else 0
        found = await runs.page(self.pool, caller, request, wanted, size + 1)
        cursor = cursor_after(found, size, lambda last: last.run_id)
        return pb.ListRunsResponse(runs=found[:size], next_cursor=cursor, unsearched=unsearched)

    async def get_spend(self, _request: pb.GetSpendRequest, caller: Caller) -> pb.Spend:
        return await runs.spend_today(self.pool, caller)

    async def read_log(self, request: pb.ReadLogRequest, caller: Caller) -> pb.ReadLogResponse:
        if request.after_seq < 0:
            raise TerretError(Kind.INVALID, "after_seq cannot be negative.")
        return await log.read_run(self.pool, caller.owner, request.run_id, request.after_seq)

    async def read_output(self, request: pb.ReadOutputRequest, caller: Caller) -> pb.ReadOutputResponse:
        if request.offset < 0:
            raise TerretError(Kind.INVALID, "offset cannot be negative.")
        run = await runs.get(self.pool, caller.owner, request.run_id)
        async with self.views.borrow(run.session_id) as view:
            results = view.results
        piece, total = await log.read_output(
            self.pool, run.session_id, results, request.call_id, request.offset, _OUTPUT_PAGE_BYTES
        )
        text, used = whole_characters(piece)
        end = request.offset + used
        return pb.ReadOutputResponse(text=text, next_offset=end if end < total else 0, total_bytes=total)

    async def read_image(self, request: pb.ReadImageRequest, caller: Caller) -> pb.ReadImageResponse:
        return await images.read(self.pool, caller.owner, request.image_id)

    async def answer_run(self, request: pb.AnswerRunRequest, caller: Caller) -> pb.Run:
        async with self.pool.acquire() as connection, connection.transaction():
            posted = await inbox.post_answer(connection, caller.owner, request.run_id, request.text)
        run = await runs.get(self.pool, caller.owner, request.run_id)
        if posted is None:
            raise TerretError(Kind.CONFLICT, f"Run {run.run_id} has no open question.")
        await posted.announce(self.bus)
        return run

    async def cancel_run(self, request: pb.CancelRunRequest, caller: Caller) -> pb.Run:
        await inbox.cancel(self.pool, self.bus, caller.owner, request.run_id)
        return await runs.get(self.pool, caller.owner, request.run_id)

    async def rate_run(self, request: pb.RateRunRequest, caller: Caller) -> pb.Run:
        rated = await facts.rate(self.pool, caller.owner, request.run_id, request.rating)
        run = await runs.get(self.pool, caller.owner, request.run_id)
        if not rated:
            if run.kind != RUN_KIND_TURN:
                why = "is not a turn, and only a turn can be rated."
            elif not run.HasField("finished_at"):
                why = "has not finished. Rate it when it has."
            else:
                why = "is a fork's copy. Rate the run that it was copied from."
            raise TerretError(Kind.CONFLICT, f"Run {run.run_id} {why}")
        await facts.announce(self.pool, self.bus)
        await inbox.announce_change(self.bus, caller.owner, run.run_id, run.local_only)
        return run
