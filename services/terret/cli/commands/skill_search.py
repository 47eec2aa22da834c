"""The commands that search skills, and teach the search."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, Limit, Workspace, execute

app = typer.Typer()


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="QUERY...", help="A few words, or a whole task.")],
    limit: Limit = 10,
    local_only: Annotated[bool, typer.Option("--local-only", help="As a local-only session would.")] = False,
    model: Annotated[str, typer.Option(metavar="NAME", help="Go by the skills' record with this model.")] = "",
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Find the skills that suit a request, best first."""
    from terret.cli import skill_search

    execute(skill_search.search(" ".join(words), limit, local_only, model, workspace, as_json))


@app.command()
def import_uses(
    file: Annotated[str, typer.Argument(metavar="FILE", help='JSON Lines of {"request", "skill"}. - is stdin.')],
    local_only: Annotated[bool, typer.Option("--local-only", help="Use them only in local-only sessions.")] = False,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Teach the search from requests that skills have served."""
    from terret.cli import skill_search

    execute(skill_search.import_uses(file, local_only, workspace, as_json))


@app.command()
def forget_uses(
    name: Annotated[str, typer.Argument(metavar="[SKILL]", show_default=False)] = "",
    everything: Annotated[bool, typer.Option("--all", help="Of every skill, in place of SKILL.")] = False,
    workspace: Workspace = None,
) -> None:
    """Forget the uses that you imported."""
    if bool(name) == everything:
        raise typer.BadParameter("Give either a skill, or --all.")
    from terret.cli import skill_search

    execute(skill_search.forget_uses(name, workspace))
