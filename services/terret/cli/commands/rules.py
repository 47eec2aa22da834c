"""`terret rules`."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, Workspace, execute, not_empty
from terret.cli.options import ModeName

app = typer.Typer(name="rules", no_args_is_help=True)


class VerdictName(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


Session = Annotated[str, typer.Option("--session", metavar="ID", callback=not_empty, help="For this session.")]
Tool = Annotated[str, typer.Option("--tool", metavar="NAME", help="read, edit, shell, outside, or one tool's name.")]
Network = Annotated[bool, typer.Option("--network", help="With the network.")]
Team = Annotated[bool, typer.Option("--team", help="A team rule, which holds for everyone. Admins set them.")]
Git = Annotated[bool, typer.Option("--git", help="With leave to change .git.")]


@app.command("list")
def list_rules(
    workspace: Workspace = None,
    session: Session = "",
    team: Annotated[bool, typer.Option("--team", help="Only the team's.")] = False,
    limit: Limit = 500,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List your rules and the team's: all of them, or those that hold in a workspace or session."""
    from terret.cli import rule_reports

    execute(rule_reports.list_rules(workspace, session, team, limit, cursor, as_json))


@app.command()
def add(
    verdict: Annotated[VerdictName, typer.Argument(metavar="allow|ask|deny", case_sensitive=False)],
    command: Annotated[str, typer.Argument(metavar="COMMAND", help="In quotes, such as 'npm test *'.")] = "",
    tool: Tool = "",
    path: Annotated[str, typer.Option("--path", metavar="PATTERN", help="As in .gitignore.")] = "",
    host: Annotated[str, typer.Option("--host", metavar="HOST", help="Pages from it. *.example.org works too.")] = "",
    server: Annotated[
        str, typer.Option("--server", metavar="NAME", help="An MCP server's tools, or with --tool some. * works.")
    ] = "",
    network: Network = False,
    git: Git = False,
    workspace: Workspace = None,
    session: Session = "",
    everywhere: Annotated[bool, typer.Option("--everywhere", help="For all your work.")] = False,
    team: Team = False,
    approvers: Annotated[
        int, typer.Option(metavar="1|2", help="With --team and ask: how many approvers other than the requester.")
    ] = 0,
) -> None:
    """Add a rule, by default for the current workspace."""
    from terret.cli import rule_reports
    from terret.foundation.codec import enum_number
    from terret.v1.approvals_pb2 import Verdict
    from terret.v1.rules_pb2 import AddRuleRequest

    request = AddRuleRequest(command=command, tool=tool, path=path, network=network, git_write=git, session_id=session)
    request.host, request.server = host, server
    request.verdict = enum_number(Verdict, verdict.value)
    execute(rule_reports.add_rule(request, workspace, everywhere, team, approvers))


@app.command()
def remove(rule_id: Annotated[str, typer.Argument(metavar="RULE")], team: Team = False) -> None:
    """Remove a rule."""
    from terret.cli import rule_reports

    execute(rule_reports.remove_rule(rule_id, team))


@app.command()
def explain(
    command: Annotated[str, typer.Argument(metavar="COMMAND", help="In quotes. Or give --tool and --path.")] = "",
    tool: Tool = "",
    path: Annotated[str, typer.Option("--path", metavar="PATH", help="Relative to the workspace.")] = "",
    url: Annotated[str, typer.Option("--url", metavar="URL", help="A page that would be fetched.")] = "",
    server: Annotated[str, typer.Option("--server", metavar="NAME", help="The MCP server that has --tool.")] = "",
    mode: Annotated[
        ModeName, typer.Option("--mode", metavar="MODE", case_sensitive=False, help="The mode to judge it in.")
    ] = ModeName.ASK,
    network: Network = False,
    git: Git = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="With the workspace read-only.")] = False,
    workspace: Workspace = None,
    session: Session = "",
    as_json: Json = False,
) -> None:
    """Show whether a call would run, ask or be refused, and why. Nothing runs."""
    from terret.cli import rule_reports
    from terret.v1.rules_pb2 import ExplainCallRequest

    request = ExplainCallRequest(
        command=command, tool=tool, path=path, network=network, git_write=git, read_only=read_only, session_id=session
    )
    request.url, request.server = url, server
    execute(rule_reports.explain(request, mode, workspace, as_json))
