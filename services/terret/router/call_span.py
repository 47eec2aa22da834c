"""A call to a model, as the GenAI conventions describe one."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

from opentelemetry.trace import Span, SpanKind

from terret.foundation import live_settings, metrics, telemetry
from terret.router.attempt import Attempt
from terret.router.entries import Entry
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH, Usage
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER, ChatMessage, GenerateRequest, Reply

# For each of the system prompt, the conversation and the reply. A collector refuses a batch that is too large.
MAX_TEXT_CHARACTERS = 16_000
_ROLES = {SPEAKER_USER: "user", SPEAKER_ASSISTANT: "assistant", SPEAKER_TOOL: "tool"}
_STOPS = {STOP_REASON_LENGTH: "length", STOP_REASON_FILTERED: "content_filter"}


class CallSpan:
    def __init__(
        self, span: Span, labels: telemetry.Attributes, request: GenerateRequest, messages: Sequence[ChatMessage]
    ) -> None:
        self._span, self._labels, self._request, self._messages = span, labels, request, messages

    def attempt_ended(self, attempt: Attempt, usage: Usage | None, error: str) -> None:
        """Each attempt is measured, since each is paid for."""
        labels = self._labels
        if error:
            self._span.add_event("attempt failed", {telemetry.ERROR_TYPE: error})
        metrics.MODEL_DURATION.record(attempt.seconds, {**labels, telemetry.ERROR_TYPE: error} if error else labels)
        if attempt.first_token_seconds is not None:
            metrics.FIRST_CHUNK.record(attempt.first_token_seconds, labels)
            self._span.set_attribute(telemetry.FIRST_CHUNK, attempt.first_token_seconds)
        if usage:
            metrics.TOKEN_USAGE.record(usage.input_tokens, {**labels, telemetry.TOKEN_TYPE: "input"})
            metrics.TOKEN_USAGE.record(usage.output_tokens, {**labels, telemetry.TOKEN_TYPE: "output"})
            if not usage.unpriced:
                metrics.COST.add(max(usage.cost_usd, 0), labels)

    def answered(self, reply: Reply) -> None:
        if not self._span.is_recording():
            return
        usage = reply.usage
        reason = _STOPS.get(reply.stop_reason) or ("tool_call" if reply.message.tool_calls else "stop")
        self._span.set_attributes(
            {
                telemetry.FINISH_REASONS: [reason],
                telemetry.INPUT_TOKENS: usage.input_tokens,
                telemetry.OUTPUT_TOKENS: usage.output_tokens,
                telemetry.CACHE_READ_TOKENS: usage.cached_tokens,
                telemetry.CACHE_WRITE_TOKENS: usage.cache_write_tokens,
                "terret.usage.estimated": usage.estimated,
                **({} if usage.unpriced else {"terret.cost_usd": usage.cost_usd}),
            }
        )
        settings = live_settings.current()
        if settings.telemetry.prompt_text and not (self._request.local_only or settings.privacy.local_only):
            self._span.set_attributes(_asked(self._request.system, self._messages))
            # The request has been searched for them. The reply has not, and may yet make its session local-only.
            if not settings.privacy.patterns:
                output = {"role": "assistant", "parts": _parts(reply.message), "finish_reason": reason}
                self._span.set_attribute(telemetry.OUTPUT_MESSAGES, _json([output]))


@contextmanager
def call_span(request: GenerateRequest, messages: Sequence[ChatMessage], entry: Entry) -> Iterator[CallSpan]:
    provider, options = entry.endpoint.provider, request.options
    address = urlsplit(provider.base_url)
    labels: dict[str, str | int] = {
        telemetry.OPERATION: "chat",
        telemetry.PROVIDER: telemetry.PROVIDER_NAMES.get(provider.preset or "", provider.preset or provider.name),
        telemetry.REQUEST_MODEL: entry.id,
        "server.address": address.hostname or "",
        "server.port": address.port or (443 if address.scheme == "https" else 80),
    }
    asked: dict[str, str | int] = {
        telemetry.CONVERSATION: request.session_id,
        telemetry.RUN: request.spender.run_id,
        telemetry.MAX_TOKENS: options.max_output,
    }
    attributes = {**labels, **{name: value for name, value in asked.items() if value}}
    # Not made the current span, since a generator may be closed from another task.
    with telemetry.span(f"chat {entry.id}", kind=SpanKind.CLIENT, attributes=attributes, current=False) as span:
        for name in "temperature", "top_p", "seed", "frequency_penalty", "presence_penalty":
            if span.is_recording() and options.HasField(name):
                span.set_attribute(telemetry.REQUEST_OPTION + name, getattr(options, name))
        yield CallSpan(span, labels, request, messages)


def _asked(system: str, messages: Sequence[ChatMessage]) -> telemetry.Attributes:
    """The conversation's newest messages. Earlier calls' spans have the rest."""
    shown, room = [], MAX_TEXT_CHARACTERS
    for message in reversed(messages):
        if room <= 0:
            break
        shown.append({"role": _ROLES.get(message.speaker, "user"), "parts": _parts(message, room)})
        room -= len(_json(shown[-1]))
    return {
        telemetry.SYSTEM_INSTRUCTIONS: _json(_parts(ChatMessage(text=system))),
        telemetry.INPUT_MESSAGES: _json(shown[::-1]),
        "terret.input.messages_left_out": len(messages) - len(shown),
    }


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _parts(message: ChatMessage, room: int = MAX_TEXT_CHARACTERS) -> list[dict[str, str]]:
    share = room // (1 + len(message.tool_calls))

    def cut(text: str) -> str:
        return text if len(text) <= share else f"{text[:share]}… (cut, of {len(text):,} characters)"

    if message.speaker == SPEAKER_TOOL:
        return [{"type": "tool_call_response", "id": message.call_id, "response": cut(message.text)}]
    return [{"type": "text", "content": cut(message.text)}] * bool(message.text) + [
        {"type": "tool_call", "id": call.call_id, "name": call.name, "arguments": cut(call.arguments)}
        for call in message.tool_calls
    ]
