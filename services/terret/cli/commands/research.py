"""`terret research`. Each part's commands are in a file of their own."""

import typer

from terret.cli.commands import feeds, grounding, intake, library, reports, research_sources

app = typer.Typer(name="research", no_args_is_help=True)
app.add_typer(intake.app)
app.add_typer(library.app)
app.add_typer(feeds.feeds, name="feeds")
app.add_typer(feeds.topics, name="topics")
app.add_typer(reports.app)
app.add_typer(grounding.app)
app.add_typer(research_sources.app)
