"""The Complete RPC: a choice and a call for a client that keeps its own conversation."""

import secrets
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass

from terret.foundation import live_settings, patterns, policy
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.tokens import BYTES_PER_TOKEN
from terret.router.calls import Calls
from terret.router.choice.chooser import Chooser
from terret.router.choice.follow_up import task_for
from terret.router.hot import Hot
from terret.router.observing import as_asked
from terret.router.overlay.telling import constrains
from terret.router.recall import Recall
from terret.v1 import models_pb2 as pb
from terret.v1.choice_pb2 import Choice

MAX_MODELS_TRIED = 5
# Where the last choice is not remembered, this many of the user's messages say what a follow-up is about.
_MESSAGES_REREAD = 5
_IMAGE_TOKENS = 1600
_PRIVATE = "The request matches privacy.patterns, so it is local-only."


@dataclass(frozen=True)
class Completions:
    chooser: Chooser
    calls: Calls
    hot: Hot

    def table(self) -> Handlers:
        return {pb.CompleteRequest: self.complete}

    async def complete(self, request: pb.CompleteRequest, caller: Caller) -> AsyncGenerator[pb.Generation]:
        call = request.call
        privacy = live_settings.current().privacy
        call.local_only |= privacy.local_only
        private = not call.local_only and any(map(patterns.matcher(tuple(privacy.patterns)), _texts(call)))
        call.local_only |= private
        routes: list[pb.Generation] = []
        try:
            async with aclosing(self._answer(request, caller)) as parts:
                async for part in parts:
                    if private and part.HasField("route"):
                        part.route.choice.reason += f" {_PRIVATE}"
                    if request.late_route and part.HasField("route"):
                        routes.append(part)
                        continue
                    while routes:
                        yield routes.pop(0)
                    yield part
        except TerretError as error:
            if private:
                raise TerretError(error.kind, f"{error.message} {_PRIVATE}") from None
            raise

    async def _answer(self, request: pb.CompleteRequest, caller: Caller) -> AsyncGenerator[pb.Generation]:
        call = request.call
        recall = await Recall.of(self.hot, caller.owner, call)
        wish = _wish(request, recall.last_choice)
        in_tool_loop = await self._tool_loops_route(call, wish)
        route = in_tool_loop or await self.chooser.choose(wish, caller)
        while True:
            choice = route.choice
            call.model, call.category, call.exploring = route.model.name, choice.category, choice.exploring
            call.has_fallback, call.constrained_tools = choice.has_fallback, constrains(choice)
            # Only a first choice is compared, and a tool's result is none.
            decided = not wish.failed and route is not in_tool_loop
            recall.restore(call)
            yield pb.Generation(route=pb.Route(model=route.model, choice=_brief(choice), warning=route.warning))
            delivered = False
            try:
                async with aclosing(self.calls.generate(call, caller)) as parts:
                    async for part in parts:
                        if part.HasField("reply"):
                            _name_calls(part.reply.message)
                            recall.keep(_brief(choice), part.reply.message)
                            if decided and choice.without_traits:
                                verdict, cost = as_asked(call, part.reply), part.reply.usage.cost_usd
                                self.chooser.decisions.record(choice, caller.owner, succeeded=verdict, cost_usd=cost)
                        elif delivered and part.HasField("retry"):
                            # The format has no way to take text back.
                            raise TerretError(Kind.PROVIDER, part.retry.error)
                        elif part.text or part.reasoning:
                            if not request.streaming:
                                continue
                            delivered = True
                        yield part
                return
            except TerretError as error:
                if decided and error.kind is Kind.PROVIDER:
                    self.chooser.decisions.record(choice, caller.owner, succeeded=False)
                if delivered or not _may_move(choice, error, len(wish.failed) + 1):
                    raise
                wish.no_exploring = True
                if not (choice.exploring and error.kind is Kind.OVER_BUDGET):
                    wish.failed.add(model=call.model, reason=error.message)
                    yield pb.Generation(retry=pb.Retry(error=error.message))
                    yield pb.Generation(warning=f"{call.model} was passed over. {error.message}")
                try:
                    route = await self.chooser.choose(wish, caller)
                except TerretError:
                    if error.kind is Kind.PROVIDER:
                        raise
                    raise error from None

    async def _tool_loops_route(self, call: pb.GenerateRequest, wish: pb.ChooseModelRequest) -> pb.Route | None:
        """A tool's result goes to the model that asked for it, while that one is allowed."""
        if call.messages[-1].speaker == pb.SPEAKER_TOOL and wish.previous.model and call.model in ("", "auto"):
            with suppress(TerretError):
                entry = await self.chooser.catalog.find(wish.previous.model, call.local_only, mid_run=True)
                policy.require_model(entry.model.name)
                route = pb.Route(model=entry.model, choice=wish.previous)
                route.choice.reason = "It asked for the tool's result."
                return route
        return None


def _may_move(choice: Choice, error: TerretError, tried: int) -> bool:
    helps = error.kind in (Kind.PROVIDER, Kind.CONTEXT_FULL, Kind.OVER_BUDGET)
    return helps and choice.has_fallback and not choice.named and tried < MAX_MODELS_TRIED


def _texts(call: pb.GenerateRequest) -> Iterator[str]:
    yield from (call.system, call.options.schema, *call.options.stop)
    for tool in call.tools:
        yield from (tool.name, tool.description, tool.parameters)
    for message in call.messages:
        yield message.text
        yield from (made.arguments for made in message.tool_calls)


def _wish(request: pb.CompleteRequest, previous: Choice | None) -> pb.ChooseModelRequest:
    call = request.call
    images = [image for message in call.messages for image in message.images]
    tokens = (call.ByteSize() - sum(len(image.data) for image in images)) // BYTES_PER_TOKEN
    tokens += len(images) * _IMAGE_TOKENS
    *earlier, prompt = [message.text for message in call.messages if message.speaker == pb.SPEAKER_USER] or [""]
    known = previous is not None
    if previous is None and earlier and call.model in ("", "auto"):
        task = None
        for text in earlier[-_MESSAGES_REREAD:]:
            task, _ = task_for(text, task)
        assert task
        previous = Choice(category=task.category, complexity=task.complexity)
    return pb.ChooseModelRequest(
        model=call.model,
        previous=previous,
        local_only=call.local_only,
        prompt=prompt,
        preference=request.preference,
        input_tokens=tokens,
        cached_tokens=max(tokens - len(call.messages[-1].text) // BYTES_PER_TOKEN, 0) if known else 0,
        # A conversation whose model is known does not explore anyway.
        no_exploring=not known and any(message.speaker == pb.SPEAKER_ASSISTANT for message in call.messages),
        needs_tools=bool(call.tools) and call.options.tool_choice != "none",
        needs_images=bool(images),
        needs_schema=bool(call.options.schema),
        needs_shape=call.options.schema not in ("", "{}"),
    )


def _brief(choice: Choice) -> Choice:
    brief = Choice()
    brief.CopyFrom(choice)
    del brief.candidates[:], brief.rejected[:]
    return brief


def _name_calls(message: pb.ChatMessage) -> None:
    """Servers omit ids, or give several calls the same one."""
    seen = {""}
    for call in message.tool_calls:
        if call.call_id in seen:
            call.call_id = f"c{secrets.token_hex(4)}"
        seen.add(call.call_id)
