"""The choice of a tool among many, and chains of calls."""

import orjson

from terret.scientia_atlas.probes.structured import parse_object
from terret.scientia_atlas.probes.suite import suite
from terret.scientia_atlas.probes.task import Task
from terret.v1.common_pb2 import ToolSpec
from terret.v1.models_pb2 import SPEAKER_TOOL, ChatMessage

# Some servers report calls properly with five tools on offer, and print them as text with eleven.
_BESIDE_THE_CHAIN = 11


def _spec(name: str, description: str, argument: str) -> ToolSpec:
    parameters = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
    return ToolSpec(name=name, description=description, parameters=orjson.dumps(parameters).decode())


def _offer(task: Task, count: int) -> list[ToolSpec]:
    chosen = task.random.sample(list(suite().tools.items()), count)
    return [_spec(name, tool.description, tool.argument) for name, tool in chosen]


def _fault(message: ChatMessage, name: str, argument: str, value: str) -> str:
    if not message.tool_calls:
        return "It printed the call as text." if name in message.text else "It called no tool."
    if len(message.tool_calls) > 1:
        return "It made more calls than the one that it had grounds for."
    if message.tool_calls[0].name != name:
        return "It called another tool."
    if (arguments := parse_object(message.tool_calls[0].arguments)) is None:
        return "The arguments are not a JSON object."
    return "" if arguments.get(argument) == value else "The argument is wrong."


async def tool_choice(task: Task) -> None:
    tools = suite().tools
    name, tool = list(tools.items())[task.turn_of(len(tools))]
    value = task.word()
    prompt = task.probe.prompt.format(request=task.random.choice(tool.requests).format(value))
    reply = await task.ask(prompt, tools=_offer(task, len(tools)))
    task.judge(_fault(reply.message, name, tool.argument, value))


async def tool_chain(task: Task) -> None:
    tools = _offer(task, _BESIDE_THE_CHAIN)
    tools.insert(task.random.randrange(len(tools)), _spec("open_box", "Open a box and see what it holds.", "box"))
    box = task.word()
    prompt = task.probe.prompt.format(box=box)
    history: list[ChatMessage] = []
    for depth in range(task.probe.most):
        message = (await task.ask(prompt, then=history, tools=tools)).message
        if fault := _fault(message, "open_box", "box", box):
            task.result.score, task.result.detail = depth, fault
            return
        call, box = message.tool_calls[0], task.word()
        call.call_id = call.call_id or f"call_{depth}"
        found = f"It holds a {task.random.choice(suite().nouns)}. The next box is {box}."
        history += [message, ChatMessage(speaker=SPEAKER_TOOL, call_id=call.call_id, tool_name=call.name, text=found)]
    task.result.score, task.result.at_least = task.probe.most, True
