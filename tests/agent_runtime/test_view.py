"""From the log to the prompt: pairing, the frozen prefix and compaction, on generated and recorded conversations."""

import itertools
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from terret.agent_runtime import compaction
from terret.agent_runtime.history import compacted, exchange_starts, tokens_of
from terret.agent_runtime.images import MAX_IMAGES
from terret.agent_runtime.summary import outline
from terret.agent_runtime.view import SessionView
from terret.v1 import events_pb2 as pb
from terret.v1.models_pb2 import SPEAKER_TOOL, SPEAKER_USER

TRAJECTORIES = Path(__file__).parents[3] / "shared/data/trajectories/tau_airline_gpt4o.jsonl"


def assert_paired(messages):
    owed = []
    for message in messages:
        if message.speaker == SPEAKER_TOOL:
            assert message.call_id == owed.pop(0)
        else:
            assert not owed
            owed = [call.call_id for call in message.tool_calls]
    assert not owed
    assert messages[0].speaker == SPEAKER_USER


class Log:
    """Stores events as bytes, as Postgres does, and keeps a view up to date."""

    def __init__(self, window):
        self.window, self.stored, self.view, self.ids = window, [], SessionView(), itertools.count()

    def add(self, **body):
        self.stored.append(pb.Event(run_id="run", seq=len(self.stored) + 1, **body).SerializeToString())
        self.view.apply(pb.Event.FromString(self.stored[-1]))

    def start(self, prompt):
        self.add(run_started={"prompt": prompt, "kind": pb.RUN_KIND_TURN})
        self.add(route_chosen={"model": "m", "context": self.window})

    def reply(self, text, calls):
        self.add(message={"text": text, "reasoning": "hm", "provider_data": "signed", "usage": {"estimated": True}})
        ids = [f"c{next(self.ids)}" for _ in calls]
        for call_id, (name, arguments) in zip(ids, calls, strict=True):
            self.add(tool_called={"call_id": call_id, "name": name, "arguments": arguments})
        return ids

    def finish(self, call_id, output):
        self.add(tool_finished={"call_id": call_id, "output": output, "status": pb.TOOL_STATUS_OK})

    def compact(self):
        change = compaction.plan(self.view, self.window)
        size = compaction.summary_tokens(self.view, self.window) * 3
        change.summary = outline(self.messages[: change.summarised], size)
        compaction.weigh(self.view, change)
        self.add(compacted=change)
        assert self.view.tokens == change.tokens_after

    @property
    def messages(self):
        return self.view.history.messages

    def replayed(self):
        view = SessionView()
        for data in self.stored:
            view.apply(pb.Event.FromString(data))
        return view.history.messages


texts = st.builds(str.__mul__, st.sampled_from(["ab ", "é", "🌍\n", "\0"]), st.sampled_from([0, 1, 40, 700, 5000]))
steps = st.fixed_dictionaries(
    {
        "text": texts,
        "calls": st.lists(st.tuples(texts, texts), max_size=4),
        "order": st.randoms(use_true_random=False),
        "steer": st.booleans(),
        "note": st.booleans(),
    }
)


@settings(max_examples=150)
@given(st.lists(steps, min_size=1, max_size=25), st.sampled_from([2000, 8000, 30_000]))
def test_any_log_gives_a_valid_prompt_that_only_grows_between_compactions(script, window):
    log, sent = Log(window), []
    for number, step in enumerate(script):
        if not log.stored or (log.view.run.last_word and not log.view.run.steers):
            log.start(f"request {number}.")
        while log.view.run.steers:
            log.add(context_added={"kind": pb.CONTEXT_KIND_STEERING})
        if log.view.tokens > compaction.threshold(window):
            log.compact()
            sent = []
            assert not any(message.provider_data for message in log.messages)
            assert log.view.tokens <= window

        request = [message.SerializeToString() for message in log.messages]
        assert request[: len(sent)] == sent
        assert_paired(log.messages)
        assert log.view.history.tokens == tokens_of(log.messages)
        assert any(log.view.run.requests[0] in message.text for message in log.messages)
        sent = request

        if step["steer"]:
            log.add(steered={"text": f"steer {number}."})
        ids = log.reply(step["text"], [("tool", arguments) for arguments, _ in step["calls"]])
        results = list(zip(ids, (output for _, output in step["calls"]), strict=True))
        step["order"].shuffle(results)
        for call_id, output in results:
            log.finish(call_id, output)
            if step["note"]:
                log.add(context_added={"kind": pb.CONTEXT_KIND_NOTE, "text": "a note"})
    assert log.replayed() == log.messages


def images(log, count):
    return [
        {"image_id": f"i{(n := next(log.ids))}", "name": f"<{n}>", "width": 600, "height": 600} for _ in range(count)
    ]


def shown(log):
    return [image.stored.image_id for message in log.messages for image in message.images]


def dropped_lines(log):
    return [message for message in log.messages if "Images dropped" in message.text]


counts = st.sampled_from([0, 0, 1, 3, 12])


@settings(max_examples=60)
@given(st.lists(st.tuples(counts, st.lists(counts, max_size=3), texts, st.booleans()), min_size=1, max_size=15))
def test_images_stay_within_the_limit_and_none_goes_without_a_word(script):
    log = Log(20_000)
    for uploads, reads, text, fails in script:
        if not log.stored or log.view.run.last_word:
            log.add(run_started={"prompt": "look", "kind": pb.RUN_KIND_TURN, "images": images(log, uploads)})
            log.add(route_chosen={"model": "m", "context": log.window})
        if fails:
            before = shown(log)
            log.add(model_failed={"model": log.view.route.model})
            log.add(route_chosen={"model": f"m{next(log.ids)}", "context": log.window})
            log.add(epoch_started={"model": log.view.route.model})
            assert shown(log) == before
            assert not any(message.provider_data or message.reasoning for message in log.messages)
        before = shown(log)
        if len(before) > MAX_IMAGES:
            log.add(compacted=compaction.fewer_images(log.view))
            assert shown(log)[-1] == before[-1]
            assert dropped_lines(log)
            before = shown(log)
        asked_with = set(log.view.run.images) & set(shown(log))
        if log.view.tokens > compaction.threshold(log.window):
            log.compact()
        assert asked_with <= set(shown(log))
        assert shown(log) == [image for image in before if image in shown(log)]
        assert shown(log) == before or dropped_lines(log)
        assert log.view.history.images == len(shown(log)) <= MAX_IMAGES
        assert log.view.history.tokens == tokens_of(log.messages)
        assert_paired(log.messages)
        for call_id, count in zip(log.reply(text, [("tool", "{}")] * len(reads)), reads, strict=True):
            log.add(tool_finished={"call_id": call_id, "output": text, "images": images(log, count)})
    assert log.replayed() == log.messages


@given(st.lists(st.sampled_from(["fail", "route", "explore", "reply", "budget", "limit"]), max_size=20))
def test_what_a_choice_needs_to_know_follows_from_the_log(script):
    log = Log(8000)
    log.start("request")
    fresh, stranded, left_exploring = [], False, False
    for number, step in enumerate(script):
        route = log.view.route
        if step == "fail":
            log.add(model_failed={"model": route.model})
            fresh, stranded = [*(model for model in fresh if model != route.model), route.model], True
        elif step in ("route", "explore"):
            left_exploring |= route.choice.exploring and step == "route"
            log.add(route_chosen={"model": f"m{number % 3}", "choice": {"exploring": step == "explore"}})
            stranded = False
        elif step == "reply":
            log.reply("text", [])
            fresh = []
        else:
            log.add(run_paused={"over_budget": step == "budget"})
            log.add(answered={})
            fresh = []
        run = log.view.run
        assert [failed.model for failed in run.fresh_failures] == fresh
        assert (bool(run.stranded_by), run.explored, run.paused) == (stranded, left_exploring, None)
    assert log.view.run.resumes == script.count("budget")


def play(conversation, log, before_reply):
    """Writes a recorded openai-chat conversation to the log."""
    owed = []
    for message in conversation:
        if message["role"] == "user":
            log.start(message["content"])
        elif message["role"] == "tool":
            log.finish(owed.pop(0), message["content"])
        else:
            before_reply()
            calls = [
                (call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls") or []
            ]
            owed = log.reply(message["content"] or "", calls)


@pytest.fixture(scope="module")
def conversations():
    if not TRAJECTORIES.exists():
        pytest.skip("the recorded conversations are not beside this checkout")
    return [json.loads(line)["messages"] for line in TRAJECTORIES.read_text().splitlines()]


def test_recorded_conversations_stay_paired_at_every_cut(conversations):
    for conversation in conversations:
        log = Log(200_000)
        play(conversation, log, lambda: None)
        assert [message.text for message in log.messages] == [message["content"] or "" for message in conversation]

        for cut in [*exchange_starts(log.messages), len(log.messages)]:
            assert_paired(compacted(log.messages, pb.Compacted(cleared=cut, result_bytes=50)))
            once = compacted(log.messages, compaction.summarise_up_to(log.view, 8000, cut))
            assert_paired(once)
            starts = exchange_starts(once)
            assert_paired(compacted(once, pb.Compacted(summarised=starts[len(starts) // 2])))


@pytest.mark.parametrize("window", [1000, 2500])
def test_recorded_conversations_can_be_compacted_before_every_reply(conversations, window):
    for conversation in conversations:
        log = Log(window)

        def compact(log=log):
            log.compact()
            assert_paired(log.messages)
            assert log.view.tokens <= window
            assert any(log.view.run.requests[0] in message.text for message in log.messages)

        play(conversation, log, compact)
        assert log.replayed() == log.messages
