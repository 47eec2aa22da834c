import io

import pytest

from terret.cli import slash
from terret.cli.blocks import approval_lines
from terret.cli.lines import FilePage
from terret.cli.text import CONTROL, cost
from terret.cli.transcript import Transcript
from terret.v1.approvals_pb2 import Intent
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


def approval(width=30, **intent):
    return [line.plain for line in approval_lines(Intent(**intent), "", width)]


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
    assert slash.parse(message) is None
