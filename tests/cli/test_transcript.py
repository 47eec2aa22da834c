import io

import pytest

from terret.cli.lines import FilePage
from terret.cli.requests import approval_lines
from terret.cli.slash import table
from terret.cli.text import CONTROL, cost
from terret.cli.transcript import Transcript
from terret.v1.approvals_pb2 import Assessment, Intent
from terret.v1.events_pb2 import Event, RunFinished


def shown(*events):
    file = io.StringIO()
    transcript = Transcript(FilePage(file))
    for event in events:
        transcript.add(Event(**event))
    return file.getvalue()


def delta(offset, text, message_id="m"):
    return {"text_delta": {"message_id": message_id, "offset": offset, "text": text}}


WHOLE = {"message": {"message_id": "m", "text": "one\n\ntwo\n\nthree"}}


@pytest.mark.parametrize(
    "deltas",
    [
        [],
        [delta(0, "one\n\ntwo\n"), delta(9, "\nthree")],
        [delta(0, "one\n\ntwo\n"), delta(0, "one\n"), delta(4, "\ntwo\n\nth")],
        [delta(5, "two\n\n")],
        [delta(0, "one\n\n"), delta(10, "three")],
    ],
    ids=["none", "all", "repeated", "late", "gap"],
)
def test_a_message_shows_once_whatever_became_of_its_deltas(deltas):
    assert shown(*deltas, WHOLE) == "one\n\ntwo\n\nthree\n"


def test_a_reset_drops_unprinted_text_and_owns_up_to_printed_text():
    reset = {"message_reset": {"message_id": "old"}}
    assert shown(delta(0, "wrong", "old"), reset, WHOLE) == shown(WHOLE)
    assert "wrong\n\n! The reply above broke off" in shown(delta(0, "wrong\n\nand\n", "old"), reset, WHOLE)


def test_a_folded_diff_says_how_to_get_the_rest():
    diff = "--- a\n+++ b\n@@ -0,0 +1,100 @@\n" + "+line\n" * 100
    assert "84 more lines (terret runs show r --full)" in shown({"run_id": "r", "tool_finished": {"diff": diff}})


def approval(width=30, assessment=None, **intent):
    return [line.plain for line in approval_lines(Intent(**intent), "", Assessment(**assessment or {}), width)]


def test_an_approval_spells_out_what_cannot_be_seen():
    text = "".join(approval(200, command="rm x\r\x1b[2Kls \u202ea\u200b\u00a0\ufe0f\U000e0041", opens=["a\nb\x07"]))
    assert r"rm x\r\x1b[2Kls \u202ea\u200b\xa0\ufe0f\U000e0041" in text
    assert r"Opens a\nb\x07" in text
    assert not CONTROL.search(text)


def test_an_approval_keeps_every_character_within_the_width():
    command = "echo " + "漢字 " * 40 + " " * 70 + "; rm x"
    lines = approval(command=command)
    assert "".join(line[6:] for line in lines[1:]) == command
    assert max(map(len, lines)) <= 30


def test_changed_lines_that_look_like_a_diffs_header_are_shown():
    lines = approval(diff="--- a\n+++ b\n@@ -4,2 +4,2 @@\n keep\n--- old\n+++ new\n", summary="Edit a")
    assert lines[1:] == ["┃   4  keep", "┃   5 --- old", "┃   5 +++ new"]


@pytest.mark.parametrize(
    "spent, words",
    [
        ({"cost_usd": 1.5}, "$1.50"),
        ({"cost_usd": 0.00001}, "<$0.0001"),
        ({"cost_usd": 0.02, "estimated": True}, "~$0.0200"),
        ({"unpriced": True}, "price unknown"),
        ({"cost_usd": 2, "unpriced": True}, "$2.00 + unpriced calls"),
    ],
)
def test_a_cost_says_what_is_not_known(spent, words):
    assert cost(RunFinished(**spent)) == words


@pytest.mark.parametrize(
    "message", ["/usr/bin", "/usr/bin is full", "/tmp", "/data is full", "/clear the cache", "a /help"]
)
def test_a_message_may_begin_with_a_slash(message):
    assert table.parse(message) is None


def test_a_review_names_its_risk_concerns_and_what_would_be_remembered():
    assessment = {"tier": "TIER_REVIEW", "risk": "RISK_HIGH", "concerns": ["deletes\n\x1b"], "remembers": ["rm \u202e"]}
    text = "\n".join(approval(80, assessment, command="rm -r a"))
    for words in "REVIEW, HIGH RISK", r"! Deletes\n\x1b", r"rm \u202e":
        assert words in text


CALLED = {"tool_called": {"call_id": "c", "name": "shell", "arguments": '{"command": "make all"}'}}


def test_an_unknown_outcome_stands_out_with_what_is_known():
    result = {"call_id": "c", "status": "TOOL_STATUS_UNKNOWN", "output": "For the model.\nThese files changed: a."}
    text = shown(CALLED, {"tool_finished": result})
    assert "? Shell make all\n  ! Outcome unknown" in text
    assert "These files changed: a." in text


def test_an_expired_or_edited_decision_is_told():
    assert "Expired: nobody decided" in shown(CALLED, {"approval_decided": {"call_id": "c", "expired": True}})
    edited = {"approval_decided": {"call_id": "c", "approved": True, "arguments": '{"command": "make one"}'}}
    done = {"tool_finished": {"call_id": "c", "status": "TOOL_STATUS_OK"}}
    assert shown(CALLED, edited, done) == "· Approved with edits\n● Shell make one\n"


def test_steering_messages_show_where_the_model_got_them():
    given = {"context_added": {"kind": "CONTEXT_KIND_STEERING"}}
    sent = [{"answered": {"text": "to a pause"}}, {"steered": {"text": "second"}}, {"steered": {"text": "unread"}}]
    text = shown(*sent, given, WHOLE, given, {"run_finished": {"status": "RUN_STATUS_CANCELLED"}})
    assert text.startswith("❯ to a pause\n\none\n\ntwo\n\nthree\n\n❯ second\n\n❯ unread\n\n· The run ended before")


def test_during_a_turn_only_harmless_commands_pass_what_waits():
    assert table.first_at_once(["/clear", "hello", "/cost"]) == 2
    assert table.first_at_once(["/undo", "/exit"]) is None
