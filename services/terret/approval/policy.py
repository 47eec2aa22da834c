"""Whether a call goes ahead, waits for a person or is refused."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from terret.approval import narrowing, remember, risk, rules, rules_file
from terret.approval.shell import read_command
from terret.approval.words import Part, Role
from terret.foundation.codec import enum_name
from terret.foundation.errors import TerretError
from terret.foundation.modes import at_most, is_above
from terret.foundation.policy import mode_limit
from terret.foundation.tool_names import EDIT_TOOLS
from terret.v1 import approvals_pb2 as pb
from terret.v1.approvals_pb2 import VERDICT_ALLOW, VERDICT_ASK, VERDICT_DENY
from terret.v1.common_pb2 import MODE_ACCEPT_ALL, MODE_ACCEPT_EDITS, MODE_PLAN, Mode
from terret.v1.rules_pb2 import Explanation, Finding, Rule

# These can use neither the network nor .git, so beside a command that was granted one they need no grant.
_INERT = frozenset(["cd", "pwd", "ls", "cat", "head", "tail", "wc", "grep", "echo", "true", "false", "sleep"])
_MAX_OFFERED = 8
_SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class Judgement:
    explanation: Explanation
    # What remembering an approval would add.
    offered: list[Rule] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    unchangeable: list[str] = field(default_factory=list)
    # The skills whose allowed-tools leave the call out.
    refusing_skills: Sequence[str] = ()
    # The team rule that calls for the most approvers, in plain words.
    team_rule: str = ""
    # Why the team's rules or highest mode have it ask, whatever the user would allow.
    team_asks: str = ""


def judge(call: pb.CheckCallRequest, stored: Sequence[Rule], highest: Mode = MODE_ACCEPT_ALL) -> Judgement:
    file = rules_file.read_rules(call.workspace_rules)
    case = _Case(call, [*stored, *file.rules], highest)
    whole = case.refusal(file.fault) or case.demand()
    findings = [case.finding(part) for part in case.parts]
    if whole or not findings:
        findings.insert(0, whole or case.finding(None))
    verdict = max(finding.verdict for finding in findings)
    deciding = [finding.reason for finding in findings if finding.verdict == verdict]
    team_rule = case.team_rule() if verdict == VERDICT_ASK else None
    if team_rule:
        case.assessment.approvers = team_rule.approvers
        if not any(finding.rule_id == team_rule.rule_id for finding in findings):
            deciding.insert(0, _by_rule(team_rule, "").reason)
        deciding.sort(key=lambda reason: team_rule.text not in reason)
    limited = verdict == VERDICT_ASK and not team_rule and case.needs_more_than_highest()
    offered = case.offer() if verdict == VERDICT_ASK and not whole else []
    case.assessment.remembers.extend(map(rules.describe, offered))
    if verdict != VERDICT_ASK:
        case.assessment.tier = pb.TIER_AUTOMATIC
    explanation = Explanation(
        verdict=verdict,
        reason=" ".join([*list(dict.fromkeys(deciding))[:3], *[mode_limit(highest)] * (limited and case.held_back)]),
        parts=findings,
        assessment=case.assessment,
        notes=[f"Ignored, since {rules_file.NAME} can only tighten: {rule.text}" for rule in file.ignored],
    )
    return Judgement(
        explanation,
        offered,
        *case.closed_paths(),
        refusing_skills=case.broken_limit.skills if case.broken_limit else (),
        team_rule=team_rule.text if team_rule and team_rule.approvers else "",
        team_asks=deciding[0] if team_rule else mode_limit(highest) * limited,
    )


def overruled(rule: Rule, highest: Mode) -> str:
    """Why a user's allow rule can let nothing through, if it cannot."""
    edits = not (rule.command or rule.server or rule.tool == "shell")
    if rule.team or rule.verdict != VERDICT_ALLOW or _own_rules_count(highest, edits):
        return ""
    return mode_limit(highest)


def _own_rules_count(highest: Mode, edits: bool) -> bool:
    """Otherwise rules for every command and every edit would add up to accept-all."""
    return highest == MODE_ACCEPT_ALL or (highest == MODE_ACCEPT_EDITS and edits)


def _short(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"


def _source(rule: Rule) -> str:
    if rule.team:
        return f"A team rule, set by {rule.added_by},"
    return "The user's rule" if rule.rule_id else f"A rule in {rules_file.NAME}"


def _by_rule(rule: Rule, text: str) -> Finding:
    source = _source(rule)
    advice = " Do not try to do the same in another way." * (rule.verdict == VERDICT_DENY)
    return Finding(text=text, verdict=rule.verdict, reason=f"{source} says: {rule.text}.{advice}", rule_id=rule.rule_id)


def _is_inert(part: Part) -> bool:
    return part.role is Role.COMMAND and part.words[0].text in _INERT


def _may_catch(rule: Rule, part: Part) -> bool:
    return part.role is Role.UNKNOWN or rules.catches_part(rule.command, part, possibly=True)


def _strictest(found: Iterable[Rule]) -> Rule | None:
    return max(found, key=lambda rule: (rule.verdict, rule.approvers, rule.team), default=None)


class _Case:
    """One call, with the rules that hold for it."""

    def __init__(self, call: pb.CheckCallRequest, known: Sequence[Rule], highest: Mode) -> None:
        self.call, self.highest, self.mode = call, highest, at_most(call.mode, highest)
        self.intent = intent = call.intent
        self.parts = read_command(intent.command) if intent.command else []
        self.has_grantee = any(part.role is Role.COMMAND and not _is_inert(part) for part in self.parts)
        paths = dict.fromkeys(map(posixpath.normpath, intent.paths))
        self.paths = [path for path in paths if path.partition("/")[0] not in ("", ".", "..")]
        self.broken_limit = narrowing.broken(call.limits, intent, self.paths, _is_inert)
        self.assessment = risk.assess(intent, self.parts, self.paths)
        # Only the sandbox can hold a command to reading, so a claim counts for nothing once that is opened.
        self.reads = intent.access == pb.ACCESS_READ and not intent.opens and not intent.unsandboxed
        self.reads &= not intent.memory
        # A user's trust in a server's annotations is like a rule of their own.
        self.reads &= not intent.HasField("mcp") or highest == MODE_ACCEPT_ALL
        review = self.assessment.tier == pb.TIER_REVIEW
        self.own_rules_count = _own_rules_count(highest, intent.access == pb.ACCESS_EDIT)
        allowing = [
            rule
            for rule in known
            if rule.verdict == VERDICT_ALLOW and rules.covers_tool(rule, intent) and not (review and rule.remembered)
        ]
        self.allowing = [rule for rule in allowing if rule.team or self.own_rules_count]
        # The user chose a freer mode, or has a rule that does not count, and should learn why it asks all the same.
        self.held_back = is_above(call.mode, highest) or len(allowing) > len(self.allowing)
        self.restricting = [
            rule
            for rule in known
            if rule.verdict != VERDICT_ALLOW
            # With no sandbox, a command has the network and .git without asking for them.
            and (intent.unsandboxed or (rule.network <= intent.network and rule.git_write <= intent.git_write))
        ]

    def refusal(self, fault: str) -> Finding | None:
        """What the mode, the session or a rule says against the call as a whole."""
        if fault:
            reason = f"No call runs until the user mends {rules_file.NAME}: {fault}"
        elif self.mode == MODE_PLAN and not self.reads:
            reason = "Plan mode changes nothing. Keep to reading, then give your plan as your answer."
            reason = reason if self.call.mode == MODE_PLAN else f"{mode_limit(self.highest)} {reason}"
        elif self.call.local_only and self.intent.network:
            reason = "This session is local-only, so the network cannot be opened."
        elif self.call.local_only and self.intent.outside:
            reason = "This session is local-only, so nothing goes outside. Use the library."
        elif self.broken_limit:
            reason = narrowing.refusal(self.broken_limit)
        else:
            rule = self._restriction()
            return _by_rule(rule, self.intent.summary) if rule and rule.verdict == VERDICT_DENY else None
        return Finding(text=self.intent.summary, verdict=VERDICT_DENY, reason=reason)

    def demand(self) -> Finding | None:
        """What needs a person whatever the mode and the allow rules."""
        intent, reasons = self.intent, []
        if intent.unsandboxed:
            reasons.append("There is no sandbox here, so it runs with all your rights (`terret doctor` says why).")
        if intent.read_paths or intent.write_paths or (intent.opens and not (intent.network or intent.git_write)):
            reasons.append(self._opens())
        if intent.secret:
            reasons.append("The file may hold secrets, which the model would see.")
        if intent.memory and (intent.memory == pb.MEMORY_CHANGE_LASTING or self.mode != MODE_ACCEPT_ALL):
            reasons.append("It changes what later sessions are told.")
        if risk.changes_rules(intent, self.paths):
            reasons.append("It changes the workspace's rules.")
        if self.call.ask_because:
            reasons.append(self.call.ask_because)
        if reasons:
            return Finding(text=intent.summary, verdict=VERDICT_ASK, reason=" ".join(reasons))
        rule = self._restriction()
        return _by_rule(rule, intent.summary) if rule else None

    def _opens(self) -> str:
        return f"It opens {' and '.join(self.intent.opens)}." if self.intent.opens else ""

    def _restriction(self) -> Rule | None:
        return _strictest(rule for rule in self.restricting if not rule.command and self._catches(rule))

    def _catches(self, rule: Rule) -> bool:
        if not rule.path:
            return rules.covers_tool(rule, self.intent)
        # An edit shows what the file holds, so a file that cannot be read cannot be edited.
        applies = rules.closes_reading(rule) or self.intent.access == pb.ACCESS_EDIT
        return applies and rules.catches_path(rule.path, self.paths)

    def finding(self, part: Part | None) -> Finding:
        """For one part of a command, or for a call that has no parts."""
        text = _short(part.text) if part else self.intent.summary
        if part and (restricted := self._restricted(part, text)):
            return restricted
        network, git = self._grants_needed(part)
        mode = self.mode
        edits = self.intent.access == pb.ACCESS_EDIT
        if self.intent.outside:
            return self._going_outside(text)
        if self.reads:
            return Finding(text=text, verdict=VERDICT_ALLOW, reason="It only reads.")
        # No mode lets a call out of the sandbox, and most servers are outside it.
        beyond = self.intent.HasField("mcp") and not self.intent.mcp.contained
        if not (network or git or beyond) and (mode == MODE_ACCEPT_ALL or (mode == MODE_ACCEPT_EDITS and edits)):
            return Finding(text=text, verdict=VERDICT_ALLOW, reason=f"The mode is {enum_name(Mode, mode)}.")
        for rule in self.allowing:
            if rule.network >= network and rule.git_write >= git and self._allows(rule, part):
                return _by_rule(rule, text)
        reason = self._opens() or ("It changes a file." if edits else "It can change the workspace.")
        reason = "The server can act outside the sandbox." if beyond else reason
        return Finding(text=text, verdict=VERDICT_ASK, reason=reason)

    def _going_outside(self, text: str) -> Finding:
        """No mode opens a host, as none opens the network."""
        host = self.intent.host
        if not host and self.call.searches_approved:
            return Finding(text=text, verdict=VERDICT_ALLOW, reason="The user asked for research.")
        if not host and self.mode == MODE_ACCEPT_ALL:
            return Finding(text=text, verdict=VERDICT_ALLOW, reason=f"The mode is {enum_name(Mode, self.mode)}.")
        if rule := next((rule for rule in self.allowing if not rule.path), None):
            return _by_rule(rule, text)
        reason = f"It sends this address to {host}." if host else "It sends these words to an outside service."
        return Finding(text=text, verdict=VERDICT_ASK, reason=reason)

    def _restricted(self, part: Part, text: str) -> Finding | None:
        watching = [rule for rule in self.restricting if rule.command]
        possible = [rule for rule in watching if _may_catch(rule, part)]
        sure = _strictest(rule for rule in possible if rules.catches_part(rule.command, part))
        team = _strictest(rule for rule in possible if rule.team)
        unknown = f"What `{text}` runs cannot be known."
        if sure and sure.verdict == VERDICT_DENY:
            return _by_rule(sure, text)
        if team and team.verdict == VERDICT_DENY:
            # To ask would let the user approve their way past it.
            reason = f"{unknown} {_source(team)} says: {team.text}. Spell the command out, so that it can be checked."
            return Finding(text=text, verdict=VERDICT_DENY, reason=reason, rule_id=team.rule_id)
        if sure:
            return _by_rule(sure, text)
        if rule := team or next(iter(possible), None):
            reason = f"{unknown} {_source(rule)} says: {rule.text}."
            return Finding(text=text, verdict=VERDICT_ASK, reason=reason, rule_id=rule.rule_id)
        return None

    def team_rule(self) -> Rule | None:
        """Of all the team's rules that the call meets, and not only those that its findings name."""
        return _strictest(
            rule
            for rule in self.restricting
            if rule.team
            and (any(_may_catch(rule, part) for part in self.parts) if rule.command else self._catches(rule))
        )

    def needs_more_than_highest(self) -> bool:
        """No mode that a user may choose, and no rule of their own, could let it through."""
        if (self.reads and not self.intent.outside) or self.own_rules_count:
            return False
        findings = [self.finding(part) for part in self.parts] or [self.finding(None)]
        return any(finding.verdict == VERDICT_ASK for finding in findings)

    def _grants_needed(self, part: Part | None) -> tuple[bool, bool]:
        """The whole command gets what is opened, so each part must have been granted it."""
        if part and _is_inert(part) and self.has_grantee:
            return False, False
        return self.intent.network, self.intent.git_write

    def _allows(self, rule: Rule, part: Part | None) -> bool:
        if part and part.role is Role.UNKNOWN:
            return False
        if rule.command:
            return part is not None and rules.allows_part(rule.command, part)
        return not rule.path or rules.allows_paths(rule.path, self.paths)

    def offer(self) -> list[Rule]:
        """Rules that would let this very call through next time, or none."""
        if not self.own_rules_count:
            return []
        if self.assessment.tier == pb.TIER_REVIEW or any(self._restricted(part, "") for part in self.parts):
            return []
        offered = []
        if self.intent.tool in EDIT_TOOLS:
            offered = [Rule(tool="edit", path=remember.path_pattern(path)) for path in self.paths]
        elif self.intent.outside:
            offered = [Rule(host=self.intent.host) if self.intent.host else Rule(tool=self.intent.tool)]
        elif self.intent.mcp.tool and "*" not in self.intent.mcp.tool:
            offered = [Rule(server=self.intent.mcp.server, tool=self.intent.mcp.tool)]
        for part in self.parts:
            if self.finding(part).verdict == VERDICT_ASK:
                network, git = self._grants_needed(part)
                if not (pattern := remember.command_pattern(part)):
                    return []
                if (rule := Rule(command=pattern, network=network, git_write=git)) not in offered:
                    offered.append(rule)
        for rule in offered:
            rule.verdict, rule.remembered = VERDICT_ALLOW, True
            try:
                rules.check(rule)
            except TerretError:
                return []
        return offered if len(offered) <= _MAX_OFFERED else []

    def closed_paths(self) -> tuple[list[str], list[str]]:
        """What the call may not read, and not change. Approval opens an ask rule's path to a call that names it."""
        closing = [rule for rule in self.restricting if rule.path and not self._catches(rule)]
        return (
            [rules.closed_pattern(rule.path) for rule in closing if rules.closes_reading(rule)],
            [rules.closed_pattern(rule.path) for rule in closing if not rules.closes_reading(rule)],
        )
