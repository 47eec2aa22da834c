"""What the router needs from a wire format."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import orjson

from terret.router.draft import Draft
from terret.router.endpoint import Endpoint
from terret.router.history import Turn
from terret.router.profiles import SAMPLING, Profile
from terret.v1.common_pb2 import ToolSpec
from terret.v1.models_pb2 import ReplyOptions

# What reading a provider's JSON raises when it has another shape than its format promises.
MISSHAPEN = (ValueError, TypeError, AttributeError, LookupError, RecursionError, OverflowError)
MAX_PAGES = 20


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
    """A request as one model can take it. What its profile rejects has been left out of `options`."""

    model_id: str
    context: int
    profile: Profile
    system: str
    turns: Sequence[Turn]
    tools: Sequence[ToolSpec]
    options: ReplyOptions
    # Never avoid a token because it repeats the prompt.
    verbatim: bool
    # Names the session without giving its id away. Empty for a call outside one.
    session: str


class Reader(Protocol):
    def read(self, name: bytes, data: bytes) -> None:
        """Adds one event of the response to the draft, or raises the Failure that it reports."""


class Dialect(Protocol):
    # Only the server knows a model's window, its abilities and where it runs, so even a configured one is looked up.
    describes_models: bool
    # The options that it has no field for.
    lacks: frozenset[str]
    # The output limit to give where there is none, for a format that needs one.
    default_cap: int

    def path(self, model_id: str) -> str:
        """Where a reply is asked for, under the API's root. It is URL-encoded, and may have a query."""

    def controls(self, prompt: Prompt, cap: int) -> dict[str, Any]:
        """The body's small fields. `cap` is the output limit, and 0 is none."""

    def conversation(self, prompt: Prompt) -> dict[str, Any]:
        """The body's other fields: the tools, the system prompt and, last, the messages."""

    def reader(self, draft: Draft) -> Reader: ...

    async def list_models(self, endpoint: Endpoint, only: Sequence[str] = ()) -> list[Listed]:
        """All of the provider's models, or at least those in `only` that it has."""


def written(turns: Sequence[Turn], write: Callable[[Turn], Iterable[dict[str, Any]]]) -> list[Any]:
    """The turns as the items of one list. Those that the session has sent before are not written again."""
    items: list[orjson.Fragment] = []
    for turn in turns:
        if turn.written is None:
            # Copied, since orjson's own bytes have room for several times their length.
            turn.written = [orjson.Fragment(bytes(memoryview(orjson.dumps(item)))) for item in write(turn)]
        items += turn.written
    return items


def function_tools(tools: Sequence[ToolSpec]) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description,
                "parameters": orjson.Fragment(tool.parameters),
            },
        }
        for tool in tools
    ]


def sampling(options: ReplyOptions) -> dict[str, Any]:
    return {
        field.name: value for field, value in options.ListFields() if field.name in SAMPLING or field.name == "seed"
    }


def read_openai_usage(draft: Draft, usage: dict[str, Any], read: str, written: str) -> None:
    """OpenAI's two formats differ only in their words for the tokens that are read and written."""
    used, details = draft.usage, usage.get(f"{read}_tokens_details") or {}
    used.input_tokens = count(usage.get(f"{read}_tokens")) or used.input_tokens
    # xAI and Gemini count reasoning in the total alone.
    beyond_input = count(usage.get("total_tokens")) - used.input_tokens if used.input_tokens else 0
    used.output_tokens = max(count(usage.get(f"{written}_tokens")), beyond_input) or used.output_tokens
    cached = count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"))
    used.cached_tokens = min(cached or used.cached_tokens, used.input_tokens)
    stored = count(details.get("cache_write_tokens")) or used.cache_write_tokens
    used.cache_write_tokens = min(stored, used.input_tokens - used.cached_tokens)
    if isinstance(cost := usage.get("cost"), int | float) and 0 < cost < 1e6 and not usage.get("is_byok"):
        draft.reported_cost = cost


def count(value: object) -> int:
    """A count from a provider, or 0 where it gave none that makes sense."""
    return int(value) if isinstance(value, int | float) and 0 < value < 2**40 else 0


def names_cloud_model(model_id: str) -> bool:
    """Ollama sends such a model's prompts to its cloud, in whichever dialect they come."""
    _, colon, tag = model_id.strip().lower().rpartition(":")
    return bool(colon) and (tag == "cloud" or tag.endswith("-cloud"))
