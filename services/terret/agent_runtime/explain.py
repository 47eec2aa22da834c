"""Puts a call through the same planning and judging as a model's, and stops before it would run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import orjson

from terret.agent_runtime.hosting import as_used_by
from terret.agent_runtime.mcp import aliases, connections
from terret.agent_runtime.mcp import store as mcp_store
from terret.agent_runtime.mcp.calling import intent_of
from terret.agent_runtime.mcp.config import LIST_FILE, Server
from terret.agent_runtime.mcp.sources import Site, servers_at
from terret.agent_runtime.privacy import by_place
from terret.agent_runtime.store import environments, sessions, workspaces
from terret.agent_runtime.tools.base import Plan, ToolContext
from terret.agent_runtime.tools.catalog import REMEMBERING, tool_specs, validate
from terret.agent_runtime.tools.research import FETCH, OUTSIDE, PAPERS, WEB
from terret.agent_runtime.workspace.limits import workspace_rules
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import live_settings
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.rules_file import by_rules_file
from terret.v1.approvals_pb2 import VERDICT_DENY, CheckCallRequest, Intent
from terret.v1.events_pb2 import ToolCalled
from terret.v1.mcp_client_pb2 import McpTool
from terret.v1.rules_pb2 import ExplainCallRequest, Explanation, JudgeCallRequest

# What each tool needs besides a path.
_PATH_TOOLS: dict[str, dict[str, str]] = {
    **{name: {} for name in ("read_file", "list_files", "git_status", "git_diff", "git_log", "git_blame")},
    **{name: {"pattern": "text"} for name in ("grep", "glob")},
    "write_file": {"content": ""},
}
# An edit needs text to replace, and is judged by its path as a write is.
_PLANNED_AS = {"read": "read_file", "edit": "write_file", "edit_file": "write_file"}


@dataclass(frozen=True)
class ExplainHandlers:
    pool: Pool
    peers: Peers

    def table(self) -> Handlers:
        return {ExplainCallRequest: self.explain_call}

    async def explain_call(self, request: ExplainCallRequest, caller: Caller) -> Explanation:
        root = await workspaces.root_of(self.pool, caller.owner, request.workspace_id)
        call = CheckCallRequest(workspace_id=request.workspace_id, session_id=request.session_id, mode=request.mode)
        if request.session_id:
            session = await sessions.get(self.pool, caller.owner, request.session_id)
            if session.workspace_id != request.workspace_id:
                raise TerretError(Kind.INVALID, f"That session is in another workspace, {session.workspace}.")
            call.local_only = session.local_only
        call.local_only |= bool(by_place(live_settings.current().privacy, root))
        if request.server or request.tool.startswith(aliases.PREFIX):
            return await self._explain_mcp(request, caller, call, root)
        workspace = await as_used_by(self.pool, caller.owner, Workspace(root, {}, call.local_only))
        called = _called(request)
        try:
            call.intent.CopyFrom(await _intent(called, workspace))
            call.workspace_rules = await workspace_rules(workspace)
            call.local_only |= bool(by_rules_file(call.workspace_rules))
        except TerretError as error:
            return Explanation(verdict=VERDICT_DENY, reason=error.message)
        call.intent.tool = request.tool if request.tool == "edit_file" else called.name
        return await self.peers.call(JudgeCallRequest(call=call, explaining=True), Explanation, caller)

    async def _explain_mcp(
        self, request: ExplainCallRequest, caller: Caller, call: CheckCallRequest, root: Path
    ) -> Explanation:
        """By the server's stored list of tools, so that it is not started."""
        if not request.tool or request.command or request.path or request.url:
            raise TerretError(Kind.INVALID, "With a server, give one of its tools, and no command, path or URL.")
        environment = await environments.of_workspace(self.pool, request.workspace_id)
        bare = Workspace(root, environment, call.local_only, request.session_id)
        workspace = await as_used_by(self.pool, caller.owner, bare)
        call.workspace_rules = await workspace_rules(workspace)
        call.local_only |= bool(by_rules_file(call.workspace_rules))
        workspace = replace(workspace, local_only=call.local_only)
        site = Site(self.pool, self.peers, caller.owner, request.workspace_id, workspace)
        server, tool = await _mcp_tool(site, request)
        if not server.usable:
            why = f"{LIST_FILE} is not trusted." if server.untrusted else server.problem or "It is disabled."
            return Explanation(verdict=VERDICT_DENY, reason=f"{server.name} cannot be used. {why}")
        call.intent.CopyFrom(intent_of(server, tool, {}))
        answer = await self.peers.call(JudgeCallRequest(call=call, explaining=True), Explanation, caller)
        if answer.verdict != VERDICT_DENY:
            try:
                await connections.admit(site, server)
            except TerretError as error:
                if error.kind is not Kind.FORBIDDEN:
                    raise
                return Explanation(verdict=VERDICT_DENY, reason=f"{server.name} may not start. {error.message}")
        if not tool.alias:
            answer.notes.append(f"{server.name} has not listed a tool of this name, so it is not taken for a read.")
        return answer


async def _mcp_tool(site: Site, request: ExplainCallRequest) -> tuple[Server, McpTool]:
    servers = [each for each in (await servers_at(site))[0] if request.server in ("", each.name)]
    known = await mcp_store.listings(site.pool, site.owner, [each for each in servers if each.usable])
    for server in servers:
        for tool in known[server.name].tools if server.usable and server.name in known else ():
            if request.tool == (tool.name if request.server else tool.alias):
                return server, tool
    if request.server and servers:
        return servers[0], McpTool(name=request.tool)
    missing = f"server {request.server[:100]!r}" if request.server else f"tool {request.tool[:100]!r}"
    raise TerretError(Kind.NOT_FOUND, f"There is no MCP {missing}. See `terret mcp list`.")


def _called(request: ExplainCallRequest) -> ToolCalled:
    tool = _PLANNED_AS.get(request.tool, request.tool or "shell")
    arguments: dict[str, object]
    if request.url and request.tool in ("", FETCH) and not (request.command or request.path):
        tool, arguments = FETCH, {"url": request.url}
    elif tool in (PAPERS, WEB) and not (request.command or request.path):
        arguments = {"query": "any words"}
    elif tool == "shell" and request.command and not request.path:
        arguments = {name: getattr(request, name) for name in ("command", "network", "git_write", "read_only")}
    elif tool in _PATH_TOOLS and request.path and not request.command:
        arguments = {"path": request.path, **_PATH_TOOLS[tool]}
    else:
        tools = ", ".join([*_PLANNED_AS, *_PATH_TOOLS])
        raise TerretError(Kind.INVALID, f"Give either a command, a URL, or a path and one of these tools: {tools}.")
    return ToolCalled(name=tool, arguments=orjson.dumps(arguments).decode())


async def _intent(called: ToolCalled, workspace: Workspace) -> Intent:
    async def never_runs(*_: object) -> NoReturn:
        raise AssertionError

    tool, arguments = validate(called, tool_specs(True, (*REMEMBERING, *OUTSIDE)))
    plan = await tool.plan(arguments, ToolContext(workspace, {}, 0, show=never_runs, read_output=never_runs))
    assert isinstance(plan, Plan)
    # The content was made up, so the diff says nothing.
    plan.intent.diff = ""
    return plan.intent
