"""Long sessions on a small window, against a provider that rejects what a real one would."""

import json

import pytest

from tests.support.provider import Raw, call
from tests.support.strict import Strict

WINDOW = 8000


@pytest.fixture
def pages(workspace):
    for number in range(50):
        (workspace / f"{number}.txt").write_text(f"Page {number} of the ledger. " * 70)


def reader(steps, first=()):
    """Makes the `first` calls, then reads pages, then answers."""

    def act(step):
        if step <= len(first):
            return first[step - 1]
        return call("read_file", path=f"{step % 50}.txt") if step <= steps else "All read."

    return act


@pytest.mark.timeout(300)
@pytest.mark.slow
async def test_a_thousand_steps_fit_a_small_window(user, provider, workspace, pages):
    provider.always(model := Strict(WINDOW, reader(1000)))

    events = await user.run(workspace, "Audit the ledger, code QX-7.", model="lab/narrow")

    assert (events.status, events.results, model.rejected) == ("completed", ["ok"] * 1000, [])
    assert all("code QX-7" in json.dumps(request) for request in model.steps)
    assert len({json.dumps([request["messages"][0], request["tools"]]) for request in model.steps}) == 1
    compactions = events.of("compacted")
    assert not compactions[0]["summarised"], "old tool output goes first"
    assert 0 < len(model.summaries) < len(compactions) < 250
    assert events.one("run_finished")["output_tokens"] == 20 * (1001 + len(model.summaries))


async def test_dropped_output_stays_readable(user, provider, workspace, pages):
    first = call("read_file", path="1.txt")
    reads = [first, *(call("read_file", path=f"{n}.txt") for n in range(2, 14))]
    provider.always(model := Strict(WINDOW, reader(0, [*reads, call("read_output", call_id=first["id"])])))

    await user.run(workspace, model="lab/narrow")

    assert f'read_output with call_id "{first["id"]}"' in model.last
    assert model.steps[-1]["messages"][-1]["content"] == (workspace / "1.txt").read_text()


async def test_the_rules_survive_a_useless_summary(user, provider, workspace, pages):
    (workspace / "vendor").mkdir()
    (workspace / "vendor/AGENTS.md").write_text("Leave vendor/ alone.")
    (workspace / "vendor/a.txt").write_text("a")
    opening = [
        call("todo", items=[{"text": "Count the pages", "status": "in_progress"}]),
        call("read_file", path="vendor/a.txt"),
        call("shell", command="rm -r drafts"),
    ]
    provider.always(model := Strict(WINDOW, reader(150, opening), summarise=lambda _: "continue"))

    run = await user.start(workspace, "Audit the ledger, code QX-7.", model="lab/narrow")
    asked = await user.until(run, "approval_requested")
    await user.post(f"/v1/approvals/{asked['approval_id']}/deny", reason="It is a long story. " * 40 + "Keep drafts/.")
    events = await user.finish(run, approve=None)

    assert sum(bool(event["summarised"]) for event in events.of("compacted")) >= 2
    for kept in (
        "Leave vendor/ alone.",
        "[>] Count the pages",
        "rm -r drafts",
        "The user denied",
        "Keep drafts/.",
        "code QX-7",
    ):
        assert model.last.count(kept) == 1


@pytest.mark.parametrize("failure", [Raw([b"{}"], 400), ""])
async def test_an_outline_stands_in_when_the_model_writes_no_summary(user, provider, workspace, pages, failure):
    provider.always(model := Strict(WINDOW, reader(80), summarise=lambda _: failure))

    events = await user.run(workspace, model="lab/narrow")

    assert (events.status, model.rejected) == ("completed", [])
    assert "Call: read_file" in model.last
    assert "outline" in events.of("notice")[0]["text"]


async def test_huge_steps_do_not_overflow(user, provider, workspace):
    flood = [call("shell", command=f"yes {n} | head -c 2000000", read_only=True) for n in range(8)]
    write = call("write_file", path="big.txt", content="many words " * 9000)
    provider.always(model := Strict(WINDOW, reader(0, [flood, write, call("list_files")]), characters_a_token=4.5))

    events = await user.run(workspace, mode="accept-all", model="lab/narrow")

    assert (events.status, model.rejected) == ("completed", [])
    assert sum(message["role"] == "tool" for message in model.steps[1]["messages"]) == 8


async def test_reported_usage_corrects_the_count(user, provider, workspace, pages):
    compactions = {}
    for density in 2.2, 5:
        provider.always(model := Strict(WINDOW, reader(40), characters_a_token=density))
        events = await user.run(workspace, model="lab/narrow")
        assert (events.status, model.rejected) == ("completed", []), events[-1]["error"]
        compactions[density] = len(events.of("compacted"))

    assert compactions[2.2] > 2 * compactions[5]


async def test_a_run_recovers_from_a_window_smaller_than_declared(user, provider, workspace, pages):
    provider.always(model := Strict(WINDOW, reader(80)))

    events = await user.run(workspace, model="lab/coder")

    assert (events.status, len(events.results)) == ("completed", 80)
    assert 1 <= len(model.rejected) <= 2, "the real window is remembered"


async def test_a_long_history_is_summarised_in_pieces_for_a_smaller_model(user, provider, workspace):
    provider.always(Strict(200_000, lambda step: f"Chapter {step}. " + "Words follow words. " * 400))
    session_id = (await user.run(workspace))[0]["session_id"]
    for _ in range(7):
        await user.run(workspace, "Next.", session_id=session_id)
    provider.always(model := Strict(WINDOW, lambda _: "The end.", summarise=lambda piece: f"Summary {piece}."))

    events = await user.run(workspace, "Finish.", session_id=session_id, model="lab/narrow")

    assert (events.status, model.rejected) == ("completed", [])
    assert all(f"Chapter {number}." in json.dumps(model.summaries) for number in range(1, 9))
    assert "Summary 1." in json.dumps(model.summaries[1])
    assert f"Summary {len(model.summaries)}." in model.last


async def test_compactions_that_free_too_little_stop_the_run(user, provider, workspace):
    for number in range(50):
        (workspace / f"{number}.txt").write_text(f"Page {number}. " * 30)
    provider.always(model := Strict(WINDOW, reader(200)))

    events = await user.run(workspace, "Keep this in mind. " * 830, model="lab/narrow")

    assert "freed too little" in events.one("run_finished")["error"]
    assert (len(events.of("compacted")), model.rejected) == (2, [])


async def test_a_request_that_cannot_fit_fails_at_once_and_the_session_goes_on(user, provider, workspace):
    provider.always(model := Strict(WINDOW, lambda _: "Fine."))

    events = await user.run(workspace, "Far too long. " * 20_000, model="lab/narrow")

    assert "context is full" in events.one("run_finished")["error"]
    assert (await user.run(workspace, "Shorter.", session_id=events[0]["session_id"])).status == "completed"
    assert not model.rejected
