"""One adapter for each wire format."""

from terret.router.dialects.anthropic import Anthropic
from terret.router.dialects.base import Dialect
from terret.router.dialects.gemini import Gemini
from terret.router.dialects.ollama import Ollama
from terret.router.dialects.openai_chat import OpenAIChat
from terret.router.dialects.openai_responses import OpenAIResponses

DIALECTS: dict[str, Dialect] = {
    "openai-chat": OpenAIChat(),
    "openai-responses": OpenAIResponses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "ollama": Ollama(),
}
