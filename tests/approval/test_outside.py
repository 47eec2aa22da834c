"""What modes and rules make of a search or a fetch that leaves Terret."""

import pytest

from terret.approval import rules
from terret.approval.binding import objection
from terret.approval.policy import judge
from terret.foundation.errors import TerretError
from terret.v1 import approvals_pb2 as pb
from terret.v1.common_pb2 import MODE_ACCEPT_ALL, MODE_ASK
from tests.approval.test_policy import judged, read, rule, shell, verdict

SEARCH = pb.Intent(tool="search_papers", access=pb.ACCESS_READ, outside=True)


def fetch(host):
    return pb.Intent(tool="fetch_page", access=pb.ACCESS_READ, outside=True, host=host)


def test_a_search_asks_unless_a_person_chose_research_or_accept_all_and_a_host_always_asks():
    modes = "ask", "accept-edits", "plan", "accept-all"
    assert [verdict(SEARCH, mode=mode) for mode in modes] == ["ask", "ask", "ask", "allow"]
    assert verdict(SEARCH, searches_approved=True) == "allow"
    assert {verdict(fetch("a.example"), mode=mode, searches_approved=True) for mode in modes} == {"ask"}


def test_rules_and_the_label_come_before_consent():
    assert verdict(SEARCH, rule("ask", tool="outside", team=True), searches_approved=True) == "ask"
    assert verdict(SEARCH, rule("deny", tool="search_papers"), searches_approved=True) == "deny"
    assert verdict(SEARCH, rule("allow", tool="outside"), searches_approved=True, local_only=True) == "deny"
    assert verdict(fetch("a.example"), workspace_rules='[[deny]]\nhost = "a.example"') == "deny"


def test_no_other_rule_opens_a_host_and_a_host_opens_nothing_else():
    broad = rule("allow", tool="read"), rule("allow", path="*"), rule("allow", "*", network=True)
    assert verdict(fetch("a.example"), *broad) == verdict(SEARCH, *broad) == "ask"
    assert verdict(shell("make"), rule("allow", host="a.example")) == "ask"
    assert verdict(SEARCH, rule("allow", host="a.example")) == "ask"
    assert verdict(read("a.txt"), rule("deny", host="a.example")) == "allow"


@pytest.mark.parametrize(
    ("pattern", "host", "allows", "denies"),
    [
        ("A.Example.", "a.example", True, True),
        ("a.example", "www.a.example", False, False),
        ("*.a.example", "x.y.a.example", True, True),
        ("*.a.example", "a.example", True, True),
        ("*.a.example", "nota.example", False, False),
        ("a.example", "a.example:8443", False, True),
        ("a.example:8443", "a.example", False, False),
        ("a.example:443", "a.example", True, True),
        ("[2001:DB8:0::1]:81", "[2001:db8::1]:81", True, True),
    ],
)
def test_a_rule_names_a_host(pattern, host, allows, denies):
    assert (verdict(fetch(host), rule("allow", host=pattern)) == "allow") == allows
    assert (verdict(fetch(host), rule("deny", host=pattern)) == "deny") == denies


@pytest.mark.parametrize(
    "fields",
    [
        *({"host": host} for host in ("https://a.example", "a.example/docs", "*", "a.*.example", "bücher.example")),
        {"host": "a.example", "command": "curl *"},
        {"host": "a.example", "tool": "search_web"},
        {"path": "docs", "tool": "outside"},
    ],
)
def test_a_rule_that_could_not_match_is_refused(fields):
    with pytest.raises(TerretError):
        rule("deny", **fields)


def test_an_approval_is_remembered_for_its_host_or_tool_unless_the_teams_highest_mode_forbids_it():
    assert [*map(rules.describe, judged(fetch("a.example:81")).offered)] == ["allow fetching pages from a.example:81"]
    assert [*map(rules.describe, judged(SEARCH).offered)] == ["allow searching the scholarly indexes"]
    call = pb.CheckCallRequest(intent=SEARCH, mode=MODE_ACCEPT_ALL)
    held = judge(call, [rule("allow", tool="outside")], MODE_ASK)
    assert (held.explanation.verdict, held.offered) == (pb.VERDICT_ASK, [])


def test_an_edited_address_keeps_to_the_approved_host():
    approval = pb.Approval(status=pb.APPROVAL_STATUS_APPROVED, intent=fetch("a.example"))
    assert not objection(pb.CheckCallRequest(intent=fetch("a.example")), approval)
    assert "the host b.example" in objection(pb.CheckCallRequest(intent=fetch("b.example")), approval)


def test_a_skill_can_narrow_fetching_to_a_domain():
    limits = [pb.ToolLimit(skills=["docs"], tools=["WebFetch(domain:a.example)"])]
    calls = fetch("a.example"), fetch("b.example"), SEARCH
    assert [verdict(each, limits=limits) for each in calls] == ["ask", "deny", "deny"]
