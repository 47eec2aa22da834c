"""The commands that go through the gateway. Each imports its code when it runs, so that `--help` stays quick."""

from collections.abc import Coroutine
from typing import Annotated, Any

import typer

from terret.cli import stack
from terret.cli.options import ModeName, Options
from terret.foundation.errors import Kind, TerretError

app = typer.Typer()
runs = typer.Typer(no_args_is_help=True, help="List, show, follow and cancel runs.")
approvals = typer.Typer(no_args_is_help=True, help="List and decide requests for approval.")
models = typer.Typer(no_args_is_help=True, help="List models, or get one to run on this machine.")

Prompt = Annotated[list[str] | None, typer.Argument(metavar="PROMPT", help="The task. @path attaches a file.")]
Workspace = Annotated[
    str | None,
    typer.Option("--workspace", "-w", metavar="DIR", help="The folder to work in. Default: the current one."),
]
Mode = Annotated[
    ModeName,
    typer.Option(
        "--mode", metavar="MODE", case_sensitive=False, help="ask, accept-edits, accept-all or plan: what needs a yes."
    ),
]
ModelName = Annotated[str, typer.Option("--model", "-m", metavar="NAME", help="One from `terret models list`.")]
LocalOnly = Annotated[bool, typer.Option("--local-only", help="Only local models and no network, for the session.")]
Session = Annotated[str, typer.Option("--session", metavar="ID", help="Go on with this session.")]
Resume = Annotated[bool, typer.Option("--continue", "-c", help="Go on with the workspace's latest session.")]
Stdin = Annotated[bool, typer.Option("--stdin", help="Wait for piped input, however long it takes to begin.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JsonLines = Annotated[bool, typer.Option("--json", help="Print one event a line, and never prompt.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, max=500, help="How many to list.")]
Cursor = Annotated[str, typer.Option("--cursor", metavar="CURSOR", help="Go on from an earlier list.")]
RunId = Annotated[str, typer.Argument(metavar="RUN")]
ApprovalId = Annotated[str, typer.Argument(metavar="APPROVAL")]


def _execute(work: Coroutine[Any, Any, int | None]) -> None:
    import asyncio

    if status := asyncio.run(work):
        raise typer.Exit(status)


def _converse(words: list[str] | None, options: Options, wait: bool, *, interactive: bool, as_json: bool) -> None:
    from terret.cli.piped import read_piped, refuse_late_input

    if options.resume and options.session_id:
        raise TerretError(Kind.INVALID, "Give --continue or --session, not both.")
    prompt = " ".join(words or []).strip()
    attaching = options.resume or bool(options.session_id)
    read = read_piped(wait=wait or not (prompt or interactive or attaching))
    prompt, piped = (prompt, read or "") if prompt else ((read or "").strip(), "")
    if interactive:
        from terret.cli.chat import chat

        _execute(chat(options, prompt, piped))
    elif prompt or attaching:
        from terret.cli import one_turn

        _execute(one_turn.run(options, prompt, piped, as_json))
    else:
        raise TerretError(Kind.INVALID, 'Give a prompt, as in `terret run "Explain this project"`, or pipe one in.')
    if read is None:
        refuse_late_input()


@app.command()
def chat(
    prompt: Prompt = None,
    workspace: Workspace = None,
    mode: Mode = ModeName.ASK,
    model: ModelName = "",
    local_only: LocalOnly = False,
    session: Session = "",
    resume: Resume = False,
    stdin: Stdin = False,
) -> None:
    """Work with the agent in the terminal."""
    options = Options(workspace, mode, model, local_only, session, resume)
    _converse(prompt, options, stdin, interactive=True, as_json=False)


@app.command()
def run(
    prompt: Prompt = None,
    workspace: Workspace = None,
    mode: Mode = ModeName.ASK,
    model: ModelName = "",
    local_only: LocalOnly = False,
    session: Session = "",
    resume: Resume = False,
    stdin: Stdin = False,
    as_json: JsonLines = False,
) -> None:
    """Do one task. Piped input goes with the prompt."""
    options = Options(workspace, mode, model, local_only, session, resume)
    _converse(prompt, options, stdin, interactive=False, as_json=as_json)


@runs.command("list")
def list_runs(
    workspace: Annotated[str | None, typer.Option("--workspace", "-w", metavar="DIR", help="Only its runs.")] = None,
    session: Annotated[str, typer.Option(metavar="ID", help="Only its runs.")] = "",
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    from terret.cli import records

    _execute(records.list_runs(workspace, session, limit, cursor, as_json))


@runs.command("show")
def show_run(
    run_id: RunId,
    full: Annotated[bool, typer.Option("--full", help="Fold nothing, and show each tool's output.")] = False,
    as_json: Json = False,
) -> None:
    """Show a run's figures, approvals and transcript."""
    from terret.cli import records

    _execute(records.show_run(run_id, full, as_json))


@runs.command()
def follow(run_id: RunId, as_json: JsonLines = False) -> None:
    """Watch a run to its end. Ctrl-C leaves it running."""
    from terret.cli import one_turn

    _execute(one_turn.follow(run_id, as_json))


@runs.command()
def cancel(run_id: RunId) -> None:
    """Stop a run and its commands."""
    from terret.cli import records

    _execute(records.cancel_run(run_id))


@runs.command()
def answer(run_id: RunId, text: Annotated[str, typer.Argument(metavar="TEXT", show_default=False)] = "") -> None:
    """Answer a run's question, or let a paused run go on."""
    from terret.cli import records

    _execute(records.answer_run(run_id, text))


@runs.command()
def output(run_id: RunId, call_id: Annotated[str, typer.Argument(metavar="CALL")]) -> None:
    """Print all of a tool result that was shortened."""
    from terret.cli import records

    _execute(records.print_output(run_id, call_id))


@approvals.command("list")
def list_approvals(
    everything: Annotated[bool, typer.Option("--all", help="Include those that are decided.")] = False,
    run_id: Annotated[str, typer.Option("--run", metavar="RUN", help="Only this run's.")] = "",
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List the requests that wait, newest first."""
    from terret.cli import records

    _execute(records.list_approvals(everything, run_id, limit, cursor, as_json))


@approvals.command("show")
def show_approval(approval_id: ApprovalId, as_json: Json = False) -> None:
    """Show a request's whole diff or command."""
    from terret.cli import records

    _execute(records.show_approval(approval_id, as_json))


@approvals.command()
def approve(approval_id: ApprovalId) -> None:
    """Let the call run."""
    from terret.cli import records

    _execute(records.decide(approval_id, approve=True))


@approvals.command()
def deny(
    approval_id: ApprovalId, reason: Annotated[str, typer.Option(metavar="TEXT", help="The model reads it.")] = ""
) -> None:
    """Refuse the call."""
    from terret.cli import records

    _execute(records.decide(approval_id, approve=False, reason=reason))


@models.command("list")
def list_models(
    local_only: Annotated[bool, typer.Option("--local-only", help="Ask no cloud provider.")] = False,
    as_json: Json = False,
) -> None:
    """List the models that runs can use."""
    from terret.cli import records

    _execute(records.list_models(local_only, as_json))


models.command()(stack.pull)
