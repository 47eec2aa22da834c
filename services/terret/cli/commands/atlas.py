"""`terret atlas`. Each part's commands are in a file of their own."""

import typer

from terret.cli.commands import editions, findings, overlay, probes, publishing, traits

app = typer.Typer(name="atlas", no_args_is_help=True)
app.add_typer(traits.app)
app.add_typer(probes.app)
app.add_typer(overlay.app)
app.add_typer(findings.app)
app.add_typer(editions.app)
app.add_typer(publishing.app)
