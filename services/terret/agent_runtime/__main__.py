import terret.foundation.quick_start  # noqa: F401

# isort: split
import asyncio
from contextlib import aclosing
from functools import partial

from terret.agent_runtime.agents.handlers import AgentHandlers
from terret.agent_runtime.attention import AttentionHandlers
from terret.agent_runtime.background_handlers import BackgroundHandlers
from terret.agent_runtime.browsing.handlers import FileHandlers
from terret.agent_runtime.browsing.summaries import SummaryHandlers
from terret.agent_runtime.checks.handlers import CheckHandlers
from terret.agent_runtime.checks.runner import Runner
from terret.agent_runtime.children.tree import get_tree
from terret.agent_runtime.claims.handlers import ClaimHandlers
from terret.agent_runtime.clones.handlers import CloneHandlers
from terret.agent_runtime.clones.lifecycle import keep_swept
from terret.agent_runtime.commands.handlers import CommandHandlers
from terret.agent_runtime.decisions import follow_decisions
from terret.agent_runtime.explain import ExplainHandlers
from terret.agent_runtime.fact_handlers import FactHandlers
from terret.agent_runtime.handlers import RunHandlers
from terret.agent_runtime.hooks.handlers import HookHandlers
from terret.agent_runtime.managed.credentials import CredentialHandlers
from terret.agent_runtime.managed.handlers import ManagedHandlers
from terret.agent_runtime.managed.runner import TaskRunner
from terret.agent_runtime.mcp.handlers import McpHandlers
from terret.agent_runtime.memory.handlers import MemoryHandlers
from terret.agent_runtime.messages.handlers import MessageHandlers
from terret.agent_runtime.probe_code import ProbeCodeHandlers
from terret.agent_runtime.retention import delete_sessions
from terret.agent_runtime.review.handlers import ReviewHandlers
from terret.agent_runtime.session_handlers import SessionHandlers
from terret.agent_runtime.session_log import SessionLogHandlers
from terret.agent_runtime.sharing.guard import Guard
from terret.agent_runtime.sharing.news import tell_readers
from terret.agent_runtime.sharing.subjects import SHAREABLE
from terret.agent_runtime.standing import take_standing
from terret.agent_runtime.store.views import Views
from terret.agent_runtime.store.words import keep_indexed
from terret.agent_runtime.tasks.handlers import TaskHandlers
from terret.agent_runtime.tasks.queue import Queue
from terret.agent_runtime.trials.attempts import Attempts
from terret.agent_runtime.undo.handlers import UndoHandlers
from terret.agent_runtime.undo.retention import keep_tidy
from terret.agent_runtime.worker import Worker
from terret.agent_runtime.workspace.sandbox import sandbox_problem
from terret.agent_runtime.workspace_skills import WorkspaceSkillHandlers
from terret.foundation import live_settings, wiring
from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.peers import Peers
from terret.foundation.presence import SANDBOX, present
from terret.foundation.retention import keep_for
from terret.foundation.rpc import Handlers
from terret.foundation.service import internal_server, report_health, run_service
from terret.foundation.settings import Settings
from terret.foundation.shares import ShareStore
from terret.v1.agents_pb2 import GetAgentTreeRequest
from terret.v1.sharing_pb2 import KeepRuntimeSharesRequest, ListRuntimeSharedRequest
from terret.v1.standing_pb2 import TakeRuntimeStandingRequest
from terret.v1.system_pb2 import CONDITION_DOWN, CONDITION_UP, Presence


async def _report_sandbox(presence: Presence) -> None:
    if problem := await sandbox_problem():
        problem = f"There is none, so shell commands ask first, or on a shared server are off. {problem}"
        presence.dependencies.add(name=SANDBOX, condition=CONDITION_DOWN, problem=problem)
    else:
        presence.dependencies.add(name=SANDBOX, condition=CONDITION_UP, detail="bubblewrap")


async def serve(settings: Settings) -> None:
    # From here on, a wrong edit leaves these privacy settings in force.
    live_settings.current()
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "agent_runtime") as pool,
        open_bus(wiring.require(wiring.NATS_URL)) as bus,
        aclosing(Peers()) as peers,
    ):
        views, attempts = Views(pool), Attempts(pool, bus, peers)
        checks = Runner(pool, bus, peers)
        shares = ShareStore(pool, bus, SHAREABLE)
        sessions = SessionHandlers(pool, bus, peers, views)
        transfers = TaskRunner(pool, bus, peers, sessions)
        summaries = SummaryHandlers(pool, checks, transfers.wake)
        handlers: Handlers = {
            **RunHandlers(pool, bus, peers, views).table(),
            **sessions.table(),
            **SessionLogHandlers(pool).table(),
            **ExplainHandlers(pool, peers).table(),
            **WorkspaceSkillHandlers(pool, peers).table(),
            **BackgroundHandlers(pool, bus).table(),
            **AttentionHandlers(pool, bus).table(),
            **FactHandlers(pool).table(),
            **MemoryHandlers(pool, views).table(),
            **ReviewHandlers(pool, bus, peers).table(),
            **UndoHandlers(pool, bus).table(),
            **ClaimHandlers(pool, bus).table(),
            **CloneHandlers(pool, peers).table(),
            **FileHandlers(pool, peers).table(),
            **summaries.table(),
            **ManagedHandlers(pool, peers, transfers, summaries).table(),
            **CredentialHandlers(pool).table(),
            **CheckHandlers(pool, peers, checks).table(),
            **MessageHandlers(pool, bus).table(),
            **McpHandlers(pool, peers).table(),
            **AgentHandlers(pool, peers).table(),
            GetAgentTreeRequest: partial(get_tree, pool),
            **TaskHandlers(pool, bus, peers).table(),
            **HookHandlers(pool, peers).table(),
            **CommandHandlers(pool, peers).table(),
            **attempts.table(),
            **ProbeCodeHandlers().table(),
            KeepRuntimeSharesRequest: lambda request, caller: shares.keep(request.change, caller),
            ListRuntimeSharedRequest: lambda request, caller: shares.page(request.query, caller),
            TakeRuntimeStandingRequest: partial(take_standing, pool, bus),
        }
        worker = Worker(pool, bus, peers, views, settings.agent, checks)
        async with (
            internal_server("agent-runtime", Guard(pool, bus, views).around(handlers)) as health,
            checks.working(),
            transfers.working(),
            worker.working(),
            worker.measured(),
            Queue(pool, bus, peers).working(),
            present("agent-runtime", bus, pool, worker.report, _report_sandbox),
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(follow_decisions(pool, bus, peers))
            tasks.create_task(keep_tidy(pool))
            tasks.create_task(keep_swept(pool))
            tasks.create_task(
                keep_for(pool, "sessions", settings.retention.sessions_days, partial(delete_sessions, sessions))
            )
            tasks.create_task(keep_indexed(pool))
            tasks.create_task(attempts.keep_up())
            tasks.create_task(tell_readers(pool, bus))
            tasks.create_task(report_health(health, pool))


if __name__ == "__main__":
    run_service("agent-runtime", serve)
