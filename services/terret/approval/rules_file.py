"""A workspace's own rules, which can only tighten."""

import tomllib
from dataclasses import dataclass
from functools import lru_cache

from terret.approval import rules
from terret.foundation import toml_text
from terret.foundation.codec import decode
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import VERDICT_ALLOW, VERDICT_ASK, VERDICT_DENY
from terret.v1.rules_pb2 import Rule

NAME = ".terret/rules.toml"
_VERDICTS = {"allow": VERDICT_ALLOW, "ask": VERDICT_ASK, "deny": VERDICT_DENY}
_KEYS = ("tool", "path", "command", "network", "git_write", "host", "server")


@dataclass(frozen=True)
class RulesFile:
    rules: tuple[Rule, ...] = ()
    ignored: tuple[Rule, ...] = ()
    fault: str = ""


@lru_cache(64)
def read_rules(text: str) -> RulesFile:
    try:
        found = _parse(text)
    except tomllib.TOMLDecodeError as error:
        return RulesFile(fault=f"{error}.")
    except toml_text.TooDeep as error:
        return RulesFile(fault=str(error))
    except ValueError:
        return RulesFile(fault="A value is too long.")
    except TerretError as error:
        return RulesFile(fault=error.message)
    return RulesFile(
        tuple(rule for rule in found if rule.verdict != VERDICT_ALLOW),
        tuple(rule for rule in found if rule.verdict == VERDICT_ALLOW),
    )


def _parse(text: str) -> list[Rule]:
    found = []
    for name, tables in toml_text.loads(text).items():
        if name.lower() == "local_only" and isinstance(tables, bool):
            # The runtime acts on it, before any call is judged.
            continue
        verdict = _VERDICTS.get(name.lower())
        if not (verdict and isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
            raise TerretError(Kind.INVALID, f"{name[:60]!r} is not a rule. Begin each with [[deny]] or [[ask]].")
        for number, table in enumerate(tables, 1):
            try:
                if strange := sorted(set(table) - set(_KEYS)):
                    raise TerretError(Kind.INVALID, f"{strange[0][:60]!r} is not one of {', '.join(_KEYS)}.")
                rule = decode(Rule, table)
                rule.verdict, rule.tool = verdict, rule.tool if rule.server else rule.tool.lower()
                rules.check(rule)
            except TerretError as error:
                raise TerretError(Kind.INVALID, f"[[{name}]] number {number}: {error.message}") from None
            rule.text = rules.describe(rule)
            found.append(rule)
    if len(found) > rules.MAX_RULES:
        raise TerretError(Kind.TOO_LARGE, f"It has over {rules.MAX_RULES} rules.")
    return found
