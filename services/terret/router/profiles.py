"""How each known provider departs from its wire format. A provider's `preset` names its profile."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    # The provider's id in genai-prices.
    price_list: str = ""
    # Its usage states what the call cost, in USD.
    reports_cost: bool = False
    # It sends usage unasked, and may refuse `stream_options`.
    usage_unasked: bool = False
    # Every assistant message needs `reasoning_content`, even an empty one.
    requires_reasoning: bool = False
    # Call ids must be exactly this many letters and digits.
    call_id_length: int = 0
    # A user message may not follow a tool result directly.
    assistant_after_tools: bool = False
    # Stands in for the thought signature of a call that another model made.
    foreign_signature: str = ""
    # Its list puts this before each model's id.
    listed_prefix: str = ""
    # Its list wants the key in this header, with these others.
    list_key_header: str = ""
    list_headers: tuple[tuple[str, str], ...] = ()


PROFILES: dict[str | None, Profile] = {
    None: Profile(),
    "anthropic": Profile("anthropic", list_key_header="x-api-key", list_headers=(("anthropic-version", "2023-06-01"),)),
    "azure": Profile("azure"),
    "deepseek": Profile("deepseek", requires_reasoning=True),
    "gemini": Profile("google", foreign_signature="skip_thought_signature_validator", listed_prefix="models/"),
    "groq": Profile("groq"),
    "mistral": Profile("mistral", usage_unasked=True, call_id_length=9, assistant_after_tools=True),
    "openai": Profile("openai"),
    "openrouter": Profile("openrouter", reports_cost=True),
    "xai": Profile("x-ai"),
}
