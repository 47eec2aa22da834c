"""Code that passes tests. The sandbox gets the arguments alone, and what comes back is compared here."""

import itertools
import re
from collections.abc import Callable
from typing import Any

import orjson

from terret.scientia_atlas.probes.suite import suite
from terret.scientia_atlas.probes.task import Task
from terret.v1.probes_pb2 import RunProbeCodeRequest

_STEPS: dict[str, Callable[[list[int], int], list[int]]] = {
    "above": lambda numbers, n: [number for number in numbers if number > n],
    "not_multiple": lambda numbers, n: [number for number in numbers if number % n != 0],
    "add_to_odd": lambda numbers, n: [number + n * (number % 2) for number in numbers],
    "times_index": lambda numbers, n: [number * index for index, number in enumerate(numbers, n)],
    "unique": lambda numbers, _: list(dict.fromkeys(numbers)),
    "running": lambda numbers, _: list(itertools.accumulate(numbers)),
    "rotate": lambda numbers, n: [numbers[(index + n) % len(numbers)] for index in range(len(numbers))],
    "chunks": lambda numbers, n: [each for at in range(0, len(numbers), n) for each in reversed(numbers[at : at + n])],
    "by_remainder": lambda numbers, n: sorted(numbers, key=lambda number: (number % n, -number)),
    "differences": lambda numbers, _: [later - earlier for earlier, later in itertools.pairwise(numbers)],
}
_STEPS_A_TASK = 4
_TEST_LENGTHS = (0, 1, 2, 3, 5, 8, 13, 21, 34, 55)


def _source(reply: str, function: str) -> str:
    """The last block that defines the function, or else the whole reply if that does."""
    blocks = [block.partition("\n")[2] for block in reply.split("```")[1::2]]
    defines = re.compile(rf"^(?:def +{function}\b|{function} *=)", re.MULTILINE)
    return next((text for text in [*reversed(blocks), reply.rpartition("</think>")[2]] if defines.search(text)), "")


async def write_and_test(task: Task, prompt: str, function: str, calls: list[list[Any]], expected: list[Any]) -> None:
    lab = task.lab
    if not lab.sandbox_works:
        # Before anything is spent. Without a sandbox, only the replies with no code in them would get a score.
        await lab.run_code(RunProbeCodeRequest(code="f = int", function="f", calls="[]"))
        lab.sandbox_works = True
    if not (source := _source((await task.ask(prompt)).message.text, function)):
        task.judge("The reply does not define the function.")
        return
    done = await lab.run_code(RunProbeCodeRequest(code=source, function=function, calls=orjson.dumps(calls).decode()))
    try:
        task.judge("" if orjson.loads(done.returned) == expected else "The function returned a wrong result.")
    except orjson.JSONDecodeError:
        task.judge("The code ran out of time." if done.timed_out else "The code failed, or went past a limit.")


async def code(task: Task) -> None:
    chance, texts = task.random, suite().code_steps
    steps = [(name, chance.randrange(2, 8)) for name in chance.sample(list(texts), _STEPS_A_TASK)]
    lists = [[chance.randrange(-20, 40) for _ in range(length)] for length in _TEST_LENGTHS]
    expected = lists
    for name, n in steps:
        expected = [_STEPS[name](numbers, n) for numbers in expected]
    function = task.word()
    described = "\n".join(f"{place}. {texts[name].format(n=n)}" for place, (name, n) in enumerate(steps, 1))
    prompt = task.probe.prompt.format(function=function, steps=described)
    await write_and_test(task, prompt, function, [[numbers] for numbers in lists], expected)
