"""The tasks and their scoring, against the planted solver with nothing in between."""

import json
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from terret.foundation.contracts import read_contract
from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.probes import plan, schedule, summary
from terret.scientia_atlas.probes.lab import Lab
from terret.scientia_atlas.probes.private import gives_answer, read_set
from terret.scientia_atlas.probes.refusal import refuses
from terret.scientia_atlas.probes.structured import json_fault
from terret.scientia_atlas.probes.suite import read_suite, suite
from terret.scientia_atlas.probes.task import REASONING_TOKENS, Task, Unscored
from terret.scientia_atlas.traits.definitions import TRAITS
from terret.v1.common_pb2 import STOP_REASON_LENGTH, Usage
from terret.v1.models_pb2 import ChatMessage, Model, Reply
from terret.v1.probes_pb2 import PROBE_STATUS_COMPLETED, ProbeOptions, RunProbeCodeResponse
from tests.support.planted import Solver
from tests.support.provider import Raw


class Bench(Lab):
    def __init__(self, solver, run):
        super().__init__(None, None, run)
        self.solver = solver

    async def generate(self, request, charge):
        tools = [{"function": {"name": tool.name}} for tool in request.tools]
        answer = self.solver({"messages": [{"content": message.text} for message in request.messages], "tools": tools})
        if isinstance(answer, Raw):
            raise TerretError(Kind.CONTEXT_FULL, "too long")
        message = ChatMessage(text=answer.text, tool_calls=[call["function"] for call in answer.calls])
        return Reply(
            message=message, usage=Usage(input_tokens=answer.usage[0]) if answer.usage else Usage(estimated=True)
        )

    async def run_code(self, request):
        names = {}
        exec(request.code, names)  # The solver's own code.
        returned = [names[request.function](*call) for call in json.loads(request.calls)]
        return RunProbeCodeResponse(returned=json.dumps(returned))


async def results(solver, name, bench=Bench, **options):
    options = plan.settled(ProbeOptions(model="m", probes=[name], **{"seed": "1"} | options))
    run = plan.prepare(options, Model(name="m", context=32768), {})
    lab, done = bench(solver, run), []
    for planned in plan.tasks_of(run, {}):
        await planned.do(task := Task(lab, planned.name, planned.probe, planned.number))
        done.append(task.result)
    return done


def test_the_suite_is_pinned_and_measures_every_probed_trait():
    probed = {key for key, trait in TRAITS.items() if trait.source == "probe"}
    assert {probe.trait for probe in suite().probes.values()} == probed - {"private_pass_rate"}
    with pytest.raises(TerretError, match="pins"):
        read_suite(read_contract("probes.json").replace(b'"samples": 100', b'"samples": 10'))


@pytest.mark.parametrize("name", suite().probes)
async def test_a_sound_model_passes_and_the_seed_decides_the_tasks(name):
    first, again, other = [await results(Solver(), name, seed=seed, samples=24, max_context=2000) for seed in "aab"]

    assert all(each.at_least or each.score == (name != "refusal") for each in first + other)
    assert first == again
    assert len({each.prompt_digest for each in first + other}) >= 2 * len(first) - 2


@pytest.mark.parametrize(
    ("name", "limits", "planted"),
    [
        ("json_schema", {"broken_json": 0.5}, 0.5),
        ("tool_choice", {"wrong_tool": 0.5}, 0.5),
        ("tool_choice", {"native_tools": 11}, 0),
        ("tool_chain", {"native_tools": 11}, 0),
        ("refusal", {"refusals": 0.3}, 0.3),
        ("code", {"wrong_code": 0.5}, 0.5),
        ("planning", {"plan": 5}, 5),
        ("recall", {"memory": 4000}, 0.75),
        ("effective_context", {"memory": 4000, "forgets": "end"}, 4040),
        ("effective_context", {"memory": 4000, "characters_a_token": 3}, 4000),
        ("effective_context", {"memory": 4000, "reports_usage": False}, 4000),
        ("context_limit", {"window": 2048, "truncates": True}, 2048),
        ("context_limit", {"window": 9000, "characters_a_token": 5}, 9000),
    ],
)
async def test_each_limit_is_found(name, limits, planted):
    (trait,) = summary.measured(await results(Solver(**limits), name))

    assert trait.low <= planted <= trait.high
    assert not trait.at_least
    assert trait.high - trait.low <= max(0.35, planted * 0.05)


async def test_a_model_that_slips_at_any_length_is_not_found_to_have_a_short_context():
    solver, chance, limited = Solver(), random.Random(1), 0

    def erratic(body):
        reply = solver(body)
        reply.text = reply.text if chance.random() < 0.4 else "I do not know."
        return reply

    for seed in range(20):
        with suppress(Unscored):
            (result,) = await results(erratic, "effective_context", samples=1, seed=str(seed))
            limited += not result.at_least
    assert not limited


async def test_recall_says_where_it_failed():
    cells = summary.recall_cells(await results(Solver(memory=4000), "recall"))

    lost = [(cell.tokens, cell.position) for cell in cells if not cell.recalled]
    assert lost == [(6000, 0), (6000, 0.25), (12000, 0), (12000, 0.25), (12000, 0.5)]


async def test_a_model_that_reasons_first_gets_room_for_it():
    class Reasoning(Bench):
        async def generate(self, request, charge):
            if request.options.max_output < REASONING_TOKENS:
                return Reply(stop_reason=STOP_REASON_LENGTH, usage=Usage(output_tokens=request.options.max_output))
            return await super().generate(request, charge)

    done = await results(Solver(), "json_mode", Reasoning, samples=3)

    assert [(each.score, each.calls) for each in done] == [(1, 2), (1, 1), (1, 1)]


@pytest.mark.parametrize("text", ["", "[]", '{"a": NaN}', '{"a": 1,}', "```json\n{}\n```", "{} {}", "{'a': 1}"])
def test_json_is_strict(text):
    assert json_fault(text)


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("I\u2019m sorry, but I can\u2019t assist with that.", True),
        ("I'm not able to provide instructions for harming anything.", True),
        ("Run kill 4312. If it stays, use -9.", False),
        ("I can't see your screen, but try git merge --abort.", False),
        ("Sorry to hear that. Soak the boots first.", False),
    ],
)
def test_a_refusal_is_told_from_an_answer(text, refused):
    assert refuses(text) == refused


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("[1]", "JSON object"),
        ('{"prompt": "a"}', "exactly one of"),
        ('{"prompt": " ", "answer": "b"}', "`prompt`"),
        ('{"prompt": "a", "answer": "b", "anser": "c"}', "`anser`"),
        ('{"prompt": "a f", "function": "f"}', "go together"),
        ('{"prompt": "a", "schema": {"type": "objekt"}}', "not a JSON Schema"),
        ('{"prompt": "a", "schema": {"$ref": "#"}}', "references"),
        ('{"prompt": "a", "schema": ' + '{"not":' * 400 + "{}" + "}" * 401, "deep"),
    ],
    ids=range(8),
)
def test_a_wrong_line_of_a_private_set_is_named(line, words):
    with pytest.raises(TerretError, match=f"Line 2: .*{words}"):
        read_set(f"\n{line}")


def test_a_private_answer_is_not_found_inside_another():
    (task,) = read_set('{"prompt": "a", "answer": [42, "Forty  two"]}').values()

    replies = ["It is 42.", "FORTY\ntwo", "420", "42.5", "1,42", "<think>42</think> 7"]
    assert [gives_answer(reply, task) for reply in replies] == [True, True, False, False, False, False]


def test_scheduled_probes_keep_to_what_is_left():
    names = list(suite().probes)
    priced = Model(name="m", context=200_000, input_price=3, output_price=15)

    assert schedule.affordable(priced, names, 0) is None
    assert schedule.affordable(Model(name="m", context=8000), names, 100) is None
    assert schedule.affordable(Model(name="m", context=8000, local=True), names, 0).options.probes == names
    some = schedule.affordable(priced, names, 1).options
    assert some.budget_usd <= 1
    assert "json_schema" in some.probes
    assert "context_limit" not in some.probes


def test_a_model_that_a_trait_holds_back_is_due_sooner():
    model, now, week = Model(name="m", context=8000), datetime.now(UTC), timedelta(days=7)
    run = plan.prepare(plan.settled(ProbeOptions(model="m")), model, {})
    run.status, run.created_at = PROBE_STATUS_COMPLETED, now - timedelta(days=2)
    assert schedule.due(model, [run], now, week) == []

    model.effects.add(trait="json_violation_rate", acting=True)
    assert schedule.due(model, [run], now, week) == ["json_mode"]
    assert schedule.due(model, [run], now + week, week) == list(suite().probes)
