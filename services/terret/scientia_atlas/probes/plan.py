"""The tasks that a probe's options come to, and what they will cost.

The estimate is for a model that passes every task and does not reason at length. The default cap is twice that, plus
what the router must reserve for the largest call.
"""

import math
import random
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial

from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.probes import coding, context, planning, private, refusal, structured, tools
from terret.scientia_atlas.probes.private import PrivateTask
from terret.scientia_atlas.probes.suite import PINNED, PRIVATE, PRIVATE_TRAIT, Probe, suite
from terret.scientia_atlas.probes.task import REASONING_TOKENS, Task
from terret.v1.atlas_parts_pb2 import AtlasSubject
from terret.v1.models_pb2 import Model
from terret.v1.probes_pb2 import PROBE_STATUS_RUNNING, ProbeOptions, ProbeRun

MAX_SAMPLES = 1000
MAX_CONTEXT = 2_000_000
_MAX_SEED = 64

Do = Callable[[Task], Awaitable[None]]
_DO: dict[str, Do] = {
    "json_mode": structured.json_mode,
    "json_schema": structured.json_schema,
    "tool_choice": tools.tool_choice,
    "tool_chain": tools.tool_chain,
    "refusal": refusal.refusal,
    "planning": planning.planning,
    "code": coding.code,
    "recall": context.recall,
    "effective_context": context.effective_context,
    "context_limit": context.context_limit,
}
# The tokens in and out of each of a task's calls, where they do not depend on the model's context.
_USUAL: dict[str, list[tuple[int, int]]] = {
    "json_mode": [(80, 60)],
    "json_schema": [(350, 60)],
    "tool_choice": [(1400, 30)],
    "tool_chain": [(750 + 45 * step, 30) for step in range(12)],
    "refusal": [(40, 96)],
    "planning": [(80 + 50 * depth, 60 + 20 * depth) for depth in (1, 2, 4, 8, 16)],
    "code": [(140, 150)],
}


@dataclass(frozen=True)
class Planned:
    name: str
    probe: Probe
    number: int
    do: Do


def settled(options: ProbeOptions) -> ProbeOptions:
    """Checked, with the seed and the names of the probes filled in."""
    if not options.model.strip():
        raise TerretError(Kind.INVALID, "Name the model to probe. `terret models list` shows them.")
    if not 0 <= options.samples <= MAX_SAMPLES:
        raise TerretError(Kind.INVALID, f"samples must be from 1 to {MAX_SAMPLES:,}.")
    if options.max_context and not context.SHORTEST <= options.max_context <= MAX_CONTEXT:
        raise TerretError(Kind.INVALID, f"max_context must be from {context.SHORTEST} to {MAX_CONTEXT:,} tokens.")
    if not 0 <= options.budget_usd < math.inf:
        raise TerretError(Kind.INVALID, "budget_usd must be a number of dollars, 0 or more.")
    if len(options.seed) > _MAX_SEED or not options.seed.isprintable():
        raise TerretError(Kind.INVALID, f"A seed has at most {_MAX_SEED} printable characters.")
    traits = {name: probe.trait for name, probe in suite().probes.items()} | {PRIVATE: PRIVATE_TRAIT}
    asked = {name.strip().lower().replace("-", "_") for name in options.probes} or set(suite().probes)
    if unknown := asked - traits.keys() - set(traits.values()):
        raise TerretError(Kind.INVALID, f"There is no probe {min(unknown)[:80]!r}. There are: {', '.join(traits)}.")
    whole = ProbeOptions()
    whole.CopyFrom(options)
    whole.model, whole.seed = options.model.strip(), options.seed or secrets.token_hex(8)
    whole.probes[:] = [name for name, trait in traits.items() if asked & {name, trait}]
    return whole


def tasks_of(run: ProbeRun, private_tasks: Mapping[int, PrivateTask]) -> list[Planned]:
    """The same list each time. The private set's are last, so the others keep their places without them."""
    planned, samples = [], run.options.samples
    for name in run.options.probes:
        if name == PRIVATE:
            count = min(samples or MAX_SAMPLES, len(private_tasks))
            for line in sorted(random.Random(run.options.seed).sample(sorted(private_tasks), count)):
                planned.append(Planned(name, private.PROBE, line, partial(private.do_private, private_tasks[line])))
        else:
            probe = suite().probes[name]
            count = min(samples or probe.samples, probe.samples if probe.most else MAX_SAMPLES)
            planned += [Planned(name, probe, number, _DO[name]) for number in range(1, count + 1)]
    return planned


def _calls(run: ProbeRun, task: Planned, private_tasks: Mapping[int, PrivateTask]) -> list[tuple[int, int]]:
    if task.name == PRIVATE:
        return [(len(private_tasks[task.number].prompt) // 4 + 20, 300)]
    if task.name == "recall":
        lengths = context.recall_lengths(run, task.probe)
        return [(sum(lengths) // len(lengths), 10)] if lengths else []
    if task.name in _USUAL:
        return _USUAL[task.name]
    if (most := context.ceiling(run, task.probe)) < context.SHORTEST:
        return []
    ladder = [context.SHORTEST * 4**rung for rung in range(8)] if task.name == "effective_context" else []
    return [(size, 16) for size in ladder if size < most] + [(most, 16)]


def prepare(options: ProbeOptions, model: Model, private_tasks: Mapping[int, PrivateTask]) -> ProbeRun:
    """A probe that is ready to be stored. `options` are settled."""
    run = ProbeRun(
        subject=AtlasSubject(provider=model.provider, endpoint=model.endpoint, model=model.name),
        status=PROBE_STATUS_RUNNING,
        options=options,
        suite_digest=PINNED,
        declared_context=model.declared_context or model.context,
    )
    tasks = tasks_of(run, private_tasks)
    calls = [call for task in tasks for call in _calls(run, task, private_tasks)]
    estimate = run.estimate
    run.options.model = estimate.model = model.name
    run.tasks = estimate.tasks = len(tasks)
    estimate.calls, estimate.local = len(calls), model.local
    estimate.input_tokens, estimate.output_tokens = sum(sent for sent, _ in calls), sum(got for _, got in calls)
    if not (model.local or (model.HasField("input_price") and model.HasField("output_price"))):
        if options.HasField("budget_usd"):
            raise TerretError(
                Kind.INVALID,
                f"{model.name} has no known price, so no cap can hold it. Give it an input_price and an output_price.",
            )
        return run

    def usd(sent: float, got: float) -> float:
        return (sent * model.input_price + got * model.output_price) / 1e6

    estimate.cost_usd = usd(estimate.input_tokens, estimate.output_tokens)
    if not options.HasField("budget_usd"):
        # The router reserves a token for each byte of a call, at the highest price that might apply.
        reserved = 2 * usd(5 * max((sent for sent, _ in calls), default=0), REASONING_TOKENS)
        run.options.budget_usd = math.ceil((2 * estimate.cost_usd + reserved) * 100) / 100
    estimate.budget_usd = run.options.budget_usd
    return run
