"""What makes a session local-only. Each rule gives its reason, for the user, or "" where it does not hold.

Patterns are tried on all that the user, files, tools, the model and Terret itself add to a session: whole, even where
the model is given only a part, and once, before it is stored. When the patterns change, a session's log is searched
again at its next step.
"""

import asyncio
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import orjson

from terret.agent_runtime.workspace.limits import workspace_rules
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import live_settings
from terret.foundation.patterns import matcher
from terret.foundation.rules_file import by_rules_file
from terret.foundation.secrets import folded, within
from terret.foundation.settings.models import Privacy
from terret.v1 import events_pb2 as pb

ASKED_FOR = "Local-only was asked for."
# Longer text is searched in a thread.
_QUICK_CHARACTERS = 200_000

# What a text is, in words that begin a sentence, and the text.
Text = tuple[str, str]


def by_place(privacy: Privacy, root: Path) -> str:
    if privacy.local_only:
        return "The whole server is local-only (privacy.local_only)."
    here = folded(str(root))
    for folder in (folded(os.path.realpath(path)) for path in privacy.workspaces):
        if within(here, folder):
            return "The workspace is local-only (privacy.workspaces)."
        if within(folder, here):
            return "The workspace holds a folder that is local-only (privacy.workspaces)."
    return ""


async def by_workspace(workspace: Workspace) -> str:
    """By the settings, or else by its own rules. Raises where those cannot be read."""
    return by_place(live_settings.current().privacy, workspace.root) or by_rules_file(await workspace_rules(workspace))


async def by_patterns(patterns: Sequence[str], texts: Iterable[Text]) -> str:
    if not patterns:
        return ""
    found = matcher(tuple(patterns))
    for what, text in texts:
        if found(text) if len(text) <= _QUICK_CHARACTERS else await asyncio.to_thread(found, text):
            return f"{what} matches one of privacy.patterns."
    return ""


def texts_in(event: pb.Event) -> Iterator[Text]:  # noqa: C901 - a case for each kind of event
    """All of the event that a model may be sent. Names are left out of `what`, since they can be what matches."""
    texts: list[str]
    match event.WhichOneof("body"):
        case "run_started":
            started = event.run_started
            what, texts = "Your message", [started.prompt, started.input, *(image.name for image in started.images)]
        case "steered":
            steer = event.steered
            what, texts = "Your message", [steer.text, steer.input, *(image.name for image in steer.images)]
        case "answered":
            what, texts = "Your answer", [event.answered.text]
        case "approval_decided":
            decision = event.approval_decided
            what, texts = "Your reply to a request", [decision.reason, *_arguments(decision.arguments)]
        case "epoch_started":
            what, texts = "The system prompt", [event.epoch_started.system]
        case "context_added":
            what, texts = "A file or note for the model", [event.context_added.text]
        case "skills_listed":
            what, texts = "A skill's description", [event.skills_listed.text]
        case "skill_activated":
            what, texts = "A skill", [event.skill_activated.text]
        case "memories_recalled":
            what, texts = "A memory", [event.memories_recalled.text]
        case "message":
            what, texts = "The model's reply", [event.message.text, event.message.reasoning]
        case "tool_called":
            what, texts = "A tool call", [event.tool_called.name, *_arguments(event.tool_called.arguments)]
        case "tool_finished":
            what, texts = "A tool's result", [event.tool_finished.output]
        case "child_finished":
            what, texts = "A child agent's answer", [event.child_finished.answer, event.child_finished.result.error]
        case "team_messages_read":
            what, texts = "A message from its team", [event.team_messages_read.text]
        case "team_messages_passed":
            what, texts = "A message between its agents", [each.text for each in event.team_messages_passed.messages]
        case "agents_listed":
            what, texts = "A named agent's description", [event.agents_listed.text]
        case "hook_ran":
            what, texts = "What a hook said", [event.hook_ran.for_model]
        case "compacted":
            what, texts = "A summary", [event.compacted.summary]
        case _:
            return
    yield from ((what, text) for text in texts if text)


def _arguments(json: str) -> list[str]:
    """As written, and with JSON's escapes read, behind which a match would be missed."""
    strings: list[str] = []
    with suppress(orjson.JSONDecodeError):
        values = [orjson.loads(json or "null")]
        while values:
            match values.pop():
                case str(text):
                    strings.append(text)
                case list(items):
                    values += items
                case dict(fields):
                    values += fields.values()
    return [json, "\n".join(strings)]
