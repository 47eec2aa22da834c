"""Which of the servers' tools a model is given, and what the user is told of those that are left out."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from terret.agent_runtime.mcp import aliases, connections, store
from terret.agent_runtime.mcp.config import LIST_FILE, Server
from terret.agent_runtime.mcp.sources import Site, has_list, servers_at
from terret.agent_runtime.tools.catalog import specs_of
from terret.agent_runtime.tools.mcp import CALL, SEARCH
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.turn import Turn
from terret.foundation import live_settings
from terret.foundation.db import through_outages
from terret.foundation.errors import TerretError
from terret.foundation.tokens import MCP_WINDOW_PARTS, estimate_tokens
from terret.v1 import mcp_client_pb2 as pb
from terret.v1.common_pb2 import MODE_PLAN, ToolSpec
from terret.v1.models_pb2 import Model

# With more than this, or than a tenth of the window, the model searches. Some providers take only 128 tools.
MAX_CARRIED = 64
MAX_CARRIED_TOKENS = 12_000
# After these, a server is asked again, beside the turn.
_RETRY_AFTER = timedelta(minutes=1)
_STALE_AFTER = timedelta(hours=1)
_STARTING = "It is still starting. Its tools come with the first message after it has."


@dataclass
class Offer:
    tools: list[tuple[Server, pb.McpTool]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def site_of(turn: Turn) -> Site:
    lease = turn.lease
    workspace = (
        turn.workspace if turn.workspace.local_only == lease.local_only else replace(turn.workspace, local_only=True)
    )
    return Site(
        turn.pool, turn.peers, lease.owner, lease.workspace_id, workspace, lease.mode == MODE_PLAN, turn.rule_session_id
    )


def is_mcp(name: str) -> bool:
    return name.startswith(aliases.PREFIX) or name in (SEARCH, CALL)


async def specs_for(turn: Turn, model: Model) -> tuple[list[ToolSpec], list[str]]:
    """The tools, and notices that the session has not had."""
    lease, view = turn.lease, turn.view
    if lease.trial or not (lease.has_mcp_servers or has_list(turn.workspace)):
        return [], []
    if not view.run.requests:
        return [spec for spec in view.epoch.tools if is_mcp(spec.name) and model.tools], []
    if model.tools:
        offer = await through_outages(lambda: gather(site_of(turn)))
    else:
        offer = Offer(notices=[f"MCP servers are left out, since {model.name} has no native tool calls."])
    specs = [_spec(server, tool) for server, tool in offer.tools]
    if len(specs) > MAX_CARRIED or _tokens(specs) > min(MAX_CARRIED_TOKENS, model.context // MCP_WINDOW_PARTS):
        search, call = specs_of((SEARCH, CALL))
        names = ", ".join(dict.fromkeys(server.name for server, _ in offer.tools))
        description = f"{search.description} The servers are: {names}."
        specs = [ToolSpec(name=SEARCH, description=description, parameters=search.parameters), call]
    return specs, [text for text in offer.notices if text not in view.notices]


async def first_tokens(turn: Turn) -> int:
    """What the tools add to a session's first request, by their stored lists. No server is started for it."""
    lease, site = turn.lease, site_of(turn)
    if turn.view.epoch.model or lease.trial or not (lease.has_mcp_servers or has_list(turn.workspace)):
        return 0
    servers, _ = await through_outages(lambda: servers_at(site))
    usable = {each.name: each for each in servers if each.usable and (each.local or not site.workspace.local_only)}
    known = await through_outages(lambda: store.listings(site.pool, site.owner, list(usable.values())))
    tools = [(usable[name], tool) for name, listing in known.items() if not listing.problem for tool in listing.tools]
    if len(tools) <= MAX_CARRIED and (tokens := _tokens([_spec(*each) for each in tools])) <= MAX_CARRIED_TOKENS:
        return tokens
    return _tokens(specs_of((SEARCH, CALL)))


def _tokens(specs: Sequence[ToolSpec]) -> int:
    return sum(estimate_tokens(each.description + each.parameters) for each in specs)


def _spec(server: Server, tool: pb.McpTool) -> ToolSpec:
    plain = tool.alias.startswith(f"{aliases.PREFIX}_")
    origin = "" if plain else f"The tool {tool.name} of the MCP server {server.name}. "
    return ToolSpec(name=tool.alias, description=origin + tool.description, parameters=tool.schema)


async def gather(site: Site) -> Offer:
    """Waits only for a server that has never been tried, and not for long."""
    servers, shown = await servers_at(site)
    offer = Offer(notices=about_list(shown, servers))
    servers = [server for server in servers if not (server.disabled or server.untrusted)]
    if site.workspace.local_only and (barred := [server.name for server in servers if not server.local]):
        offer.notices.append(
            f"The session is local-only, so MCP servers not declared local are left out: {listed(barred)}."
        )
        servers = [server for server in servers if server.local]
    usable = [server for server in servers if server.usable]
    known, refused = await store.listings(site.pool, site.owner, usable), dict[str, str]()

    async def ask(server: Server) -> None:
        try:
            await connections.refresh(site, server)
        except TerretError as error:
            refused[server.name] = error.message

    new = []
    for server in usable:
        if not (listing := known.get(server.name)):
            new.append((server, connections.detached(ask(server))))
        elif datetime.now(UTC) - listing.tried_at > (_RETRY_AFTER if listing.problem else _STALE_AFTER):
            connections.detached(ask(server))
    if new:
        await asyncio.wait([task for _, task in new], timeout=live_settings.current().mcp.wait_seconds)
        for server in [server for server, task in new if not task.done()]:
            await store.note_if_untried(site.pool, site.owner, server, _STARTING)
        known = await store.listings(site.pool, site.owner, usable)
    for server in servers:
        listing = known.get(server.name) if server.usable else None
        if listing and not listing.problem:
            offer.tools += [(server, tool) for tool in listing.tools]
        else:
            problem = server.problem or (listing.problem if listing else refused.get(server.name, _STARTING))
            offer.notices.append(f"The MCP server {server.name} is left out. {problem}")
    return offer


def about_list(shown: pb.McpList | None, servers: Sequence[Server]) -> list[str]:
    if shown and shown.problem:
        return [shown.problem]
    if not (shown and (waiting := [server.name for server in servers if server.untrusted and not server.disabled])):
        return []
    state = (
        f"{LIST_FILE}, or code that its servers run, has changed since you trusted it (now {shown.digest[:8]})"
        if shown.trust == pb.MCP_TRUST_CHANGED
        else f"You have not trusted this workspace's {LIST_FILE}"
    )
    return [f"{state}, so its servers are left out: {listed(waiting)}. Run `terret mcp trust`, or open Connectors."]
