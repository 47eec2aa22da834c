"""The RPCs of probes and private sets."""

import asyncio

from terret.foundation import live_settings, patterns
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import bad_cursor, cursor_after
from terret.foundation.peers import Peers
from terret.foundation.policy import require_model
from terret.foundation.rpc import Caller, Handlers
from terret.scientia_atlas.probes import plan, store
from terret.scientia_atlas.probes.private import read_set
from terret.scientia_atlas.probes.runner import Runner, find_model
from terret.scientia_atlas.probes.suite import PINNED, PRIVATE, suite
from terret.v1 import probes_pb2 as pb
from terret.v1.options_pb2 import ROLE_ADMIN

_NO_SET = "There is no private set. Add one with `terret atlas private add FILE`."


class ProbeHandlers:
    def __init__(self, pool: Pool, peers: Peers, runner: Runner) -> None:
        self._pool, self._peers, self._runner = pool, peers, runner

    def table(self) -> Handlers:
        return {
            pb.GetProbeSuiteRequest: self.show_suite,
            pb.EstimateProbeRequest: self.estimate,
            pb.StartProbeRequest: self.start,
            pb.GetProbeRequest: lambda request, _: store.get(self._pool, request.probe_id),
            pb.ListProbesRequest: self.list_probes,
            pb.ListProbeTasksRequest: self.list_tasks,
            pb.CancelProbeRequest: self.cancel,
            pb.AddPrivateSetRequest: self.add_set,
            pb.ListPrivateSetsRequest: self.list_sets,
            pb.RetirePrivateSetRequest: self.retire_set,
        }

    async def show_suite(self, _request: pb.GetProbeSuiteRequest, _caller: Caller) -> pb.ProbeSuite:
        probes = [
            pb.SuiteProbe(name=name, trait=probe.trait, description=probe.description, samples=probe.samples)
            for name, probe in suite().probes.items()
        ]
        return pb.ProbeSuite(probes=probes, version=suite().version, digest=PINNED)

    async def estimate(self, request: pb.EstimateProbeRequest, caller: Caller) -> pb.ProbeEstimate:
        return (await self._prepare(request.options, caller)).estimate

    async def start(self, request: pb.StartProbeRequest, caller: Caller) -> pb.ProbeRun:
        run = await self._prepare(request.options, caller)
        run = await store.add(self._pool, caller.owner, run, request.idempotency_key)
        self._runner.wake.set()
        await self._runner.tell()
        return run

    async def _prepare(self, asked: pb.ProbeOptions, caller: Caller) -> pb.ProbeRun:
        options = plan.settled(asked)
        model = await find_model(self._peers, options.model, caller)
        require_model(model.name)
        digest, private_tasks = await store.private_set(self._pool) if PRIVATE in options.probes else ("", {})
        if PRIVATE in options.probes and not digest:
            raise TerretError(Kind.NOT_FOUND, _NO_SET)
        is_local_only = patterns.matcher(tuple(live_settings.current().privacy.patterns))
        if not model.local and (lines := [line for line, task in private_tasks.items() if is_local_only(task.prompt)]):
            raise TerretError(
                Kind.FORBIDDEN,
                f"Line {lines[0]} of the private set matches privacy.patterns, so it needs a local model.",
            )
        run = plan.prepare(options, model, private_tasks)
        run.private_digest = digest
        return run

    async def list_probes(self, request: pb.ListProbesRequest, _caller: Caller) -> pb.ListProbesResponse:
        size = page_size(request.limit)
        runs = await store.page(self._pool, request.model, request.cursor, size + 1)
        return pb.ListProbesResponse(
            probes=runs[:size], next_cursor=cursor_after(runs, size, lambda last: last.probe_id)
        )

    async def list_tasks(self, request: pb.ListProbeTasksRequest, caller: Caller) -> pb.ListProbeTasksResponse:
        size, cursor = page_size(request.limit), request.cursor
        if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 9):
            raise bad_cursor()
        await store.get(self._pool, request.probe_id)
        private = caller.role == ROLE_ADMIN and not caller.agent
        found = await store.results(
            self._pool, request.probe_id, private=private, after=int(cursor or -1), limit=size + 1
        )
        places = list(found)
        return pb.ListProbeTasksResponse(
            tasks=[found[place] for place in places[:size]], next_cursor=cursor_after(places, size, str)
        )

    async def cancel(self, request: pb.CancelProbeRequest, _caller: Caller) -> pb.ProbeRun:
        await store.cancel(self._pool, request.probe_id, "It was stopped, so no profile has changed.")
        await self._runner.tell()
        return await store.get(self._pool, request.probe_id)

    async def add_set(self, request: pb.AddPrivateSetRequest, caller: Caller) -> pb.PrivateSet:
        return await store.rotate(self._pool, caller.owner, await asyncio.to_thread(read_set, request.text))

    async def list_sets(self, request: pb.ListPrivateSetsRequest, _caller: Caller) -> pb.ListPrivateSetsResponse:
        size = page_size(request.limit)
        rows = await self._pool.fetch(
            """SELECT id, digest, task_count, added_by, retired_at FROM private_sets WHERE $1 = '' OR id < $1
               ORDER BY id DESC LIMIT $2""",
            *(request.cursor, size + 1),
        )
        return pb.ListPrivateSetsResponse(
            sets=map(store.as_set, rows[:size]), next_cursor=cursor_after(rows, size, lambda last: last["id"])
        )

    async def retire_set(self, _request: pb.RetirePrivateSetRequest, _caller: Caller) -> pb.PrivateSet:
        if not (retired := await store.retire(self._pool)):
            raise TerretError(Kind.NOT_FOUND, _NO_SET)
        return retired
