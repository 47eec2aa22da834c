"""One task while it is done: its chance, its calls, and the record of both.

A reply that reasoning used up is asked for again with 8,192 tokens, and if those run out too the task has no score. The
record has digests of the prompts and replies, and not their text.
"""

import hashlib
import random
from collections.abc import Awaitable, Callable, Sequence

import orjson

from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.probes.lab import Lab
from terret.scientia_atlas.probes.suite import Probe
from terret.v1.common_pb2 import STOP_REASON_LENGTH, ToolSpec
from terret.v1.models_pb2 import SPEAKER_USER, ChatMessage, GenerateRequest, Reply, ReplyOptions
from terret.v1.probes_pb2 import ProbeTaskResult

REASONING_TOKENS = 8192


class Unscored(Exception):
    """The task says nothing about the model. The text is fit to publish."""


class Task:
    def __init__(self, lab: Lab, name: str, probe: Probe, number: int) -> None:
        self.lab, self.probe, self.number = lab, probe, number
        self.random = random.Random(f"{lab.run.options.seed} {name} {number}")
        self.result = ProbeTaskResult(probe=name, number=number, trait=probe.trait)
        self._asked, self._answered = hashlib.sha3_256(), hashlib.sha3_256()

    def word(self) -> str:
        """One that no model has seen."""
        return "".join(self.random.choice("bdfgklmnprstvz") + self.random.choice("aeiou") for _ in range(3))

    def turn_of(self, count: int) -> int:
        """A number under `count`. A probe's tasks go through them all, in the seed's order, before any repeats."""
        order = random.Random(f"{self.lab.run.options.seed} {self.result.probe}").sample(range(count), count)
        return order[(self.number - 1) % count]

    def judge(self, fault: str) -> None:
        """For a rate of passes."""
        self.result.score, self.result.detail = float(not fault), fault

    async def ask(
        self,
        prompt: str,
        *,
        then: Sequence[ChatMessage] = (),
        tools: Sequence[ToolSpec] = (),
        schema: str = "",
        more_output: int = 0,
        scored: bool = True,
    ) -> Reply:
        """Without `scored`, only the reply's usage matters."""
        request = GenerateRequest(
            messages=[ChatMessage(speaker=SPEAKER_USER, text=prompt), *then],
            tools=tools,
            options=ReplyOptions(schema=schema, schema_name="record" if schema not in ("", "{}") else ""),
        )
        while True:
            roomy = scored and self.lab.reasons
            request.options.max_output = REASONING_TOKENS if roomy else self.probe.max_output + more_output
            self.result.calls += 1
            reply = await self.lab.generate(request, self._charge)
            if scored and reply.cut_by_budget:
                raise TerretError(Kind.OVER_BUDGET, "Too little was left of a budget for a whole reply.")
            if not (scored and _spent_on_reasoning(reply)):
                break
            if roomy:
                raise Unscored(f"It was still reasoning after {REASONING_TOKENS:,} tokens.")
            self.lab.reasons = True
        # Call ids differ each time, and are left out.
        offered = [[tool.name, tool.description, tool.parameters] for tool in tools]
        results = [message.text for message in then if message.call_id]
        self._asked.update(orjson.dumps([prompt, offered, schema, results]))
        calls = [[call.name, call.arguments] for call in reply.message.tool_calls]
        self._answered.update(orjson.dumps([reply.message.text, calls]))
        self.result.prompt_digest, self.result.reply_digest = self._asked.hexdigest(), self._answered.hexdigest()
        return reply

    def _charge(self, usd: float) -> None:
        self.result.cost_usd += usd


def _spent_on_reasoning(reply: Reply) -> bool:
    """Some providers hide the reasoning, which then shows only as tokens without text. Others print it in tags."""
    message = reply.message
    shown = len(message.text) + sum(len(call.arguments) for call in message.tool_calls)
    hidden = shown < max(reply.usage.output_tokens, 1)
    return reply.stop_reason == STOP_REASON_LENGTH and (bool(message.reasoning) or hidden or "<think>" in message.text)


Passes = Callable[[int], Awaitable[bool]]


async def climb(task: Task, passes: Passes, first: int, most: int, factor: int) -> None:
    """Scores the largest size that passes. It starts small, so a weak model costs little."""
    low, size = 0, min(first, most)
    while await passes(size):
        if size == most:
            task.result.score, task.result.at_least = most, True
            return
        low, size = size, min(size * factor, most)
    await narrow(task, passes, low, size)


async def narrow(task: Task, passes: Passes, low: int, high: int) -> None:
    """Bisects between a size that passed and one that failed, down to 3%."""
    while low and high - low > max(low * 0.03, 1):
        middle = max(int((low * high) ** 0.5), low + 1)
        low, high = (middle, high) if await passes(middle) else (low, middle)
    task.result.score, task.result.resolution = low, high - low - 1
