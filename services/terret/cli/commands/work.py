"""`chat`, `run` and `watch`."""

import math
from typing import Annotated

import typer

from terret.cli.commands.common import JsonLines, Workspace, execute
from terret.cli.options import ModeName, Options, PreferenceName
from terret.foundation.errors import Kind, TerretError

app = typer.Typer()

Prompt = Annotated[list[str] | None, typer.Argument(metavar="PROMPT", help="The task. @path attaches a file.")]
Mode = Annotated[
    ModeName | None,
    typer.Option(
        "--mode", metavar="MODE", case_sensitive=False, help="ask (the default), accept-edits, accept-all or plan."
    ),
]
ModelName = Annotated[str, typer.Option("--model", "-m", metavar="NAME", help="auto, or one of `terret models list`.")]
Prefer = Annotated[
    PreferenceName | None,
    typer.Option("--prefer", metavar="AIM", case_sensitive=False, help="cheapest, balanced or best, for the router."),
]
Budget = Annotated[float | None, typer.Option("--budget", metavar="USD", min=0, help="The most that a run may cost.")]
Images = Annotated[list[str] | None, typer.Option("--image", metavar="FILE", help="Send an image. May be repeated.")]
Skills = Annotated[list[str] | None, typer.Option("--skill", metavar="NAME", help="Use this skill. May be repeated.")]
LocalOnly = Annotated[bool, typer.Option("--local-only", help="Only local models and no network, for the session.")]
Factual = Annotated[bool, typer.Option("--factual", help="Check each answer against what the session has read.")]
Session = Annotated[str, typer.Option("--session", metavar="ID", help="Go on with this session, or steer its run.")]
Resume = Annotated[bool, typer.Option("--continue", "-c", help="Go on with the workspace's latest session.")]
Stdin = Annotated[bool, typer.Option("--stdin", help="Wait for piped input, however long it takes to begin.")]


def _converse(words: list[str] | None, options: Options, wait: bool, *, interactive: bool, as_json: bool) -> None:
    from terret.cli.piped import read_piped, refuse_late_input

    if options.resume and options.session_id:
        raise TerretError(Kind.INVALID, "Give --continue or --session, not both.")
    if not math.isfinite(options.budget_usd or 0):
        raise TerretError(Kind.INVALID, "--budget must be a number of dollars.")
    prompt = " ".join(words or []).strip()
    attaching = options.resume or bool(options.session_id)
    read = read_piped(wait=wait or not (prompt or interactive or attaching))
    prompt, piped = (prompt, read or "") if prompt else ((read or "").strip(), "")
    if interactive:
        from terret.cli.chat import chat

        execute(chat(options, prompt, piped))
    elif prompt or attaching:
        from terret.cli import one_turn

        execute(one_turn.run(options, prompt, piped, as_json))
    else:
        raise TerretError(Kind.INVALID, 'Give a prompt, as in `terret run "Explain this project"`, or pipe one in.')
    if read is None:
        refuse_late_input()


@app.command()
def chat(
    prompt: Prompt = None,
    workspace: Workspace = None,
    mode: Mode = None,
    model: ModelName = "",
    prefer: Prefer = None,
    budget: Budget = None,
    image: Images = None,
    skill: Skills = None,
    local_only: LocalOnly = False,
    factual: Factual = False,
    session: Session = "",
    resume: Resume = False,
    stdin: Stdin = False,
) -> None:
    """Work with the agent in the terminal."""
    images, skills = tuple(image or ()), tuple(skill or ())
    options = Options(workspace, mode, model, local_only, session, resume, prefer, budget, images, skills)
    _converse(prompt, options._replace(factual=factual), stdin, interactive=True, as_json=False)


@app.command()
def run(
    prompt: Prompt = None,
    workspace: Workspace = None,
    mode: Mode = None,
    model: ModelName = "",
    prefer: Prefer = None,
    budget: Budget = None,
    image: Images = None,
    skill: Skills = None,
    local_only: LocalOnly = False,
    factual: Factual = False,
    session: Session = "",
    resume: Resume = False,
    stdin: Stdin = False,
    key: Annotated[
        str, typer.Option("--idempotency-key", metavar="KEY", help="Repeating the command follows the same run.")
    ] = "",
    as_json: JsonLines = False,
) -> None:
    """Do one task. Piped input goes with the prompt."""
    if key and resume:
        raise TerretError(Kind.INVALID, "--continue may find another session next time. With a key, give --session.")
    images, skills = tuple(image or ()), tuple(skill or ())
    options = Options(workspace, mode, model, local_only, session, resume, prefer, budget, images, skills, key)
    _converse(prompt, options._replace(factual=factual), stdin, interactive=False, as_json=as_json)


@app.command()
def watch(as_json: Annotated[bool, typer.Option("--json", help="Print one update a line.")] = False) -> None:
    """Follow all runs, approvals and today's cost."""
    from terret.cli import watch

    execute(watch.watch(as_json))
