"""`terret mcp`."""

import sys
from typing import Annotated

import typer

from terret.cli.commands.common import Json, Workspace, execute

app = typer.Typer(
    name="mcp",
    help="Give runs the tools of MCP servers.\n\nStarted by another agent with no command, "
    "it is Terret's own MCP server, on stdio.",
)

Name = Annotated[str, typer.Argument(metavar="SERVER")]
Replace = Annotated[bool, typer.Option("--replace", help="In place of a server of the same name.")]


@app.callback(invoke_without_command=True)
def mcp(context: typer.Context) -> None:
    if context.invoked_subcommand:
        return
    if sys.stdin.isatty():
        print(context.get_help())
        return
    from terret.cli import mcp_server

    execute(mcp_server.serve())


@app.command()
def add(
    name: Name,
    target: Annotated[list[str], typer.Argument(metavar="URL | -- COMMAND...", help="Its address, or what starts it.")],
    env: Annotated[
        list[str] | None, typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="Without a value, this shell's.")
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="${NAME} is read from this shell."),
    ] = None,
    local: Annotated[bool, typer.Option("--local", help="It sends nothing out: local-only work may use it.")] = False,
    trust_annotations: Annotated[
        bool, typer.Option("--trust-annotations", help="Tools that it calls read-only run unasked.")
    ] = False,
    sandbox: Annotated[bool, typer.Option("--sandbox", help="Run it in the workspace's sandbox.")] = False,
    network: Annotated[bool, typer.Option("--network", help="Give that sandbox the network.")] = False,
    timeout: Annotated[int, typer.Option(metavar="SECONDS", min=0, max=86_400, help="For each call.")] = 0,
    replace: Replace = False,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Add a server for all your work, and try it."""
    from terret.cli import mcp

    switches = {"local": local, "trustAnnotations": trust_annotations, "sandbox": sandbox, "network": network}
    entry = (
        mcp.entry_of(target, env or [], header or [])
        | switches
        | {"timeout": timeout * 1000 if timeout > 3600 else timeout}
    )
    execute(mcp.add(name, entry, replace, workspace, as_json))


@app.command("import")
def import_servers(
    file: Annotated[str, typer.Argument(metavar="FILE", help="JSON with mcpServers, or - for standard input.")],
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """Add a file's servers as your own. Each ${NAME} in it is read from this shell."""
    from terret.cli import mcp

    execute(mcp.import_servers(mcp.read_file(file), replace, as_json))


@app.command("list")
def list_servers(workspace: Workspace = None, as_json: Json = False) -> None:
    """List your servers and the workspace's, with their state."""
    from terret.cli import mcp

    execute(mcp.show_all(workspace, as_json))


@app.command()
def remove(name: Name) -> None:
    """Delete one of your servers, with its secrets."""
    from terret.cli import mcp

    execute(mcp.remove(name))


@app.command()
def tools(name: Name, workspace: Workspace = None, as_json: Json = False) -> None:
    """Connect to a server, and list its tools."""
    from terret.cli import mcp

    execute(mcp.show_tools(name, workspace, as_json))


@app.command()
def call(
    name: Name,
    tool: Annotated[str, typer.Argument(metavar="TOOL")],
    arguments: Annotated[str, typer.Argument(metavar="[JSON]", help="Its arguments, as an object.")] = "{}",
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Call a tool yourself."""
    from terret.cli import mcp

    execute(mcp.call(name, tool, arguments, workspace, as_json))


@app.command()
def trust(
    network: Annotated[
        list[str] | None, typer.Option("--network", metavar="SERVER", help="Give its sandbox the network.")
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="Give the list a variable.")
    ] = None,
    annotations: Annotated[
        list[str] | None, typer.Option("--trust-annotations", metavar="SERVER", help="Its reads run unasked.")
    ] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    workspace: Workspace = None,
) -> None:
    """Read a workspace's .mcp.json, and let its servers start."""
    from terret.cli import mcp_trust

    work = (
        mcp_trust.revoke(workspace)
        if revoke
        else mcp_trust.trust(network or [], env or [], annotations or [], yes, workspace)
    )
    execute(work)
