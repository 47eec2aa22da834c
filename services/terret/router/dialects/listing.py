"""The list of models at an OpenAI-style `/models`, with what each server adds to it."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from terret.router.dialects.base import Listed, count
from terret.router.endpoint import Endpoint

# Most lists give nothing but ids.
NOT_CHAT = re.compile(
    r"embed|rerank|whisper|transcribe|moderation|dall-e|minilm|\b(tts|bge|e5|gpt-image|sora|lyria|realtime)\b", re.I
)
_CONTEXT_KEYS = ("context_length", "context_window", "max_context_length", "max_model_len", "max_input_tokens")
_MAX_DESCRIPTION = 2000


async def openai_models(endpoint: Endpoint) -> list[Listed]:
    listing = await endpoint.fetch("/models")
    items = listing if isinstance(listing, list) else listing["data"] or ()
    return [openai_model(item, endpoint.profile.listed_prefix) for item in items]


def openai_model(item: dict[str, Any], prefix: str = "") -> Listed:
    model_id = item["id"].removeprefix(prefix)
    tables = {key: value for key, value in item.items() if isinstance(value, dict)}
    pricing, abilities, shape, meta = (
        tables.get(key, {}) for key in ("pricing", "capabilities", "architecture", "meta")
    )
    accepts = tuple(name for name in item.get("supported_parameters") or () if isinstance(name, str))
    inputs, outputs = shape.get("input_modalities"), shape.get("output_modalities") or ["text"]
    top = tables.get("top_provider", {})
    windows = [count(item.get(key)) for key in _CONTEXT_KEYS] + [count(meta.get("n_ctx"))]
    listed: dict[str, Any] = {
        "context": next(filter(None, windows), None),
        "tools": "tools" in accepts if accepts else flag(abilities.get("function_calling")),
        "schemas": "structured_outputs" in accepts if accepts else None,
        "input_price": _price(pricing.get("prompt")),
        "output_price": _price(pricing.get("completion")),
    }
    return Listed(
        model_id,
        chat="text" in outputs and bool(abilities.get("completion_chat", not NOT_CHAT.search(model_id))),
        parameters=count(meta.get("n_params")) or None,
        cached_price=_price(pricing.get("input_cache_read")),
        cache_write_price=_price(pricing.get("input_cache_write")),
        images="image" in inputs if inputs else flag(abilities.get("vision")),
        reasons="reasoning" in accepts if accepts else flag(abilities.get("reasoning")),
        max_output=count(top.get("max_completion_tokens") or item.get("max_completion_tokens")) or None,
        description=description(item.get("description")),
        created=count(item.get("created")) or None,
        accepts=accepts,
        expires=moment(item.get("expiration_date")),
        price_tiers=tuple(_tiers(pricing)),
        **listed | _hosts(item.get("providers")),
    )


def flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def description(text: object) -> str:
    if not isinstance(text, str):
        return ""
    text = "".join(filter(str.isprintable, " ".join(text.split()))) if not text.isprintable() else text
    return text if len(text) <= _MAX_DESCRIPTION else f"{text[:_MAX_DESCRIPTION]}…"


def _hosts(hosts: object) -> dict[str, Any]:
    """Hugging Face passes a call to any of a model's hosts, so the worst of each figure is the one to count on."""
    if not isinstance(hosts, list):
        return {}
    live = [host for host in hosts if isinstance(host, dict) and host.get("status", "live") == "live"]
    said: dict[str, Any] = {"context": min(filter(None, (count(h.get("context_length")) for h in live)), default=None)}
    for ours, theirs in ("tools", "supports_tools"), ("schemas", "supports_structured_output"):
        said[ours] = max((host[theirs] for host in live if isinstance(host.get(theirs), bool)), default=None)
    for side in "input", "output":
        prices = ((host.get("pricing") or {}).get(side) for host in live)
        said[f"{side}_price"] = max((p for p in prices if isinstance(p, int | float) and 0 <= p < 1e6), default=None)
    return {key: value for key, value in said.items() if value is not None}


def moment(text: object) -> int | None:
    """An ISO date or time, in seconds since 1970."""
    try:
        when = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    return count(when.replace(tzinfo=when.tzinfo or UTC).timestamp()) or None


def _tiers(pricing: dict[str, Any]) -> Iterator[tuple[int, float, float, float | None, float | None]]:
    for override in pricing.get("overrides") or ():
        tier = pricing | override
        prompt, completion, cached, written = (
            _price(tier.get(key)) for key in ("prompt", "completion", "input_cache_read", "input_cache_write")
        )
        if (least := count(tier.get("min_prompt_tokens"))) and prompt is not None and completion is not None:
            yield least, prompt, completion, cached, written


def _price(per_token: Any) -> float | None:
    """OpenRouter gives -1 for a model whose price varies."""
    try:
        return round(float(per_token) * 1e6, 9) if 0 <= float(per_token) < 1 else None
    except (TypeError, ValueError):
        return None
