"""What is sent to a model for one call, and what is made of its answer."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import orjson

from terret.router import emulation
from terret.router.attempt import Attempt
from terret.router.dialects.base import Prompt
from terret.router.entries import Entry
from terret.router.ledger import Outcome
from terret.router.printed_calls import has_printed_call, lift_printed_calls
from terret.v1.common_pb2 import STOP_REASON_END
from terret.v1.models_pb2 import GenerateRequest, Reply

# No tokenizer makes many fewer tokens of a text than it has of these.
_WORD = re.compile(r"[A-Za-z0-9]{1,8}")
_SMALLEST_WINDOW = 1000

PRINTED_CALL_ADVICE = (
    "Check that its server has tool calling turned on. Or, in this model's settings, set `tools = false` "
    "to use constrained output, or `text_calls = true` to run calls printed as JSON."
)


class Exchange:
    def __init__(self, request: GenerateRequest, entry: Entry) -> None:
        self._request, self._entry = request, entry
        self._emulated = bool(request.tools) and not entry.model.tools
        if self._emulated:
            self._prompt = emulation.constrained_prompt(request, entry.model.context)
        else:
            self._prompt = Prompt(request.system, request.messages, request.tools)
        self._body = orjson.dumps(
            entry.dialect.body(self._prompt, entry.id, entry.model.context, entry.endpoint.profile)
        )

    @property
    def most_input_tokens(self) -> int:
        """The provider will not count more than this."""
        return len(self._body)

    def attempt(self, max_output: int = 0) -> Attempt:
        """The provider is told to stop at `max_output`, reasoning included, or at the request's own lower limit."""
        entry = self._entry
        caps = max_output, self._request.options.max_output, self._prompt.max_output
        if not (cap := min(filter(None, caps), default=0)):
            return Attempt(entry, self._body)
        prompt = replace(self._prompt, max_output=cap)
        return Attempt(
            entry, orjson.dumps(entry.dialect.body(prompt, entry.id, entry.model.context, entry.endpoint.profile))
        )

    def visible(self) -> Callable[[str], str]:
        """Turns one attempt's pieces into what the user sees."""
        return emulation.AnswerStream().feed if self._emulated else str

    def reply(self, attempt: Attempt) -> tuple[Reply, Outcome]:
        return _reply(attempt, self._request, self._entry, self._emulated)

    def warnings(self, attempt: Attempt, outcome: Outcome) -> Iterator[str]:
        name, tokens = self._entry.model.name, attempt.draft.usage.input_tokens
        if outcome == "printed_call":
            yield f"{name} printed a tool call as text, so it was not run. {PRINTED_CALL_ADVICE}"
        if _seems_cut(self._prompt, tokens, len(self._body)):
            yield (
                f"{name} read only {tokens:,} tokens, far fewer than it was sent, so its server seems to have cut the "
                "conversation short. Raise the server's context length, or set this model's `context` to the real "
                "one. For Ollama, use the `ollama` dialect and a current version."
            )


def _reply(attempt: Attempt, request: GenerateRequest, entry: Entry, emulated: bool) -> tuple[Reply, Outcome]:
    reply = Reply(message=attempt.draft.message(), stop_reason=attempt.draft.stop_reason)
    message = reply.message
    if message.tool_calls or not request.tools:
        return reply, "ok"
    names = {tool.name for tool in request.tools}
    if emulated:
        emulation.interpret(message, names, cut_off=reply.stop_reason != STOP_REASON_END)
    if entry.text_calls and not message.tool_calls:
        lift_printed_calls(message, names)
    return reply, "printed_call" if not message.tool_calls and has_printed_call(message.text, names) else "ok"


def _seems_cut(prompt: Prompt, reported_tokens: int, sent_bytes: int) -> bool:
    # Counting words takes time, so the size of the request rules out the usual case first.
    if reported_tokens < _SMALLEST_WINDOW or sent_bytes < reported_tokens * 6:
        return False
    texts = [prompt.system, *(message.text for message in prompt.messages)]
    words = itertools.chain.from_iterable(map(_WORD.finditer, texts))
    return next(itertools.islice(words, reported_tokens * 3 // 2, None), None) is not None
