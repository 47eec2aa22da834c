"""What is sent to a model for one call, and what is made of its answer."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import orjson

from terret.foundation.secrecy import BLANK
from terret.foundation.tokens import BYTES_PER_TOKEN
from terret.router import emulation
from terret.router.amendments import amendments
from terret.router.attempt import Attempt, Sending
from terret.router.conversations import Conversation
from terret.router.dialects.base import Prompt
from terret.router.entries import Entry
from terret.router.failures import Failure
from terret.router.filters import Stopper
from terret.router.ledger import Outcome
from terret.router.printed_calls import has_printed_call, lift_printed_calls
from terret.router.profiles import Profile
from terret.router.prompt import author, is_emulated, make_prompt, model_profile
from terret.v1.common_pb2 import STOP_REASON_END
from terret.v1.models_pb2 import ChatMessage, GenerateRequest, Reply

# No tokenizer makes many fewer tokens of a text than it has of these.
_WORD = re.compile(r"[A-Za-z0-9]{1,8}")
_SMALLEST_WINDOW = 1000
# From this size on, a reply notes what the provider counted, so that the next call's bound is close.
_LONG_BYTES = 50_000
# One odd count must not put a model out of every budget's reach.
_MOST_HIDDEN_TOKENS = 10_000

PRINTED_CALL_ADVICE = (
    "Check that its server has tool calling turned on. Or, in this model's settings, set `tools = false` "
    "to use constrained output, or `text_calls = true` to run calls printed as JSON."
)


class _Rendering:
    """A request under one profile. The conversation is written once, whatever output limits are tried."""

    def __init__(self, request: GenerateRequest, conversation: Conversation, entry: Entry, profile: Profile) -> None:
        self._entry = entry
        self.prompt, self.warnings = make_prompt(request, conversation, entry, profile)
        self._written = orjson.dumps(entry.dialect.conversation(self.prompt))
        turns = self.prompt.turns
        pictures = [image for turn in turns for image in turn.images]
        pictures += [image for turn in turns for call in turn.calls for image in call.images]
        self.text_bytes = len(self._written) - sum(len(image.base64) for image in pictures)
        self.text_bytes += len(self.prompt.options.schema.encode())
        # A token is at least a byte.
        self.weight = self.text_bytes + sum(image.most_tokens for image in pictures)
        self._image_tokens = sum(image.usual_tokens for image in pictures)
        # The model can know only a key that it was shown, and may have good reason to repeat that one.
        self.secrets = [key for key in entry.endpoint.long_secrets() if key.encode() not in self._written]

    def sending(self, cap: int) -> Sending:
        entry, prompt = self._entry, self.prompt
        if not cap and entry.dialect.default_cap:
            cap = entry.model.max_output or prompt.profile.usual_output or entry.dialect.default_cap
        if cap:
            # Some servers refuse a limit that would not fit the window beside the prompt.
            room = max(prompt.context - self.text_bytes // BYTES_PER_TOKEN - self._image_tokens, prompt.context // 8)
            cap = min(filter(None, (cap, room, entry.model.max_output, prompt.profile.most_output)))
        extra = _merged(dict(prompt.profile.extra_body), entry.endpoint.provider.extra_body)
        controls = _merged(extra, entry.dialect.controls(prompt, cap))
        if "stream" in prompt.profile.rejects and "stream" in controls:
            controls["stream"] = False
            controls.pop("stream_options", None)
        body = b"".join((orjson.dumps(controls)[:-1], b",", memoryview(self._written)[1:]))
        return Sending(body, cap, self.text_bytes // 4 + self._image_tokens, self.secrets)


class Exchange:
    def __init__(self, request: GenerateRequest, conversation: Conversation, entry: Entry) -> None:
        self._request, self._conversation, self._entry = request, conversation, entry
        self._emulated = is_emulated(request, entry)
        self._rendering = _Rendering(request, conversation, entry, model_profile(entry))
        self._blanked = False

    @property
    def most_input_tokens(self) -> int:
        """The provider will not count more than this."""
        prompt, weight = self._rendering.prompt, self._rendering.weight
        introduced = bool(prompt.tools or prompt.options.schema)
        most = weight + prompt.profile.hidden_tokens + prompt.profile.hidden_tool_tokens * introduced
        last = next((turn for turn in reversed(prompt.turns) if turn.assistant), None)
        match last and last.kept.get("counted"):
            case [int(tokens), int(earlier)] if earlier <= weight:
                # Provider data lasts only while what came before it is unchanged.
                since = weight - earlier + prompt.profile.hidden_tokens
                return min(most, max(tokens + since, weight // BYTES_PER_TOKEN))
        return most

    def attempt(self, max_output: int = 0) -> Attempt:
        """The provider is told to stop at `max_output`, reasoning included, or at the request's own lower limit."""
        # A small model that starts to ramble never stops.
        rambling = 0 if self._entry.model.tools or not self._emulated else min(self._entry.model.context // 4, 8192)
        cap = min(filter(None, (max_output, self._request.options.max_output, rambling)), default=0)
        return Attempt(self._entry, self._rendering.sending(cap), self._amend, self._request.options.stop)

    def visible(self) -> Callable[[str], str]:
        """Turns one attempt's pieces into what the user sees."""
        return emulation.AnswerStream().feed if self._emulated else str

    def reply(self, attempt: Attempt) -> tuple[Reply, Outcome]:
        draft, request, rendering = attempt.draft, self._request, self._rendering
        if "replay" in rendering.prompt.profile.rejects:
            # Its reasoning is bound to a history without the earlier reasoning, which must stay out from now on.
            draft.provider_data["afresh"] = True
        self._note_hidden(draft.usage.input_tokens)
        if rendering.weight >= _LONG_BYTES and draft.usage.input_tokens:
            draft.provider_data["counted"] = [draft.usage.input_tokens, rendering.weight]
        reply = Reply(message=draft.message(author(self._entry)), stop_reason=draft.stop_reason)
        message, names = reply.message, {tool.name for tool in request.tools}
        if self._emulated and not message.tool_calls:
            emulation.interpret(message, names, cut_off=reply.stop_reason != STOP_REASON_END)
        may_call = names and request.options.tool_choice != "none"
        if may_call and self._entry.text_calls and not message.tool_calls:
            lift_printed_calls(message, names)

        stopper = Stopper(request.options.stop)
        text = stopper.feed(message.text, last=True)
        if stopper.stopped:
            message.text, reply.stop_reason = text, STOP_REASON_END
            del message.tool_calls[:]
        if request.options.one_call_at_a_time:
            del message.tool_calls[1:]
        self._blanked = _blank(message, rendering.secrets)
        printed = may_call and not message.tool_calls and has_printed_call(message.text, names)
        return reply, "printed_call" if printed else "ok"

    def warnings(self, attempt: Attempt, outcome: Outcome) -> Iterator[str]:
        name, tokens = self._entry.model.name, attempt.draft.usage.input_tokens
        yield from self._rendering.warnings
        if "replay" in self._rendering.prompt.profile.rejects:
            yield f"{name} refused its own earlier reasoning, so the conversation goes on without that."
        if self._blanked:
            yield f"The reply from {name} held its provider's key, which was replaced by {BLANK}."
        if outcome == "printed_call":
            yield f"{name} printed a tool call as text, so it was not run. {PRINTED_CALL_ADVICE}"
        if _seems_cut(self._rendering.prompt, tokens, self._rendering.text_bytes):
            yield (
                f"{name} read only {tokens:,} tokens, far fewer than it was sent, so its server seems to have cut the "
                "conversation short. Raise the server's context length, or set this model's `context` to the real "
                "one. For Ollama, use the `ollama` dialect and a current version."
            )

    def _note_hidden(self, counted: int) -> None:
        """A proxy may add a prompt of its own. The model's later calls reserve for that too."""
        entry, prompt = self._entry, self._rendering.prompt
        hidden = min(prompt.profile.hidden_tokens + counted - self.most_input_tokens, _MOST_HIDDEN_TOKENS)
        if hidden > (known := entry.endpoint.profile_for(entry.id)).hidden_tokens:
            entry.endpoint.learned[entry.id] = replace(known, hidden_tokens=hidden)

    def _amend(self, failure: Failure, refused: Sending) -> Sending | None:
        """The request without what the provider objects to, where that is something Terret can do without."""
        entry, profile = self._entry, self._rendering.prompt.profile
        may_blind = not (entry.takes_images or self._request.has_fallback)
        for amendment in amendments(failure, refused.cap, may_blind):
            rendering = _Rendering(self._request, self._conversation, entry, amendment.applied(profile))
            if (sending := rendering.sending(refused.cap)).body != refused.body:
                self._rendering = rendering
                if amendment.lasting:
                    entry.endpoint.learned[entry.id] = amendment.applied(entry.endpoint.profile_for(entry.id))
                return sending
        return None


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    tables = (key for key, value in over.items() if isinstance(value, dict) and isinstance(base.get(key), dict))
    return base | over | {key: _merged(base[key], over[key]) for key in tables}


def _blank(message: ChatMessage, secrets: list[str]) -> bool:
    found = [secret for secret in secrets if secret.encode() in message.SerializeToString()]
    for part in (message, *message.tool_calls) if found else ():
        for field, value in part.ListFields():
            for secret in found if isinstance(value, str) else ():
                setattr(part, field.name, getattr(part, field.name).replace(secret, BLANK))
    return bool(found)


def _seems_cut(prompt: Prompt, reported_tokens: int, sent_bytes: int) -> bool:
    # Counting words takes time, so the size of the request rules out the usual case first.
    if reported_tokens < _SMALLEST_WINDOW or sent_bytes < reported_tokens * 6:
        return False
    results = (call.result for turn in prompt.turns for call in turn.calls)
    texts = [prompt.system, *(turn.text for turn in prompt.turns), *results]
    words = itertools.chain.from_iterable(map(_WORD.finditer, texts))
    return next(itertools.islice(words, reported_tokens * 3 // 2, None), None) is not None
