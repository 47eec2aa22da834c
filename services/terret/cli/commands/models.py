"""`terret models`."""

from typing import Annotated

import typer

from terret.cli.commands import outcomes, routing, stack
from terret.cli.commands.common import Json, execute

app = typer.Typer(name="models", no_args_is_help=True)

LocalOnly = Annotated[bool, typer.Option("--local-only", help="Ask no cloud provider.")]


@app.command("list")
def list_models(
    search: Annotated[list[str] | None, typer.Argument(metavar="[WORD]...", help="Words in the model's name.")] = None,
    provider: Annotated[str, typer.Option("--provider", metavar="NAME", help="This provider's alone.")] = "",
    local_only: LocalOnly = False,
    as_json: Json = False,
) -> None:
    """List the models that runs can use."""
    from terret.cli import models

    execute(models.list_models(" ".join(search or ()), provider, local_only, as_json))


@app.command()
def show(
    name: Annotated[str, typer.Argument(help="provider/id, an id that only one provider has, or a provider.")],
    local_only: LocalOnly = False,
    as_json: Json = False,
) -> None:
    """Show a model's context, abilities, prices and health, and where each comes from."""
    from terret.cli import models

    execute(models.show(name, local_only, as_json))


@app.command()
def add(
    url: Annotated[str, typer.Argument(metavar="[URL]", help="Such as http://127.0.0.1:8000/v1.")] = "",
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Default: from the preset or the host.")] = "",
    preset: Annotated[
        str,
        typer.Option(
            "--preset",
            metavar="NAME",
            help="Who it is: openai, azure, anthropic, gemini, openrouter, deepseek, groq, mistral, xai, huggingface, "
            "ollama, llamacpp, lmstudio or vllm. Gives its URL, dialect, quirks and published prices.",
        ),
    ] = "",
    dialect: Annotated[
        str,
        typer.Option(
            "--dialect",
            metavar="NAME",
            help="openai-chat (the default), openai-responses, anthropic, gemini or ollama.",
        ),
    ] = "",
    local: Annotated[
        bool | None,
        typer.Option("--local/--cloud", help="Local is your own hardware: it is free, and serves local-only sessions."),
    ] = None,
    key_env: Annotated[
        str, typer.Option("--key-env", metavar="VARIABLE", help="Take the key from this variable of your shell.")
    ] = "",
    key_stdin: Annotated[
        bool, typer.Option("--key-stdin", help="Read the key from standard input. At a terminal it is hidden.")
    ] = False,
    headers: Annotated[
        list[str] | None, typer.Option("--header", metavar="'NAME: VALUE'", help="Send it with every request.")
    ] = None,
    header_variables: Annotated[
        list[str] | None,
        typer.Option("--header-env", metavar="NAME=VARIABLE", help="The same, for a secret in a variable."),
    ] = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="ID", help="Offer only these. Needed where it cannot list its models."),
    ] = None,
    context: Annotated[int | None, typer.Option(metavar="TOKENS", min=512, max=10**9, help="Of each --model.")] = None,
    input_price: Annotated[
        float | None, typer.Option(metavar="USD", min=0, help="Of each --model, per million tokens.")
    ] = None,
    output_price: Annotated[float | None, typer.Option(metavar="USD", min=0, help="The same, for output.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the added provider of this name.")] = False,
    as_json: Json = False,
) -> None:
    """Try a provider, and add its models. Its key is stored encrypted."""
    from terret.cli import providers
    from terret.v1.catalog_pb2 import AddProviderRequest

    request = AddProviderRequest(url=url, name=name, preset=preset, dialect=dialect, local=local, replace=replace)
    request.models.extend(providers.model_settings(ids or [], context, input_price, output_price))
    request.headers.update(providers.read_headers(headers or [], header_variables or []))
    request.api_key = providers.read_key(request, key_env, key_stdin)
    execute(providers.add(request, as_json))


@app.command()
def remove(name: Annotated[str, typer.Argument(metavar="PROVIDER")], as_json: Json = False) -> None:
    """Remove an added provider, with its key and its models."""
    from terret.cli import providers

    execute(providers.remove(name, as_json))


app.command()(stack.pull)


app.add_typer(routing.models_app)
app.add_typer(outcomes.models_app)
