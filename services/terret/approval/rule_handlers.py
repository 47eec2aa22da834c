"""The RPCs for rules."""

import asyncio
from dataclasses import dataclass

from terret.approval import rule_store, rules
from terret.approval.policy import Judgement, judge, overruled
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.modes import above
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.policy import highest_mode, model_patterns
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.shares import read_only
from terret.v1 import rules_pb2 as pb
from terret.v1.approvals_pb2 import VERDICT_DENY, CheckCallRequest
from terret.v1.sessions_pb2 import GetSessionRequest, Session
from terret.v1.workspaces_pb2 import GetWorkspaceRequest, WorkspaceSummary

# Up to this size, judging a call costs less than handing it to a thread.
_SMALL_CALL_BYTES = 2000


async def judge_with_rules(pool: Pool, owner: str, call: CheckCallRequest) -> Judgement:
    stored = await rule_store.page(pool, owner, [call.session_id, call.workspace_id])
    if call.ByteSize() <= _SMALL_CALL_BYTES:
        return judge(call, stored, highest_mode())
    return await asyncio.to_thread(judge, call, stored, highest_mode())


@dataclass(frozen=True)
class RuleHandlers:
    pool: Pool
    peers: Peers

    def table(self) -> Handlers:
        return {
            pb.ListRulesRequest: self.list_rules,
            pb.AddRuleRequest: self.add_rule,
            pb.RemoveRuleRequest: self.remove_rule,
            pb.GetPolicyRequest: self.get_policy,
            pb.AddTeamRuleRequest: self.add_team_rule,
            pb.RemoveTeamRuleRequest: self.remove_team_rule,
            pb.JudgeCallRequest: self.judge_call,
        }

    async def list_rules(self, request: pb.ListRulesRequest, caller: Caller) -> pb.ListRulesResponse:
        size = page_size(request.limit)
        places = [request.workspace_id] if request.workspace_id else []
        if request.session_id:
            session = await self.peers.call(GetSessionRequest(session_id=request.session_id), Session, caller)
            places += [session.session_id, session.workspace_id]
        owner = rule_store.TEAM if request.team else caller.owner
        found = await rule_store.page(self.pool, owner, places, request.cursor, size + 1)
        highest = highest_mode()
        for rule in found:
            rule.overruled = overruled(rule, highest)
        return pb.ListRulesResponse(
            rules=found[:size], next_cursor=cursor_after(found, size, lambda last: last.rule_id)
        )

    async def add_rule(self, request: pb.AddRuleRequest, caller: Caller) -> pb.Rule:
        rule = pb.Rule(**{field.name: value for field, value in request.ListFields()})
        rules.check(rule)
        if rule.session_id and rule.workspace_id:
            raise TerretError(Kind.INVALID, "A rule is for a session or for a workspace. Give only one of them.")
        if rule.session_id:
            session = await self.peers.call(GetSessionRequest(session_id=rule.session_id), Session, caller)
            if session.shared_by:
                raise read_only(session.shared_by, "session")
        if rule.workspace_id:
            await self._check_workspace(rule.workspace_id, caller)
        async with self.pool.acquire() as connection, connection.transaction():
            rule = await rule_store.add(connection, caller.owner, rule)
        rule.overruled = overruled(rule, highest_mode())
        return rule

    async def get_policy(self, _request: pb.GetPolicyRequest, _caller: Caller) -> pb.Policy:
        highest = highest_mode()
        return pb.Policy(highest_mode=highest, barred_modes=above(highest), allowed_models=model_patterns())

    async def add_team_rule(self, request: pb.AddTeamRuleRequest, caller: Caller) -> pb.Rule:
        rule = pb.Rule(**{field.name: value for field, value in request.ListFields()})
        rules.check(rule)
        async with self.pool.acquire() as connection, connection.transaction():
            return await rule_store.add(connection, rule_store.TEAM, rule, caller.owner)

    async def remove_team_rule(self, request: pb.RemoveTeamRuleRequest, caller: Caller) -> pb.Rule:
        return await rule_store.remove(self.pool, rule_store.TEAM, request.rule_id, caller.owner)

    async def _check_workspace(self, workspace_id: str, caller: Caller) -> None:
        found = await self.peers.call(GetWorkspaceRequest(workspace_id=workspace_id), WorkspaceSummary, caller)
        if found.shared_by:
            raise read_only(found.shared_by, "workspace")

    async def remove_rule(self, request: pb.RemoveRuleRequest, caller: Caller) -> pb.Rule:
        return await rule_store.remove(self.pool, caller.owner, request.rule_id)

    async def judge_call(self, request: pb.JudgeCallRequest, caller: Caller) -> pb.Explanation:
        judgement = await judge_with_rules(self.pool, caller.owner, request.call)
        explanation = judgement.explanation
        explanation.unreadable.extend(judgement.unreadable)
        explanation.unchangeable.extend(judgement.unchangeable)
        if explanation.assessment.approvers and not request.explaining:
            explanation.verdict = VERDICT_DENY
            explanation.reason = f"{judgement.team_asks} Approvers are asked only about a model's call, in a run."
        elif judgement.team_asks and request.call.no_person:
            explanation.verdict = VERDICT_DENY
            explanation.reason = f"{judgement.team_asks} So it runs only when you start it yourself."
        return explanation
