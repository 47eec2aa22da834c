"""One model call: stream its pieces, then store the whole reply."""

import re
import secrets
from collections import Counter
from contextlib import aclosing

from terret.agent_runtime import small_model
from terret.agent_runtime.messages.delivery import acknowledging
from terret.agent_runtime.model_call import Forgotten, add_images, generate
from terret.agent_runtime.research import small_model as small_researcher
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.view import SessionView
from terret.v1 import events_pb2 as pb
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH
from terret.v1.models_pb2 import GenerateRequest, Reply

# Keeps a delta under NATS's payload limit.
_DELTA_CHARACTERS = 100_000
# Fewer are sent whole each time.
_KEPT_FROM_MESSAGES = 16


async def ask_model(turn: Turn) -> None:
    reply = await turn.patiently(lambda: _generate(turn))
    said = reply.message
    message = pb.AssistantMessage(
        message_id=turn.message_id,
        text=said.text,
        reasoning=said.reasoning,
        provider_data=said.provider_data,
        model=turn.view.route.model,
        usage=reply.usage,
        stop_reason=reply.stop_reason,
        cut_by_budget=reply.cut_by_budget,
    )
    calls: dict[str, pb.ToolCalled] = {}
    for call in said.tool_calls:
        # Servers omit ids, or use the same one at every step.
        call_id = call.call_id
        if call_id in calls or call_id in turn.view.results or not re.fullmatch(r"[\w.:|-]{1,128}", call_id, re.ASCII):
            # Nine letters and digits, the only form that every provider takes.
            call_id = f"c{secrets.token_hex(4)}"
        calls[call_id] = pb.ToolCalled(
            call_id=call_id, name=call.name, arguments=call.arguments, provider_data=call.provider_data
        )
    if calls and reply.stop_reason in (STOP_REASON_LENGTH, STOP_REASON_FILTERED):
        calls[call_id].cut_off = True
    turn.draft.clear()
    called = (pb.Event(tool_called=call) for call in calls.values())
    await turn.writer.append(pb.Event(message=message), *called, effect=acknowledging(turn))


def request_for(view: SessionView, kept: int = 0) -> GenerateRequest:
    """What the model is sent next, but for its images' bytes and the first `kept` messages."""
    examples = small_researcher.EXAMPLES if view.epoch.research else small_model.EXAMPLES
    return GenerateRequest(
        system=view.epoch.system,
        tools=view.epoch.tools,
        messages=view.history.messages[kept:],
        kept_messages=kept,
        examples=[] if view.epoch.native_tools else examples,
        constrained_tools=view.epoch.constrained_tools,
    )


async def _generate(turn: Turn) -> Reply:
    # What is left of an attempt that the router did not live to finish.
    await discard_draft(turn)
    view, history = turn.view, turn.view.history
    if history.images or len(history.messages) < _KEPT_FROM_MESSAGES:
        request = request_for(view)
        await add_images(turn, request)
        return await _stream(turn, request)
    while True:
        request = request_for(view, history.kept_by_router)
        request.history_id, history.kept_by_router = history.id, len(history.messages) - 1
        try:
            return await _stream(turn, request)
        except Forgotten:
            history.kept_by_router = 0


async def _stream(turn: Turn, request: GenerateRequest) -> Reply:
    view = turn.view
    offsets: Counter[str] = Counter()
    reply = Reply()
    async with aclosing(generate(turn, request, view.tokens)) as parts:
        async for part in parts:
            match part.WhichOneof("part"):
                case "text" | "reasoning" as kind:
                    piece = getattr(part, kind)
                    turn.draft.setdefault(kind, []).append(piece)
                    await _show(turn, kind, offsets[kind], piece)
                    offsets[kind] += len(piece)
                case "retry":
                    await discard_draft(turn)
                    await turn.writer.append(notice(part.retry.text))
                    offsets.clear()
                case "warning" if part.warning not in view.run.notices:
                    await turn.writer.append(notice(part.warning))
                case "reply":
                    reply = part.reply
    return reply


async def discard_draft(turn: Turn) -> None:
    """Takes back what was shown of an attempt that gave no reply, and counts what it used."""
    if (usage := turn.take_usage()) or turn.draft:
        turn.draft.clear()
        await turn.writer.append(pb.Event(message_reset=pb.MessageReset(message_id=turn.message_id, usage=usage)))


async def repeat_draft(turn: Turn) -> None:
    """For a watcher who came in the middle of a message."""
    for kind, pieces in list(turn.draft.items()):
        await _show(turn, kind, 0, "".join(pieces))


async def _show(turn: Turn, kind: str, offset: int, text: str) -> None:
    for start in range(0, len(text), _DELTA_CHARACTERS):
        delta = pb.Delta(
            message_id=turn.message_id, offset=offset + start, text=text[start : start + _DELTA_CHARACTERS]
        )
        await turn.writer.show(pb.Event(text_delta=delta) if kind == "text" else pb.Event(reasoning_delta=delta))
