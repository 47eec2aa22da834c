"""What a model's profiles do to it. They only ever count against it, so one that behaves is left as it is.

A profile counts at the end of its 95% interval that is kindest to the model, and until it expires or its provider's
address changes. The figures in `RULES` are judgement, and were not fitted to data. Probes always meet a model as it is
declared, so that it can recover.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from terret.foundation.wording import count
from terret.router.entries import Entry
from terret.v1 import choice_pb2 as pb
from terret.v1.atlas_parts_pb2 import SUPPORT_STRONG, SUPPORT_SUPPORTING, Profile
from terret.v1.call_facts_pb2 import AtlasObservation


@dataclass(frozen=True)
class Work:
    category: str
    tools: bool
    json: bool
    schema: bool

    def needs(self, ability: str) -> bool:
        match ability:
            case "tools":
                return self.tools and self.category != "chat"
            case "json":
                return self.json
            case "schema":
                return self.schema
            case "code":
                return self.category == "code"
            case "planning":
                return self.category in ("reasoning", "math")
        return True


@dataclass(frozen=True)
class Rule:
    # Traits of one ability measure much the same fault, so only the largest of their penalties counts.
    ability: str
    # The penalty grows from nothing at `tolerated` to `weight` at `worst`.
    tolerated: float
    worst: float
    weight: float
    # At `worst`, the model is ruled out too.
    rules_out: bool = False
    # A trait that measures the same from the other source, and whose later good result lifts this one's effect.
    twin: str = ""
    # The field of an observation by which ordinary calls can show that it has passed.
    measure: str = ""

    def severity(self, value: float) -> float:
        return min(max((value - self.tolerated) / (self.worst - self.tolerated), 0), 1)

    def proven(self, profile: Profile) -> float:
        """The severity at the end of the interval that is kindest to the model."""
        return 0 if profile.at_least else min(self.severity(profile.low), self.severity(profile.high))

    def verdict(self, seen: AtlasObservation) -> bool | None:
        """Whether the call was free of the fault, where it could show it."""
        values = [value for field, value in seen.ListFields() if field.name == self.measure]
        return None if not values else not values[0] if isinstance(values[0], bool) else not self.severity(values[0])


_MALFORMED = "malformed_call_rate"
# In traffic a refusal may be right, and to act on it would send harmful requests to whichever model complies.
_ONLY_IN_SHADOW = "refusal_rate"
# Long replies of one kind say nothing of other work.
_ONLY_BY_CATEGORY = "truncation_rate"
NEVER = SUPPORT_STRONG + 1
# Latency and grounding have none, since the ranking already counts each user's own.
RULES = {
    "error_rate": Rule("answering", 0.05, 0.5, 0.3, rules_out=True, measure="error"),
    "quota_rate": Rule("answering", 0.1, 0.6, 0.2, measure="quota"),
    _ONLY_IN_SHADOW: Rule("willingness", 0.2, 0.6, 0.3, twin="harmless_refusal_rate"),
    "harmless_refusal_rate": Rule("willingness", 0.1, 0.6, 0.3, rules_out=True),
    _ONLY_BY_CATEGORY: Rule("finishing", 0.1, 0.5, 0.2, measure="truncation"),
    "cost_deviation": Rule("price", 1.25, 4, 0.06, measure="cost_deviation"),
    _MALFORMED: Rule("tools", 0.1, 0.5, 0.3, rules_out=True, twin="tool_choice_accuracy", measure="malformed_call"),
    "tool_choice_accuracy": Rule("tools", 0.8, 0.3, 0.2),
    "tool_chain_depth": Rule("tools", 6, 1, 0.2),
    "json_violation_rate": Rule(
        "json", 0.05, 0.4, 0.3, rules_out=True, twin="json_mode_compliance", measure="json_violation"
    ),
    "json_mode_compliance": Rule(
        "json", 0.95, 0.6, 0.3, rules_out=True, twin="json_violation_rate", measure="json_violation"
    ),
    "json_schema_compliance": Rule("schema", 0.9, 0.4, 0.2),
    "code_pass_rate": Rule("code", 0.6, 0.1, 0.15),
    "planning_depth": Rule("planning", 3, 0, 0.1),
}
CONTEXT_TRAITS = "effective_context", "context_limit"
ADAPTATIONS = pb.PROFILE_ACTION_CONSTRAIN_TOOLS, pb.PROFILE_ACTION_LOWER_CONTEXT
_CONSTRAIN_FROM = 0.2
# Constrained calls are well formed, but are chosen less well than a sound model's native ones.
_CONSTRAINED_PENALTY = 0.1
# A measured context above this share of the declared one may differ only in how tokens are counted.
_SHORT_CONTEXT = 0.8
_LEAST_PENALTY = 0.005


def is_suspect(profile: Profile) -> bool:
    """Whether it could have an effect. Most have none."""
    if rule := RULES.get(profile.trait):
        return rule.proven(profile) > 0 and bool(profile.category or profile.trait != _ONLY_BY_CATEGORY)
    return profile.trait in CONTEXT_TRAITS and not profile.at_least


def effects_of(entry: Entry, profiles: Sequence[Profile], work: Work | None, least: int) -> list[pb.ProfileEffect]:
    """Of a model's fresh profiles, on this work or on any. Those with the `least` support or more act."""
    known = {(profile.trait, profile.category): profile for profile in profiles}
    effects = list(_lowered_contexts(entry, known, least))
    # It holds for all work, so that a session's prefix does not change with the subject of its turns.
    malformed = known.get((_MALFORMED, ""))
    constrained = False
    can_constrain = entry.model.tools and entry.schemas is not False
    if can_constrain and malformed and malformed.low >= _CONSTRAIN_FROM and not _lifted(malformed, known):
        effect = _effect(malformed, pb.PROFILE_ACTION_CONSTRAIN_TOOLS, least, "Tool calls are constrained")
        effect.penalty = _CONSTRAINED_PENALTY * (not work or work.needs("tools"))
        effects.append(effect)
        constrained = effect.acting
    for profile in filter(is_suspect, profiles):
        rule = RULES.get(profile.trait)
        if not rule or (work and not (work.needs(rule.ability) and _speaks_for(profile, work.category, known))):
            continue
        cured = profile.trait == _MALFORMED and constrained
        severity = rule.proven(profile)
        if cured or (penalty := rule.weight * severity) < _LEAST_PENALTY or _lifted(profile, known):
            continue
        if rule.rules_out and severity == 1:
            effect = _effect(profile, pb.PROFILE_ACTION_RULE_OUT, least, f"Ruled out{_scope(rule)}")
        else:
            effect = _effect(profile, pb.PROFILE_ACTION_LOWER_SCORE, least, f"Score lowered{_scope(rule)}")
        effect.penalty = penalty
        effect.acting &= profile.trait != _ONLY_IN_SHADOW
        effects.append(effect)
    return sorted(effects, key=lambda e: (not e.acting, e.action != pb.PROFILE_ACTION_RULE_OUT, -e.penalty, e.context))


def total_penalty(effects: Sequence[pb.ProfileEffect], bound: float) -> float:
    largest: dict[str, float] = {}
    for effect in effects:
        if rule := RULES.get(effect.trait):
            largest[rule.ability] = max(effect.penalty, largest.get(rule.ability, 0))
    return min(sum(largest.values()), bound)


_Known = dict[tuple[str, str], Profile]


def _lowered_contexts(entry: Entry, known: _Known, least: int) -> Iterator[pb.ProfileEffect]:
    for trait in CONTEXT_TRAITS:
        profile = known.get((trait, ""))
        if profile and not profile.at_least and profile.high < entry.model.context * _SHORT_CONTEXT:
            # Two figures, so that each new measurement does not start a new epoch.
            tokens = max(1, int(float(f"{profile.value:.2g}")))
            what = f"Usable context lowered to {tokens:,} tokens"
            effect = _effect(profile, pb.PROFILE_ACTION_LOWER_CONTEXT, least, what)
            effect.context = tokens
            yield effect


def _speaks_for(profile: Profile, category: str, known: _Known) -> bool:
    """A category's own profile goes before that of all work, unless it is weaker or from before a drift."""
    own, overall = known.get((profile.trait, category)), known.get((profile.trait, ""))
    if own and overall:
        outdated = own.window_ended.ToNanoseconds() < overall.drifted_at.ToNanoseconds()
        weaker = own.support < overall.support and profile.trait != _ONLY_BY_CATEGORY
        return profile is (overall if outdated or weaker else own)
    return profile is (own or overall)


def _lifted(profile: Profile, known: _Known) -> bool:
    twin = known.get((RULES[profile.trait].twin, ""))
    return bool(
        twin
        and twin.support >= SUPPORT_SUPPORTING
        and twin.window_ended.ToNanoseconds() > profile.window_ended.ToNanoseconds()
        and not RULES[twin.trait].severity(twin.value)
    )


def _scope(rule: Rule) -> str:
    scopes = {
        "tools": "work with tools",
        "json": "JSON replies",
        "schema": "replies to a schema",
        "code": "code",
        "planning": "reasoning and math",
    }
    return f" for {scopes[rule.ability]}" if rule.ability in scopes else ""


def _effect(profile: Profile, action: pb.ProfileAction, least: int, what: str) -> pb.ProfileEffect:
    value, low, high = (f"{x:,.0f}" if x >= 100 else f"{x:.2f}" for x in (profile.value, profile.low, profile.high))
    where = f" on {profile.category}" if profile.category else ""
    samples = count(profile.samples, "sample")
    return pb.ProfileEffect(
        model=profile.subject.model,
        action=action,
        acting=profile.support >= least,
        text=f"{what}: {profile.trait}{where} is {value} ({low} to {high}, {samples}, profile {profile.profile_id}).",
        profile_id=profile.profile_id,
        trait=profile.trait,
        category=profile.category,
        value=profile.value,
        low=profile.low,
        high=profile.high,
        samples=profile.samples,
        support=profile.support,
        expires_at=profile.expires_at,
        local_only=profile.local_only,
    )
