"""The approval rules that a user's Claude Code permissions become."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from terret.cli.importing.items import Item
from terret.cli.importing.permissions import may_lift, translate
from terret.client import Client
from terret.foundation.codec import enum_number
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import Verdict
from terret.v1.rules_pb2 import AddRuleRequest, ListRulesRequest, Rule

_FIELDS = ("verdict", "tool", "path", "command", "host", "server", "network", "git_write", "session_id", "workspace_id")


@dataclass(frozen=True)
class SettingsFile:
    name: str
    fields: dict[str, Any]
    # For a project's file: its folder, and the workspace in which its rules are to hold.
    project: str = ""
    workspace_id: str = ""
    # It comes with the repository, so it is not the user's word.
    shared: bool = False


def _key(rule: Rule | AddRuleRequest) -> tuple[object, ...]:
    return tuple(getattr(rule, name) for name in _FIELDS)


def _in_words(rule: AddRuleRequest) -> str:
    command = rule.command and f"`{rule.command}`"
    return " ".join(
        filter(None, [rule.server and f"the server {rule.server}", rule.tool, rule.path, command, rule.host])
    )


class Rules:
    def __init__(self, client: Client, servers: Sequence[Item]) -> None:
        self._client = client
        self._servers = {item.name: item for item in servers}
        self._known: set[tuple[object, ...]] = set()
        # Each deny and ask rule, as it was written.
        self._restrictions: list[tuple[str, Item]] = []

    async def plan(self, files: Sequence[SettingsFile]) -> list[Item]:
        """Those that restrict come first, so that they are stored before anything is allowed."""
        listed = self._client.pages(ListRulesRequest())
        self._known = {_key(rule) async for page in listed for rule in page.rules if not rule.team}
        items = []
        for verdict in "deny", "ask", "allow":
            for file in files:
                permissions = file.fields.get("permissions") or {}
                texts = permissions.get(verdict) or [] if isinstance(permissions, dict) else []
                for text in dict.fromkeys(map(str, texts if isinstance(texts, list) else [texts])):
                    items.append(item := self._item(verdict, text, file))
                    self._restrictions += [(text, item)] * item.restricts
        return items + [item for file in files for item in _left_out(file)]

    def _item(self, verdict: str, text: str, file: SettingsFile) -> Item:
        name = f"{verdict} {text}{' (this workspace)' * bool(file.project)}"
        item = Item("permission", name, "skipped", restricts=verdict != "allow")
        try:
            rules = translate(text, enum_number(Verdict, verdict), file.project)
            for rule in rules:
                rule.workspace_id = file.workspace_id
            if all(_key(rule) in self._known for rule in rules):
                item.status = "present"
                return item
            if file.shared and not item.restricts:
                raise TerretError(Kind.INVALID, f"{file.name} comes with the repository, so it can only restrict.")
            if not item.restricts:
                self._check(rules)
        except TerretError as error:
            item.note = error.message
            return item
        self._known.update(map(_key, rules))
        item.status, item.note = "new", f"{verdict} {', '.join(map(_in_words, rules))}"
        item.store = partial(self._store, rules, item.restricts)
        return item

    def _check(self, allowing: list[AddRuleRequest]) -> None:
        for rule in allowing:
            for text, item in self._restrictions:
                if item.status == "skipped" and may_lift(rule, text):
                    raise TerretError(Kind.INVALID, f"It would allow too much without the rule {text[:100]}.")
            server = self._servers.get(rule.server)
            if rule.server and not (server and server.status in ("new", "imported")):
                raise TerretError(Kind.INVALID, "Its server is not imported with it, and another could have that name.")

    async def _store(self, rules: list[AddRuleRequest], restricts: bool) -> None:
        if not restricts:
            # The server may have refused what the preview counted on.
            self._check(rules)
        for rule in rules:
            await self._client.call(rule, Rule)


def _left_out(file: SettingsFile) -> list[Item]:
    permissions = file.fields.get("permissions") or {}
    if not isinstance(permissions, dict):
        return [Item("permission", file.name, "skipped", "Its `permissions` is not an object.", restricts=True)]
    notes = {
        "defaultMode": "A mode is chosen for each chat or run, with --mode.",
        "additionalDirectories": "A command asks for each path outside the workspace.",
    }
    return [
        Item("permission", key, "skipped", notes.get(key, "Terret has no such setting."))
        for key, value in permissions.items()
        if value and key not in ("allow", "ask", "deny")
    ]
