"""Adds, lists and calls MCP servers."""

import json
import os

from terret.cli.connection import connect, start_and_connect, team_url
from terret.cli.conversation import find_workspace
from terret.cli.listing import print_json, print_list, remark
from terret.cli.text import count, one_line, plain, shorten, well_formed
from terret.cli.text_files import read_text
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.foundation.mcp_file import servers_in
from terret.foundation.mcp_variables import variables_in
from terret.v1 import mcp_client_pb2 as pb

# ~/.claude.json holds a history beside its servers.
_MAX_FILE_BYTES = 256 << 20


def variables_given(pairs: list[str]) -> dict[str, str]:
    if unset := [pair for pair in pairs if "=" not in pair and pair not in os.environ]:
        raise TerretError(Kind.INVALID, f"{unset[0]} is not set in this shell. Set it, or give --env NAME=VALUE.")
    split = (pair.partition("=") for pair in pairs)
    return {name: value if sign else well_formed(os.environ[name]) for name, sign, value in split}


def entry_of(target: list[str], env: list[str], headers: list[str]) -> dict[str, object]:
    is_url = len(target) == 1 and target[0].startswith(("http://", "https://"))
    if env if is_url else headers:
        raise TerretError(Kind.INVALID, "--header goes with a URL, and --env with a command.")
    if not is_url:
        # It will start in another folder.
        command, *args = [os.path.abspath(word) if _is_here(word) else word for word in target]
        return {"command": command, "args": args, "env": variables_given(env)}
    if not all(":" in header for header in headers):
        raise TerretError(Kind.INVALID, "A header looks like 'Authorization: Bearer ${TOKEN}'.")
    return {"url": target[0], "headers": {h.partition(":")[0].strip(): h.partition(":")[2] for h in headers}}


def _is_here(word: str) -> bool:
    looks_so = word in (".", "..") or "/" in word or "." in word
    return looks_so and not team_url() and os.path.exists(word)


def read_file(file: str) -> str:
    text = read_text(file, _MAX_FILE_BYTES)
    # Some tools keep their history or other settings in the same file, and those are not for the server to see.
    return json.dumps({"mcpServers": servers_in(text, "The input" if file == "-" else file)}, ensure_ascii=False)


async def place(client: Client, workspace: str | None) -> str:
    """The workspace's id. Unless one was asked for, a folder that cannot be one is no fault."""
    try:
        return (await find_workspace(client, workspace, lend_shell=True)).workspace_id
    except TerretError as error:
        if workspace is not None or error.kind.retryable:
            raise
        return ""


async def _store(client: Client, text: str, replace: bool) -> pb.McpServersAdded:
    variables = variables_given([name for name in variables_in(text) if name in os.environ])
    request = pb.AddMcpServersRequest(text=text, variables=variables, replace=replace)
    added = await client.call(request, pb.McpServersAdded)
    if variables and added.servers:
        remark(f"Took from this shell, and stored encrypted: {', '.join(variables)}.")
    return added


async def add(name: str, entry: dict[str, object], replace: bool, workspace: str | None, as_json: bool) -> int:
    async with await start_and_connect() as client:
        workspace_id = await place(client, workspace)
        for skipped in (await _store(client, json.dumps({"mcpServers": {name: entry}}), replace)).skipped:
            raise TerretError(Kind.INVALID, f"{name} was not added. {skipped.problem}")
        try:
            server = await client.call(pb.ConnectMcpServerRequest(name=name, workspace_id=workspace_id), pb.McpServer)
        except TerretError as error:
            server = pb.McpServer(name=name, state=pb.MCP_SERVER_STATE_FAILED, problem=error.message)
    if as_json:
        print_json(server)
    elif server.problem:
        remark(f"Added {name}, but it does not work yet. {server.problem}")
    else:
        print(one_line(f"Added {name}, with {count(server.tools, 'tool')}. Runs where: {where(server)}."))
    return 1 if server.problem else 0


async def import_servers(text: str, replace: bool, as_json: bool) -> int:
    async with await start_and_connect() as client:
        added = await _store(client, text, replace)
    if as_json:
        print_json(added)
    for server in [] if as_json else added.servers:
        print(one_line(f"Added {server.name}: {server.target} ({where(server)})"))
    for server in added.skipped:
        remark(one_line(f"Skipped {server.name}. {server.problem}"))
    return 1 if added.skipped else 0


def where(server: pb.McpServer) -> str:
    sandbox = "sandbox with network" if server.network else "sandbox"
    return ("HTTP" if server.http else sandbox if server.sandboxed else "no sandbox") + ", local" * server.local


async def all_servers(client: Client, workspace_id: str) -> pb.McpServers:
    """A user and a workspace have too few for a second page."""
    return await client.call(pb.ListMcpServersRequest(workspace_id=workspace_id, limit=500), pb.McpServers)


async def show_all(workspace: str | None, as_json: bool) -> None:
    async with connect() as client:
        found = await all_servers(client, await place(client, workspace))
    rows = [
        [
            *(each.name, ".mcp.json" if each.from_workspace else "you", enum_name(pb.McpServerState, each.state)),
            *(str(each.tools or ""), where(each), shorten(each.target, 70)),
        ]
        for each in found.servers
    ]
    none = "There is no MCP server. Add one with `terret mcp add` or `terret mcp import`."
    print_list(found.servers, ["SERVER", "FROM", "STATE", "TOOLS", "WHERE", "TARGET"], rows, none, "", as_json)
    for server in found.servers:
        if server.problem:
            remark(f"{server.name}: {server.problem}")
    if found.list.problem or found.list.trust in (pb.MCP_TRUST_UNTRUSTED, pb.MCP_TRUST_CHANGED):
        remark(found.list.problem or "The servers in .mcp.json start only once you run `terret mcp trust`.")


async def remove(name: str) -> None:
    async with connect() as client:
        await client.call(pb.RemoveMcpServerRequest(name=name), pb.RemoveMcpServerResponse)
    print(one_line(f"Removed {name}."))


async def show_tools(name: str, workspace: str | None, as_json: bool) -> None:
    async with connect() as client:
        workspace_id = await place(client, workspace)
        server = await client.call(pb.ConnectMcpServerRequest(name=name, workspace_id=workspace_id), pb.McpServer)
        if server.problem:
            raise TerretError(Kind.CONFLICT, f"{name} is down. {server.problem}")
        listed = client.pages(pb.ListMcpToolsRequest(name=name, workspace_id=workspace_id))
        tools = [tool async for page in listed for tool in page.tools]
    rows = [[tool.name, "reads" * tool.read_only, shorten(one_line(tool.description), 90)] for tool in tools]
    print_list(tools, ["TOOL", "CLAIMS", "DESCRIPTION"], rows, f"{name} has no tools.", "", as_json)


async def call(name: str, tool: str, arguments: str, workspace: str | None, as_json: bool) -> int:
    async with connect() as client:
        request = pb.CallMcpToolRequest(name=name, tool=tool, arguments=arguments)
        request.workspace_id = await place(client, workspace)
        result = await client.call(request, pb.McpToolResult)
    print_json(result) if as_json else print(plain(result.text))
    if result.images and not as_json:
        remark(f"With --json, the answer has {count(len(result.images), 'image')} too.")
    return 1 if result.failed else 0
