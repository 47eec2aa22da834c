"""`terret tasks`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, Workspace, execute
from terret.cli.commands.work import Factual, Images, LocalOnly, Mode, ModelName, Prefer, Prompt, Skills, Stdin

app = typer.Typer(name="tasks", no_args_is_help=True)

TaskId = Annotated[str, typer.Argument(metavar="TASK")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow to the end. Exits with 1 unless all complete.")]


@app.command()
def submit(
    prompt: Prompt = None,
    file: Annotated[str, typer.Option("--file", "-f", metavar="FILE", help="Many tasks, in YAML or JSON.")] = "",
    workspace: Workspace = None,
    check: Annotated[str, typer.Option(metavar="COMMAND", help="It must pass before the work is merged.")] = "",
    check_seconds: Annotated[int, typer.Option(metavar="N", help="The check's time limit. Default: 600.")] = 0,
    priority: Annotated[str, typer.Option("--priority", metavar="LEVEL", help="low, normal, high or urgent.")] = "",
    after: Annotated[list[str] | None, typer.Option(metavar="TASK", help="Wait for it. May be repeated.")] = None,
    touches: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A file or folder that it will change. May be repeated.")
    ] = None,
    agent: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A named agent. Of several, the most reliable.")
    ] = None,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="A short label.")] = "",
    mode: Mode = None,
    model: ModelName = "",
    prefer: Prefer = None,
    budget: Annotated[float | None, typer.Option(metavar="USD", min=0, help="The most that a task may cost.")] = None,
    image: Images = None,
    skill: Skills = None,
    local_only: LocalOnly = False,
    factual: Factual = False,
    unattended: Annotated[bool, typer.Option("--unattended", help="Fail at a question or a limit, not wait.")] = False,
    wait_for_answers: Annotated[
        bool, typer.Option("--wait-for-answers", help="Never go on past a question that nobody answered.")
    ] = False,
    stdin: Stdin = False,
    key: Annotated[
        str, typer.Option("--idempotency-key", metavar="KEY", help="Repeating the command gives the same tasks.")
    ] = "",
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """Queue a task, or a file of them. With --file, the options hold for each task that does not set its own."""
    from terret.cli import task_submitting

    given = {
        "check": check,
        "check_seconds": check_seconds,
        "priority": priority.lower(),
        "after": after,
        "files": touches,
        "agents": agent,
        "name": name,
        "mode": mode,
        "model": model,
        "preference": prefer,
        "images": image,
        "skills": skill,
        "local_only": local_only,
        "factual": factual,
        "unattended": unattended,
        "wait_for_answers": wait_for_answers,
    }
    options: dict[str, object] = {field: value for field, value in given.items() if value}
    options |= {} if budget is None else {"budget_usd": budget}
    batch = task_submitting.batch_of(" ".join(prompt or []).strip(), file, options, stdin)
    batch.idempotency_key = key
    execute(task_submitting.submit(batch, workspace, single=not file, wait=wait, as_json=as_json))


@app.command("list")
def list_tasks(
    workspace: Annotated[str | None, typer.Option("--workspace", "-w", metavar="DIR", help="Only its tasks.")] = None,
    status: Annotated[
        str,
        typer.Option(
            "--status",
            metavar="STATUS",
            help="queued, blocked, running, checking, stuck, completed, failed, cancelled.",
        ),
    ] = "",
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Only those that have not ended.")] = False,
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List tasks, newest first."""
    from terret.cli import tasks

    filters = {"status": status.lower(), "unfinished": unfinished, "limit": limit, "cursor": cursor}
    execute(tasks.list_tasks(filters, workspace, as_json))


@app.command()
def show(task_id: TaskId, wait: Wait = False, as_json: Json = False) -> None:
    """Show a task, what has happened to it, and its result."""
    from terret.cli import tasks

    execute(tasks.show(task_id, wait, as_json))


@app.command()
def cancel(task_ids: Annotated[list[str], typer.Argument(metavar="TASK")], as_json: Json = False) -> None:
    """Stop tasks, and merge nothing of them."""
    from terret.cli import tasks

    execute(tasks.cancel(task_ids, as_json))


@app.command()
def retry(
    task_id: TaskId,
    note: Annotated[str, typer.Option(metavar="TEXT", help="For the agent that gets it.")] = "",
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """Queue a failed, cancelled or stuck task again, with its work so far."""
    from terret.cli import tasks

    execute(tasks.retry(task_id, note, wait, as_json))


@app.command()
def agents(as_json: Json = False) -> None:
    """List the queue's agents, with what each is doing and its record."""
    from terret.cli import tasks

    execute(tasks.list_agents(as_json))
