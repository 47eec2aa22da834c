"""Shows a workspace's list of MCP servers, and asks whether to trust it."""

from terret.cli.confirming import confirmed
from terret.cli.connection import connect, start_and_connect
from terret.cli.conversation import find_workspace
from terret.cli.mcp import all_servers, variables_given
from terret.cli.text import visible
from terret.foundation.errors import Kind, TerretError
from terret.v1 import mcp_client_pb2 as pb


async def trust(network: list[str], env: list[str], annotations: list[str], yes: bool, workspace: str | None) -> int:
    request = pb.TrustMcpListRequest(network=network, trust_annotations=annotations, variables=variables_given(env))
    async with await start_and_connect() as client:
        request.workspace_id = (await find_workspace(client, workspace, lend_shell=True)).workspace_id
        found = await all_servers(client, request.workspace_id)
        if not (digest := found.list.digest):
            raise TerretError(Kind.NOT_FOUND, found.list.problem or "This workspace has no .mcp.json.")
        print(visible("\n".join([found.list.text.replace("\r\n", "\n").strip(), "", *_terms(found, request)])))
        if not (yes or await confirmed("Trust this list?", "What its servers do")):
            return 1
        request.digest = digest
        await client.call(request, pb.McpList)
    print("Trusted. You will be asked again after a change.")
    return 0


def _terms(found: pb.McpServers, request: pb.TrustMcpListRequest) -> list[str]:
    lines = []
    for server in (each for each in found.servers if each.from_workspace):
        reach = "with the network" if server.name in request.network else "with no network (--network gives it)"
        what = f"is reached at {server.target}" if server.http else f"runs in the sandbox, {reach}"
        lines.append(f"{server.name} {what}.{' Its reads run unasked.' * (server.name in request.trust_annotations)}")
    if found.list.programs:
        lines.append(f"The trust also covers these files as they are now: {', '.join(found.list.programs)}.")
    if request.network or request.variables:
        lines.append("With the network or a variable, it also covers the workspace's installed packages.")
    for name in found.list.variables:
        lines.append(
            f"It gets {name}." if name in request.variables else f"It names {name}, which only --env gives it."
        )
    return lines


async def revoke(workspace: str | None) -> int:
    async with connect() as client:
        workspace_id = (await find_workspace(client, workspace)).workspace_id
        await client.call(pb.DistrustMcpListRequest(workspace_id=workspace_id), pb.McpList)
    print("The servers in .mcp.json are no longer trusted.")
    return 0
