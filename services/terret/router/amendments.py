"""What to change in a request that a provider has refused, going by the refusal's own words.

This serves providers without a preset: the request goes again without an unsupported field, with a lower output limit,
or with the reasoning or signatures that were missed. One that refuses to stream is asked for a whole reply. Where a
replay of signed reasoning is refused, that stays out.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from terret.router.failures import Cause, Failure
from terret.router.profiles import FOREIGN_SIGNATURE, SAMPLING, Profile

# A value that is merely wrong is the caller's to hear of.
_NOT_TAKEN = re.compile(
    r"unsupported|not (yet |currently )?(support|permit|allow|enabled|compatible|be (used|set|enabled))|deprecated"
    r"|unknown|unrecognized|unexpected|forbidden|incompatible|cannot (both|be used)|only be set"
    r"|only supported|must be verified"
)
# A client's options, by the words that providers have for them.
_OPTIONS = {
    "top_p": r"top_?p\b",
    "temperature": r"temperature",
    "frequency_penalty": r"penalty",
    "presence_penalty": r"penalty",
    "seed": r"\bseed\b",
    "stop": r"\bstop(_?sequences)?\b",
    "reasoning_effort": r"effort|think",
    "one_call_at_a_time": r"parallel_tool",
    "tool_choice": r"tool_choice",
}
# What Terret adds by itself.
_EXTRAS = {
    "stream_options": r"stream_options",
    "cache": r"cache_control|prompt_cache",
    "encrypted_reasoning": r"encrypted[_ ]content|\binclude\b",
    "thinking": r"summar|adaptive|\bdisplay\b|include_?thoughts|thinking(_?config| is)",
}
_CAP = re.compile(r"max_?(completion_|output_?)?tokens")
_REPLAY = re.compile(r"signature|thinking|thought|reasoning|encrypted|\bitem\b")


@dataclass(frozen=True)
class Amendment:
    without: Collection[str] = ()
    changes: Mapping[str, Any] = field(default_factory=dict)
    # It holds for the model's later requests too, whoever makes them.
    lasting: bool = False

    def applied(self, profile: Profile) -> Profile:
        return replace(profile.without(*self.without), **self.changes)


def amendments(failure: Failure, cap: int, may_blind: bool) -> Iterator[Amendment]:
    """The likeliest first. One that would change nothing is to be passed over."""
    words = failure.detail[:4000].lower()
    not_taken = _NOT_TAKEN.search(words)
    # llama.cpp refuses an image with status 500.
    if may_blind and re.search(r"image|multimodal|vision", words) and (not_taken or "no endpoints" in words):
        yield Amendment(["images"])
    if failure.cause is not Cause.REFUSED:
        return
    if _CAP.search(words):
        if "max_completion_tokens" in words and not_taken:
            yield Amendment(changes={"cap_field": "max_completion_tokens"}, lasting=True)
        lower = [number for digits in re.findall(r"\b[1-9][0-9]{3,8}\b", words) if (number := int(digits)) < cap]
        if lower and not re.search(r"context|input|budget|afford", words):
            yield Amendment(changes={"most_output": max(lower) - ("exclusive" in words)}, lasting=True)
    if "reasoning_content" in words and not not_taken:
        yield Amendment(changes={"requires_reasoning": True}, lasting=True)
    if re.search(r"missing.{0,20}thought_?signature", words):
        yield Amendment(changes={"foreign_signature": FOREIGN_SIGNATURE}, lasting=True)
    if not_taken:
        yield from (Amendment([name]) for name, word in _OPTIONS.items() if re.search(word, words))
        yield from (Amendment([name], lasting=True) for name, word in _EXTRAS.items() if re.search(word, words))
        if re.search(r"\bstream(ing)?\b", words):
            # Not lasting, since some refusals quote the whole request.
            yield Amendment(["stream"])
    if "handle the requested parameters" in words:
        yield Amendment([*SAMPLING, "seed", "stop", "reasoning_effort"])
    if _REPLAY.search(words):
        yield Amendment(["replay"])
