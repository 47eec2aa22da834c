"""A private set: the file that an admin writes, and how its tasks are scored.

If a prompt matches `privacy.patterns`, the model must be local. Only an admin sees each task's result. Others get the
number of passes and a salted digest of the set.
"""

import re
from typing import Annotated, Any, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError, model_validator

from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.probes.coding import write_and_test
from terret.scientia_atlas.probes.structured import json_fault
from terret.scientia_atlas.probes.suite import PRIVATE_TRAIT, Probe
from terret.scientia_atlas.probes.task import Task

MAX_BYTES = 2 << 20
MAX_TASKS = 1000
_ERRORS_SHOWN = 5
PROBE = Probe(trait=PRIVATE_TRAIT, description="", samples=MAX_TASKS, max_output=2048, prompt="")

_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, serialize_by_alias=True)


class CodeTest(_Strict):
    arguments: list[Any]
    returns: Any


class PrivateTask(_Strict):
    prompt: _Words
    answer: list[_Words] = []
    exact: bool = False
    reply_schema: dict[str, Any] | None = Field(None, alias="schema")
    function: str = Field("", pattern=r"^([A-Za-z_][A-Za-z0-9_]*)?$")
    tests: list[CodeTest] = []

    @model_validator(mode="after")
    def _scored_one_way(self) -> Self:
        if bool(self.answer) + (self.reply_schema is not None) + bool(self.function or self.tests) != 1:
            raise ValueError("give exactly one of `answer`, `schema`, or `function` with `tests`")
        if bool(self.function) != bool(self.tests):
            raise ValueError("`function` and `tests` go together")
        if self.function not in self.prompt:
            raise ValueError("the prompt does not name the `function`")
        return self


# By line.
TASKS = TypeAdapter(dict[int, PrivateTask])


def read_set(text: str) -> dict[int, PrivateTask]:
    if len(text.encode()) > MAX_BYTES:
        raise TerretError(Kind.TOO_LARGE, f"A private set may have {MAX_BYTES >> 20} MiB.")
    numbered = enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), 1)
    lines = {number: line for number, line in numbered if line.strip()}
    if not 1 <= len(lines) <= MAX_TASKS:
        raise TerretError(
            Kind.INVALID, f"A private set has 1 to {MAX_TASKS:,} tasks, one a line, and this has {len(lines):,}."
        )
    tasks, errors = {}, []
    for number, line in lines.items():
        try:
            tasks[number] = _read_task(line)
        except ValueError as error:
            errors.append(f"Line {number}: {error}.")
    if len(errors) > _ERRORS_SHOWN:
        errors[_ERRORS_SHOWN:] = [f"{len(errors) - _ERRORS_SHOWN:,} more lines are wrong."]
    if errors:
        raise TerretError(Kind.INVALID, "\n".join(["Nothing was added.", *errors]))
    return tasks


def _read_task(line: str) -> PrivateTask:
    try:
        fields = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        cause = f"it is not JSON at column {error.colno} ({error.msg})"
        raise ValueError(f"{cause}. Each task is one object, on one line") from None
    if not isinstance(fields, dict):
        raise ValueError("a task must be a JSON object")
    fields = {name.lower(): value for name, value in fields.items()}
    if not isinstance(fields.get("answer", []), list):
        fields["answer"] = [fields["answer"]]
    try:
        task = PrivateTask.model_validate(fields)
        task.model_dump_json()
    except ValidationError as error:
        fault = error.errors()[0]
        said = fault["msg"].removeprefix("Value error, ")
        raise ValueError(f"`{'.'.join(map(str, fault['loc']))}`: {said}" if fault["loc"] else said) from None
    except ValueError:
        raise ValueError("it is nested too deeply") from None
    if task.reply_schema:
        _check_schema(task.reply_schema)
    return task


def _check_schema(schema: dict[str, Any]) -> None:
    from jsonschema import Draft202012Validator, SchemaError

    if re.search(rb'"\$(ref|dynamicRef)":', orjson.dumps(schema)):
        raise ValueError("`schema` cannot have references. Write them out")
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"`schema` is not a JSON Schema, at {error.json_path}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def gives_answer(reply: str, private: PrivateTask) -> bool:
    """An answer is not found inside a longer word or number."""
    said = " ".join(reply.rpartition("</think>")[2].casefold().split())
    answers = [" ".join(answer.casefold().split()) for answer in private.answer]
    if private.exact:
        return said.removesuffix(".") in (answer.removesuffix(".") for answer in answers)
    return any(re.search(rf"(?<!\w)(?<!\d[.,]){re.escape(answer)}(?!\w|[.,]\d)", said) for answer in answers)


async def do_private(private: PrivateTask, task: Task) -> None:
    if private.function:
        calls, expected = [test.arguments for test in private.tests], [test.returns for test in private.tests]
        await write_and_test(task, private.prompt, private.function, calls, expected)
    elif private.reply_schema is not None:
        reply = await task.ask(private.prompt, schema=orjson.dumps(private.reply_schema).decode())
        task.judge(json_fault(reply.message.text, private.reply_schema))
    else:
        reply = await task.ask(private.prompt)
        task.judge("" if gives_answer(reply.message.text, private) else "It did not give the answer.")
