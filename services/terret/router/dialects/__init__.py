"""One adapter for each wire format."""

from terret.router.dialects.base import Dialect
from terret.router.dialects.ollama import Ollama
from terret.router.dialects.openai_chat import OpenAIChat

DIALECTS: dict[str, Dialect] = {"openai-chat": OpenAIChat(), "ollama": Ollama()}
