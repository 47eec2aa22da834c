"""The commands that probe a model."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, execute

app = typer.Typer()
private = typer.Typer(no_args_is_help=True, help="Keep a set of tasks of your own, which is never published.")
app.add_typer(private, name="private")
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


@app.command()
def probe(
    model: Annotated[str, typer.Option("--model", "-m", metavar="NAME", help="The model to measure.")],
    probes: Annotated[
        list[str] | None,
        typer.Option("--probe", "-p", metavar="NAME", help="Run only these. `terret atlas suite` lists them."),
    ] = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1000, help="Of each rate. Default: each probe's own.")
    ] = None,
    seed: Annotated[str, typer.Option(metavar="TEXT", help="The same seed gives the same tasks.")] = "",
    max_context: Annotated[
        int | None, typer.Option(metavar="TOKENS", min=256, max=2_000_000, help="The longest prompt to try.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="USD", min=0, help="The most to spend. Default: as the estimate says.")
    ] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Show the cost, and call no model.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Measure a model's traits, and give them to the router. Ctrl-C stops it."""
    from terret.cli import probes as work
    from terret.v1.probes_pb2 import ProbeOptions

    names = [name for given in probes or () for name in given.split(",")]
    options = ProbeOptions(
        model=model, probes=names, samples=samples, seed=seed, max_context=max_context, budget_usd=budget
    )
    execute(work.probe(options, estimate, yes, as_json))


@app.command("probes")
def list_probes(
    probe_id: Annotated[str, typer.Argument(metavar="[PROBE]", help="Show this one.")] = "",
    tasks: Annotated[bool, typer.Option("--tasks", help="List its tasks' results.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop it.")] = False,
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List probes, newest first, or show one."""
    from terret.cli import probes

    if (tasks or cancel) and not probe_id:
        raise typer.BadParameter("--tasks and --cancel need a probe's id.")
    if tasks and not cancel:
        execute(probes.list_tasks(probe_id, limit, cursor, as_json))
    elif probe_id:
        execute(probes.show_probe(probe_id, cancel, as_json))
    else:
        execute(probes.list_probes(limit, cursor, as_json))


@app.command()
def suite(as_json: Json = False) -> None:
    """List the suite's probes, with its digest."""
    from terret.cli import probes

    execute(probes.show_suite(as_json))


@private.command("add")
def add_set(
    path: Annotated[str, typer.Argument(metavar="FILE", help="JSON Lines, one task a line.")], as_json: Json = False
) -> None:
    """Make a file the private set, in place of the last one."""
    from terret.cli import probes

    execute(probes.add_set(path, as_json))


@private.command("list")
def list_sets(limit: Limit = 50, cursor: Cursor = "", as_json: Json = False) -> None:
    """List private sets, newest first."""
    from terret.cli import probes

    execute(probes.list_sets(limit, cursor, as_json))


@private.command("retire")
def retire_set(yes: Yes = False) -> None:
    """Delete the private set's tasks. What they measured stays."""
    from terret.cli import probes

    execute(probes.retire_set(yes))
