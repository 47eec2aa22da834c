"""What the router needs from a wire format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import orjson

from terret.router.draft import Draft
from terret.router.endpoint import Endpoint
from terret.router.profiles import Profile
from terret.v1.common_pb2 import ToolSpec
from terret.v1.models_pb2 import ChatMessage

# What reading a provider's JSON raises when it has another shape than its format promises.
MISSHAPEN = (ValueError, TypeError, AttributeError, LookupError, RecursionError, OverflowError)


@dataclass(frozen=True)
class Listed:
    """What a provider says about one of its models. None is "not said"."""

    id: str
    # The window to use, and the largest that the model can have.
    context: int | None = None
    max_context: int | None = None
    tools: bool | None = None
    # False for embedding, speech and image models.
    chat: bool = True
    # The provider passes its prompts on to another host.
    remote: bool = False
    parameters: int | None = None
    # USD per million tokens.
    input_price: float | None = None
    output_price: float | None = None
    cached_price: float | None = None
    cache_write_price: float | None = None
    images: bool | None = None
    # It can be held to a JSON Schema.
    schemas: bool | None = None
    reasons: bool | None = None
    max_output: int | None = None
    # The provider's own words about it, and when it came out, in seconds since 1970.
    description: str = ""
    created: int | None = None
    # The request fields that it takes, where the provider names them.
    accepts: Sequence[str] = ()
    # When the provider withdraws it, in seconds since 1970.
    expires: int | None = None
    # Prices for longer prompts: (least prompt tokens, input, output, cached, cache write).
    price_tiers: tuple[tuple[int, float, float, float | None, float | None], ...] = ()


@dataclass(frozen=True)
class Prompt:
    system: str
    messages: Sequence[ChatMessage]
    tools: Sequence[ToolSpec] = ()
    # A JSON Schema that the reply's text must follow.
    schema: dict[str, Any] | None = None
    # Always take the likeliest token, even one that repeats the prompt.
    verbatim: bool = False
    max_output: int | None = None


class Reader(Protocol):
    def read(self, name: bytes, data: bytes) -> None:
        """Adds one event of the response to the draft, or raises the Failure that it reports."""


class Dialect(Protocol):
    chat_path: str
    # Only the server knows a model's window, its abilities and where it runs, so even a configured one is looked up.
    describes_models: bool

    def body(self, prompt: Prompt, model_id: str, context: int, profile: Profile) -> dict[str, Any]: ...

    def reader(self, draft: Draft) -> Reader: ...

    async def list_models(self, endpoint: Endpoint, only: Sequence[str] = ()) -> list[Listed]:
        """All of the provider's models, or at least those in `only` that it has."""


def function_tools(tools: Sequence[ToolSpec]) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description,
                "parameters": orjson.Fragment(tool.parameters or '{"type":"object","properties":{}}'),
            },
        }
        for tool in tools
    ]


def count(value: object) -> int:
    """A count from a provider, or 0 where it gave none that makes sense."""
    return int(value) if isinstance(value, int | float) and 0 < value < 2**40 else 0


def names_cloud_model(model_id: str) -> bool:
    """Ollama sends such a model's prompts to its cloud, in whichever dialect they come."""
    _, colon, tag = model_id.strip().lower().rpartition(":")
    return bool(colon) and (tag == "cloud" or tag.endswith("-cloud"))
