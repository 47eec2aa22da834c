"""How each known provider and model departs from its wire format. A provider's `preset` names its profile."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

PENALTIES = frozenset({"frequency_penalty", "presence_penalty"})
SAMPLING = PENALTIES | {"temperature", "top_p"}


@dataclass(frozen=True)
class Profile:
    # The provider's id in genai-prices.
    price_list: str = ""
    # Its usage states what the call cost, in USD.
    reports_cost: bool = False
    # What is left out of requests: fields of ReplyOptions, and "json_mode", "stream_options", "cache", "thinking",
    # "encrypted_reasoning", "images" and "replay" (of signed reasoning).
    rejects: frozenset[str] = frozenset()
    # Appended to the system prompt of a run that has tools.
    guidance: str = ""
    # It reasons in a run, and shows a summary of that, only when asked to.
    thinks: bool = False
    # Effort is given as a number of tokens.
    thinking_budgets: bool = False
    # Effort goes in `reasoning.effort`.
    nested_effort: bool = False
    # The field for the output limit in openai-chat.
    cap_field: str = "max_tokens"
    # The output limit to give where the format needs one and nothing else sets it.
    usual_output: int = 0
    # The largest that it takes, going by a refusal.
    most_output: int = 0
    # The field by which openai-chat asks for prompt caching.
    cache_field: str = ""
    # The most tokens that it adds to a prompt by itself, and the further ones that introduce tools or a schema.
    hidden_tokens: int = 100
    hidden_tool_tokens: int = 0
    # How many times the usual number of tokens it counts for an image.
    image_factor: int = 1
    # Others are converted to PNG.
    image_types: tuple[str, ...] = ("image/png", "image/jpeg", "image/gif", "image/webp")
    # The subsets of JSON Schema that it takes, as schemas.py names them.
    tool_schemas: str = "any"
    reply_schemas: str = "any"
    # Every assistant message needs `reasoning_content`, even an empty one.
    requires_reasoning: bool = False
    # A call id in another form is replaced.
    call_ids: str = r"[A-Za-z0-9_.:-]{1,40}"
    # A user message may not follow a tool result directly.
    assistant_after_tools: bool = False
    # A history may neither start nor end with the assistant.
    user_at_both_ends: bool = False
    # Stands in for the thought signature of a call that another model made.
    foreign_signature: str = ""
    # Its list puts this before each model's id.
    listed_prefix: str = ""
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    # Changes for the models whose id matches a pattern, in order.
    models: tuple[tuple[str, Mapping[str, Any]], ...] = ()

    def for_model(self, model_id: str) -> "Profile":
        profile = self
        for pattern, changes in self.models:
            if re.search(pattern, model_id):
                profile = replace(profile, **changes)
        return profile

    def without(self, *rejected: str) -> "Profile":
        return replace(self, rejects=self.rejects.union(rejected))


FOREIGN_SIGNATURE = "skip_thought_signature_validator"

_CLAUDE = "Make calls that do not depend on each other in one reply. Change only what the task needs."
_GPT = (
    "Keep working until the task is done, and do not stop at a plan. "
    "Change files with the tools that you are given: there is no apply_patch."
)
_GEMINI = "Call tools as functions, never as code in your text. After the last result, say what you found or did."

# What a wire format itself demands, whoever serves it.
_FORMATS: dict[str, Mapping[str, Any]] = {
    "anthropic": {
        "call_ids": r"[A-Za-z0-9_-]{1,64}",
        "user_at_both_ends": True,
        "reply_schemas": "closed",
        "hidden_tool_tokens": 700,
    },
    "openai-responses": {"call_ids": r"[A-Za-z0-9_-]{1,64}"},
    "gemini": {
        "user_at_both_ends": True,
        "tool_schemas": "gemini",
        "reply_schemas": "gemini",
        "foreign_signature": FOREIGN_SIGNATURE,
        "image_types": ("image/png", "image/jpeg", "image/webp"),
    },
    "ollama": {"tool_schemas": "inline", "image_types": ("image/png", "image/jpeg")},
}

_OPENAI = Profile(
    "openai",
    guidance=_GPT,
    cap_field="max_completion_tokens",
    cache_field="prompt_cache_key",
    models=(
        (r"^(o[0-9]|gpt-[5-9])(?!.*chat)", {"thinks": True, "rejects": SAMPLING | {"stop"}}),
        (r"^(gpt-[34]|chatgpt)", {"rejects": frozenset({"reasoning_effort", "encrypted_reasoning"})}),
        (r"^gpt-4o-mini", {"image_factor": 10}),
    ),
)

PROFILES: dict[str | None, Profile] = {
    "anthropic": Profile(
        "anthropic",
        rejects=SAMPLING,
        guidance=_CLAUDE,
        thinks=True,
        usual_output=32_000,
        hidden_tool_tokens=700,
        models=(
            (
                r"claude-(3|\w+-4(-[015]|-20[0-9]+)?(-20|$))",
                {"thinks": False, "rejects": frozenset({"reasoning_effort"})},
            ),
        ),
    ),
    "azure": replace(_OPENAI, price_list="azure"),
    "deepseek": Profile(
        "deepseek",
        rejects=SAMPLING | {"tool_choice", "schema", "seed"},
        requires_reasoning=True,
        hidden_tool_tokens=300,
    ),
    "gemini": Profile(
        "google",
        rejects=PENALTIES,
        guidance=_GEMINI,
        thinks=True,
        tool_schemas="gemini",
        foreign_signature=FOREIGN_SIGNATURE,
        listed_prefix="models/",
        models=(
            (r"^gemini-2\.5", {"thinking_budgets": True}),
            (r"^(gemini-(1|2\.0)|gemma)", {"thinks": False, "rejects": PENALTIES | {"reasoning_effort"}}),
        ),
    ),
    "groq": Profile("groq", rejects=PENALTIES, cap_field="max_completion_tokens"),
    "mistral": Profile(
        "mistral",
        rejects=frozenset({"stream_options", "seed"}),
        call_ids=r"[A-Za-z0-9]{9}",
        assistant_after_tools=True,
    ),
    "openai": _OPENAI,
    "openrouter": Profile(
        "openrouter",
        reports_cost=True,
        # Few of its hosts take that field, and the others would be ruled out.
        rejects=frozenset({"one_call_at_a_time"}),
        nested_effort=True,
        hidden_tokens=200,
        hidden_tool_tokens=700,
        # Left alone, it picks hosts that ignore the tools, the schema or the output limit, and hosts that keep prompts.
        extra_body={"provider": {"require_parameters": True, "data_collection": "deny"}},
        models=(
            (r"^~?anthropic/", {"guidance": _CLAUDE, "cache_field": "cache_control"}),
            (r"^~?openai/gpt-[0-9]", {"guidance": _GPT}),
            (r"^openai/gpt-4o-mini", {"image_factor": 10}),
            (r"^~?google/gemini", {"guidance": _GEMINI, "tool_schemas": "gemini"}),
            # Free models are paid for with the prompts.
            (r"[:/]free$", {"extra_body": {"provider": {"require_parameters": True}}}),
        ),
    ),
    "xai": Profile("x-ai", rejects=PENALTIES | {"stop"}, hidden_tokens=700, image_types=("image/png", "image/jpeg")),
    "ollama": Profile(rejects=frozenset({"tool_choice"}), tool_schemas="inline"),
    "llamacpp": Profile(image_types=("image/png", "image/jpeg")),
}


def profile_of(preset: str | None, dialect: str) -> Profile:
    return replace(PROFILES.get(preset, Profile()), **_FORMATS.get(dialect, {}))
