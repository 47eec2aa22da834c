"""`terret skills`."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands import candidates, promotion, sharing, skill_search, skill_uses, trials
from terret.cli.commands.common import Json, Workspace, execute

app = typer.Typer(name="skills", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="SKILL", help="Its name, or its id.")]
Version = Annotated[str, typer.Option("--version", metavar="DIGEST", help="Default: the one in use.")]
Team = Annotated[bool, typer.Option("--team", help="The team's skill. For admins.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


class Scope(StrEnum):
    WORKSPACE = "workspace"
    USER = "user"
    TEAM = "team"


class Status(StrEnum):
    ACTIVE = "active"
    DISABLED = "disabled"
    SHADOWED = "shadowed"
    SKIPPED = "skipped"
    UNTRUSTED = "untrusted"
    REFUSED = "refused"


@app.command()
def add(
    place: Annotated[str, typer.Argument(metavar="PATH|GIT_URL", help="A skill's folder, its SKILL.md, or a tree.")],
    ref: Annotated[str, typer.Option("--ref", metavar="NAME", help="A branch or tag of the repository.")] = "",
    team: Annotated[bool, typer.Option("--team", help="For everyone. For admins.")] = False,
    local_only: Annotated[bool, typer.Option("--local-only", help="Offer them only in local-only sessions.")] = False,
    as_json: Json = False,
) -> None:
    """Add skills, or new versions of them."""
    from terret.cli import skill_adding

    execute(skill_adding.add(place, ref, team, local_only, as_json))


@app.command("list")
def list_skills(
    scope: Annotated[Scope | None, typer.Option(case_sensitive=False, help="Only these.")] = None,
    status: Annotated[Status | None, typer.Option(case_sensitive=False, help="Only these.")] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """List skills, and say why any is not offered."""
    from terret.cli import skills

    execute(skills.list_skills(scope or "", status or "", workspace, as_json))


@app.command()
def show(name: Name, version: Version = "", workspace: Workspace = None, as_json: Json = False) -> None:
    """Show a skill's instructions, files, versions and reliability."""
    from terret.cli import skills

    execute(skills.show(name, version, workspace, as_json))


@app.command()
def pin(name: Name, workspace: Workspace = None, as_json: Json = False) -> None:
    """Give the model a skill's instructions from the start of every session."""
    from terret.cli import skills

    execute(skills.update(name, workspace, as_json, "Pinned", pinned=True))


@app.command()
def unpin(name: Name, workspace: Workspace = None, as_json: Json = False) -> None:
    """Let the model load a pinned skill only when it needs it."""
    from terret.cli import skills

    execute(skills.update(name, workspace, as_json, "Unpinned", pinned=False))


@app.command()
def disable(name: Name, workspace: Workspace = None, as_json: Json = False) -> None:
    """Keep a skill from your sessions."""
    from terret.cli import skills

    execute(skills.update(name, workspace, as_json, "Disabled", disabled=True))


@app.command()
def enable(name: Name, workspace: Workspace = None, as_json: Json = False) -> None:
    """Offer a disabled skill again."""
    from terret.cli import skills

    execute(skills.update(name, workspace, as_json, "Enabled", disabled=False))


@app.command()
def revert(
    name: Name,
    version: Annotated[str, typer.Argument(metavar="DIGEST", help="From `terret skills show`. Its start is enough.")],
    team: Team = False,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Use another version of a skill."""
    from terret.cli import skills

    execute(skills.use_version(name, version, team, workspace, as_json))


@app.command()
def remove(
    name: Name, team: Team = False, yes: Yes = False, workspace: Workspace = None, as_json: Json = False
) -> None:
    """Remove a skill and its versions. Its folder stays."""
    from terret.cli import skills

    execute(skills.remove(name, team, yes, workspace, as_json))


@app.command()
def export(
    name: Annotated[str, typer.Argument(metavar="SKILL", help="Its name, or its id.", show_default=False)] = "",
    parent: Annotated[str, typer.Argument(metavar="[DIR]", help="Where its folder goes. Default: here.")] = "",
    everything: Annotated[bool, typer.Option("--all", help="Every active skill, in place of SKILL.")] = False,
    version: Version = "",
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Write a skill as a valid Agent Skills folder."""
    if (parent or version) if everything else not name:
        raise typer.BadParameter("Give either SKILL [DIR], or --all [DIR].")
    from terret.cli import skill_adding

    name, parent = ("", name) if everything else (name, parent)
    execute(skill_adding.export(name, parent or ".", version, workspace, as_json))


@app.command()
def trust(
    names: Annotated[list[str] | None, typer.Argument(metavar="[SKILL]...", help="Default: all that wait.")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take trust back.")] = False,
    yes: Yes = False,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Review a workspace's skills, and let them be offered as they are now."""
    from terret.cli import skill_trust

    execute(skill_trust.trust(names or [], revoke, yes, workspace, as_json))


for part in skill_search, skill_uses, candidates, trials, promotion:
    app.add_typer(part.app)
app.add_typer(sharing.skills_app)
sharing.add_commands(app, "skill")
