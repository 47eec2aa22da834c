"""`terret research check` and `terret research evaluate`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, execute

app = typer.Typer()

Judge = Annotated[str, typer.Option("--model", "-m", metavar="NAME", help="The judge. Default: grounding.judge.")]
LocalOnly = Annotated[bool, typer.Option("--local-only", help="Only a local model may judge.")]


@app.command()
def check(
    text: Annotated[str, typer.Argument(metavar="FILE", help='Markdown that cites as [1: "exact words"], or -.')],
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="SOURCE...", help="Text files, numbered from 1 in this order.")
    ] = None,
    model: Judge = "",
    local_only: LocalOnly = False,
    no_judge: Annotated[bool, typer.Option("--no-judge", help="Check only sources, quotes and figures.")] = False,
    as_json: Json = False,
) -> None:
    """Check a text's claims against its sources. Exits 0 only if it passes."""
    from terret.cli import grounding

    execute(grounding.check(text, sources or [], model, local_only, no_judge, as_json))


@app.command()
def evaluate(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Labelled claims, as JSON Lines or in SciFact's layout.")],
    model: Judge = "",
    corpus: Annotated[
        str, typer.Option("--corpus", metavar="FILE", help="SciFact's abstracts. Default: corpus.jsonl beside FILE.")
    ] = "",
    sample: Annotated[int | None, typer.Option("--sample", metavar="N", min=1, help="Only this many claims.")] = None,
    seed: Annotated[int, typer.Option("--seed", help="Fixes the sample and its order.")] = 0,
    batch: Annotated[int, typer.Option("--batch", metavar="N", min=1, max=16, help="Claims in one request.")] = 4,
    local_only: LocalOnly = False,
    as_json: Json = False,
) -> None:
    """Measure how well a model judges entailment."""
    from terret.cli import entailment
    from terret.cli.labelled_claims import read_claims
    from terret.cli.private_files import is_local_only

    claims = entailment.shuffled(read_claims(file, corpus), seed)[:sample]
    local_only |= is_local_only(file, corpus or file)
    execute(entailment.evaluate(claims, model, batch, local_only, as_json))
