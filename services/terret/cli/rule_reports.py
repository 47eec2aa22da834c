"""What the commands in rules.py do."""

import os

from terret.cli import wording
from terret.cli.connection import connect
from terret.cli.conversation import find_workspace
from terret.cli.listing import print_fields, print_json, print_list, print_table, remark
from terret.cli.text import one_line
from terret.client import Client
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.v1 import rules_pb2 as pb
from terret.v1.approvals_pb2 import Risk, Tier, Verdict
from terret.v1.common_pb2 import Mode
from terret.v1.sessions_pb2 import GetSessionRequest, ListWorkspacesRequest, ListWorkspacesResponse, Session
from terret.v1.users_pb2 import ListTeammatesRequest, ListTeammatesResponse


def _says(rule: pb.Rule) -> str:
    return rule.text + " (remembered)" * rule.remembered + " (overruled)" * bool(rule.overruled)


def _scope(rule: pb.Rule) -> str:
    if rule.team:
        return f"the whole team, by {rule.added_by}"
    return "this session" if rule.session_id else "this workspace" if rule.workspace_id else "all your work"


async def rules_in_force(client: Client, workspace_id: str, session_id: str = "") -> list[str]:
    """One line for each stored rule."""
    request = pb.ListRulesRequest(workspace_id=workspace_id, session_id=session_id)
    rules = [rule async for page in client.pages(request) for rule in page.rules]
    return [one_line(f"{rule.text}, in {_scope(rule)} ({rule.rule_id}) {rule.overruled}".strip()) for rule in rules]


async def list_rules(
    workspace: str | None, session_id: str, team: bool, limit: int, cursor: str, as_json: bool
) -> None:
    request = pb.ListRulesRequest(session_id=session_id, team=team, limit=limit, cursor=cursor)
    async with connect() as client:
        if workspace is not None:
            request.workspace_id = (await find_workspace(client, workspace)).workspace_id
        page = await client.call(request, pb.ListRulesResponse)
        known = await client.call(ListWorkspacesRequest(limit=500), ListWorkspacesResponse)
    folders = {each.workspace_id: each.path for each in known.workspaces}
    rows = [
        [
            rule.rule_id,
            rule.session_id or folders.get(rule.workspace_id, rule.workspace_id) or _scope(rule),
            _says(rule),
        ]
        for rule in page.rules
    ]
    none = "No stored rules. `terret rules add` makes one."
    print_list(page.rules, ["RULE", "IN", "SAYS"], rows, none, page.next_cursor, as_json)
    if not as_json and (why := next((rule.overruled for rule in page.rules if rule.overruled), "")):
        remark(f"An overruled rule lets nothing through. {why}")


async def add_rule(
    request: pb.AddRuleRequest, workspace: str | None, everywhere: bool, team: bool, approvers: int
) -> None:
    if everywhere + team + bool(request.session_id) + (workspace is not None) > 1:
        raise TerretError(Kind.INVALID, "Give only one of --workspace, --session, --everywhere and --team.")
    if approvers and not (team and approvers in (1, 2)):
        raise TerretError(Kind.INVALID, "--approvers is 1 or 2, and goes with --team.")
    place = "everyone's work" if team else request.session_id or "all your work"
    async with connect() as client:
        if not (everywhere or team or request.session_id):
            found = await find_workspace(client, workspace)
            request.workspace_id, place = found.workspace_id, found.path
        _check_relative(request.path, place if request.workspace_id else os.getcwd())
        fields = {field.name: value for field, value in request.ListFields()}
        rule = await client.call(pb.AddTeamRuleRequest(**fields, approvers=approvers) if team else request, pb.Rule)
        print(one_line(f"Added {rule.rule_id}: {rule.text}, in {place}."))
        if approvers:
            await _warn_of_too_few(client, approvers)
    if rule.overruled:
        remark(f"It lets nothing through just now. {rule.overruled}")


async def _warn_of_too_few(client: Client, needed: int) -> None:
    counts = (await client.call(ListTeammatesRequest(limit=1), ListTeammatesResponse)).counts
    if (able := counts["approver"] + counts["admin"]) <= needed:
        whose = "their own requests" if able == needed else "its requests"
        remark(
            f"Only {able} of the team can approve, and a requester never counts, so {whose} cannot be approved. "
            "`terret users role NAME approver` adds one."
        )


def _check_relative(pattern: str, root: str) -> None:
    """An absolute path is a valid pattern, but one that would match nothing."""
    start = "/".join(pattern.split("/")[:3])
    if pattern.startswith("/") and start.count("/") == 2 and os.path.exists(start) and not os.path.exists(root + start):
        raise TerretError(
            Kind.INVALID,
            f"In a rule, / is the top of the workspace. Give {pattern} as a path from there, such as /src.",
        )


async def remove_rule(rule_id: str, team: bool) -> None:
    if not is_id(rule_id):
        raise TerretError(Kind.INVALID, f"{rule_id[:60]!r} is not a rule's id. See `terret rules list`.")
    async with connect() as client:
        rule = await client.call((pb.RemoveTeamRuleRequest if team else pb.RemoveRuleRequest)(rule_id=rule_id), pb.Rule)
    print(one_line(f"Removed {rule.rule_id}: {rule.text}."))


async def explain(request: pb.ExplainCallRequest, mode: str, workspace: str | None, as_json: bool) -> None:
    request.mode = enum_number(Mode, mode)
    async with connect() as client:
        if request.session_id and workspace is None:
            session = await client.call(GetSessionRequest(session_id=request.session_id), Session)
            request.workspace_id = session.workspace_id
        else:
            request.workspace_id = (await find_workspace(client, workspace)).workspace_id
        answer = await client.call(request, pb.Explanation)
    if as_json:
        print_json(answer)
        return
    print_fields(
        {
            "Verdict": f"{enum_name(Verdict, answer.verdict)}, in {mode} mode",
            "Why": answer.reason,
            "Needs": wording.approvers(answer.assessment),
            "Tier": enum_name(Tier, answer.assessment.tier),
            "Risk": enum_name(Risk, answer.assessment.risk),
            "Concerns": list(answer.assessment.concerns),
            "Remembers": list(answer.assessment.remembers),
            "Notes": list(answer.notes),
        }
    )
    if answer.parts:
        print()
        rows = ([enum_name(Verdict, part.verdict), part.text, part.reason, part.rule_id] for part in answer.parts)
        print_table(["VERDICT", "PART", "WHY", "RULE"], rows)
