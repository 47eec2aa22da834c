"""A person's requests about MCP servers."""

import asyncio
import time
from dataclasses import dataclass, replace

import orjson

from terret.agent_runtime import trust
from terret.agent_runtime.browsing.access import open_workspace
from terret.agent_runtime.hosting import as_used_by
from terret.agent_runtime.mcp import connections, store
from terret.agent_runtime.mcp.calling import checked, intent_of
from terret.agent_runtime.mcp.config import LIST_FILE, MAX_BYTES, Server, entries, expanded, read_server
from terret.agent_runtime.mcp.sources import TRUST_KIND, Site, own_server, servers_at, stamp_of
from terret.agent_runtime.privacy import by_patterns, by_workspace
from terret.agent_runtime.store import environments
from terret.agent_runtime.store.no_folder import NO_FOLDER
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import live_settings
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.mcp_variables import FOLDER_NAMES, variables_in
from terret.foundation.paging import page_of
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import mcp_client_pb2 as pb

# The gateway waits for 85.
_MOST_SECONDS = 75
_MAX_RESULT_CHARACTERS = 1_000_000


def _shown(server: Server, listing: store.Listing | None = None) -> pb.McpServer:
    problem = server.problem or (listing.problem if listing else "")
    if server.disabled or server.untrusted:
        state = pb.MCP_SERVER_STATE_DISABLED if server.disabled else pb.MCP_SERVER_STATE_UNTRUSTED
    else:
        state = pb.MCP_SERVER_STATE_READY if listing else pb.MCP_SERVER_STATE_NEW
        state = pb.MCP_SERVER_STATE_FAILED if problem else state
    return pb.McpServer(
        name=server.name,
        state=state,
        target=server.target,
        tools=len(listing.tools) if listing else 0,
        problem=problem,
        from_workspace=bool(server.list_digest),
        http=bool(server.url),
        local=server.local,
        sandboxed=server.sandboxed,
        network=server.network,
        trust_annotations=server.trust_annotations,
        connected_at=listing.tried_at if listing and not problem else None,
    )


def _check_size(variables: dict[str, str]) -> None:
    if len(orjson.dumps(variables)) > MAX_BYTES:
        raise TerretError(Kind.TOO_LARGE, f"The variables are over {MAX_BYTES >> 10} KiB.")


@dataclass(frozen=True)
class McpHandlers:
    pool: Pool
    peers: Peers

    def table(self) -> Handlers:
        return {
            pb.ListMcpServersRequest: self.list_servers,
            pb.AddMcpServersRequest: self.add,
            pb.RemoveMcpServerRequest: self.remove,
            pb.ConnectMcpServerRequest: self.connect,
            pb.ListMcpToolsRequest: self.list_tools,
            pb.CallMcpToolRequest: self.call,
            pb.TrustMcpListRequest: self.trust_list,
            pb.DistrustMcpListRequest: self.distrust_list,
        }

    async def _site(self, caller: Caller, workspace_id: str, *, needed: bool = False) -> Site:
        if workspace_id or needed:
            workspace = (await open_workspace(self.pool, self.peers, caller, workspace_id)).workspace
        else:
            environment = await environments.of_workspace(self.pool, "")
            workspace = await as_used_by(self.pool, caller.owner, Workspace(NO_FOLDER, environment, False))
        private = await by_workspace(workspace)
        return Site(self.pool, self.peers, caller.owner, workspace_id, replace(workspace, local_only=bool(private)))

    async def _named(self, site: Site, name: str, *, usable: bool = True) -> Server:
        if not (server := next((each for each in (await servers_at(site))[0] if each.name == name), None)):
            raise TerretError(Kind.NOT_FOUND, f"There is no MCP server {name[:100]!r}. See `terret mcp list`.")
        if usable and not server.usable:
            why = f"{LIST_FILE} is not trusted. Run `terret mcp trust`." if server.untrusted else server.problem
            raise TerretError(Kind.CONFLICT, f"{name} cannot be used. {why or 'Its entry says that it is disabled.'}")
        return server

    async def _listing(self, site: Site, server: Server) -> store.Listing | None:
        return (await store.listings(self.pool, site.owner, [server])).get(server.name)

    async def _refresh(self, site: Site, server: Server) -> store.Listing | None:
        try:
            async with asyncio.timeout(_MOST_SECONDS - 10):
                await connections.refresh(site, server)
        except TimeoutError:
            raise TerretError(Kind.CONFLICT, f"{server.name} is still starting. Try again in a while.") from None
        return await self._listing(site, server)

    async def list_servers(self, request: pb.ListMcpServersRequest, caller: Caller) -> pb.McpServers:
        servers, shown = await servers_at(await self._site(caller, request.workspace_id))
        part, cursor = page_of(len(servers), request.limit, request.cursor)
        known = await store.listings(self.pool, caller.owner, servers[part])
        rows = [_shown(server, known.get(server.name) if server.usable else None) for server in servers[part]]
        return pb.McpServers(servers=rows, next_cursor=cursor, list=shown)

    async def add(self, request: pb.AddMcpServersRequest, caller: Caller) -> pb.McpServersAdded:
        _check_size(dict(request.variables))
        if not (found := entries(request.text, "The text")):
            raise TerretError(Kind.INVALID, "The text lists no server.")
        site, added = await self._site(caller, ""), pb.McpServersAdded()
        anywhere = dict.fromkeys((*FOLDER_NAMES, "HOME", "userHome", "USER", "PATH"), "/")
        for name, entry in found.items():
            values = {each: request.variables[each] for each in variables_in(str(entry)) if each in request.variables}
            server = expanded(read_server(name, entry), values | anywhere, "Set it where you add the server.")
            if not server.problem and server.network and site.workspace.guest:
                server = replace(server, problem="On a team's server, a program of yours cannot have the network.")
            problem = server.problem
            if problem or (
                problem := await store.add(self.pool, caller.owner, name, entry, values, overwrite=request.replace)
            ):
                added.skipped.append(_shown(replace(server, problem=problem)))
            else:
                added.servers.append(_shown(replace(own_server(site, name, entry, values), problem="")))
        return added

    async def remove(self, request: pb.RemoveMcpServerRequest, caller: Caller) -> pb.RemoveMcpServerResponse:
        await store.remove(self.pool, caller.owner, request.name)
        return pb.RemoveMcpServerResponse()

    async def connect(self, request: pb.ConnectMcpServerRequest, caller: Caller) -> pb.McpServer:
        site = await self._site(caller, request.workspace_id)
        server = await self._named(site, request.name)
        return _shown(server, await self._refresh(site, server))

    async def list_tools(self, request: pb.ListMcpToolsRequest, caller: Caller) -> pb.McpTools:
        site = await self._site(caller, request.workspace_id)
        listing = await self._listing(site, await self._named(site, request.name, usable=False))
        tools = listing.tools if listing else []
        part, cursor = page_of(len(tools), request.limit, request.cursor)
        return pb.McpTools(tools=tools[part], next_cursor=cursor)

    async def call(self, request: pb.CallMcpToolRequest, caller: Caller) -> pb.McpToolResult:
        until, site = time.monotonic() + _MOST_SECONDS, await self._site(caller, request.workspace_id)
        server = await self._named(site, request.name)
        if not server.local and await by_patterns(live_settings.current().privacy.patterns, [("", request.arguments)]):
            raise TerretError(Kind.FORBIDDEN, f"The arguments match privacy.patterns, and {server.name} is not local.")
        listing = await self._listing(site, server)
        if not listing or listing.problem or request.tool not in (tool.name for tool in listing.tools):
            listing = await self._refresh(site, server)
        if not listing or listing.problem:
            raise TerretError(Kind.CONFLICT, f"{server.name} is down. {listing.problem if listing else ''}")
        if not (tool := next((each for each in listing.tools if each.name == request.tool), None)):
            raise TerretError(Kind.NOT_FOUND, f"{server.name} has no tool {request.tool[:200]!r}.")
        arguments = await checked(tool, request.arguments)
        await connections.judged(site, intent_of(server, tool, arguments))
        outcome = await connections.call(site, server, tool.name, arguments, until)
        text = outcome.text[:_MAX_RESULT_CHARACTERS]
        if len(text) < len(outcome.text):
            text += f"\n[Cut after {len(text):,} of {len(outcome.text):,} characters. A run stores a result whole.]"
        images = [pb.McpImage(media_type=each.ref.media_type, data=each.data) for each in outcome.pictures]
        return pb.McpToolResult(text=text, failed=outcome.failed, unknown=outcome.unknown, images=images)

    async def trust_list(self, request: pb.TrustMcpListRequest, caller: Caller) -> pb.McpList:
        _check_size(dict(request.variables))
        site = await self._site(caller, request.workspace_id, needed=True)
        servers, shown = await servers_at(site)
        if not shown or shown.problem:
            raise TerretError(Kind.CONFLICT, shown.problem if shown else f"This workspace has no {LIST_FILE}.")
        names = {server.name for server in servers if server.list_digest}
        strangers = {*request.network, *request.trust_annotations} - names | {*request.variables} - {*shown.variables}
        if strangers and request.digest == shown.digest:
            raise TerretError(Kind.INVALID, f"{LIST_FILE} does not name {min(strangers)[:100]!r}.")
        if request.network and site.workspace.guest:
            raise TerretError(Kind.FORBIDDEN, "On a team's server, a workspace's programs cannot have the network.")
        read, request.digest = request.digest, await stamp_of(site, shown.text, shown.programs, request)
        terms = request.SerializeToString()
        await trust.grant(
            self.pool, caller, site.workspace_id, TRUST_KIND, shown=read, current=shown.digest, terms=terms
        )
        await store.forget(self.pool, caller.owner, workspace_id=site.workspace_id)
        shown.trust = pb.MCP_TRUST_TRUSTED
        return shown

    async def distrust_list(self, request: pb.DistrustMcpListRequest, caller: Caller) -> pb.McpList:
        site = await self._site(caller, request.workspace_id, needed=True)
        await trust.revoke(self.pool, site.workspace_id, TRUST_KIND)
        await store.forget(self.pool, caller.owner, workspace_id=site.workspace_id)
        return (await servers_at(site))[1] or pb.McpList()
