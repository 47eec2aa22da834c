"""Writes a whole session as Markdown, or as JSON Lines of its events."""

import re
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from typing import BinaryIO

from terret.cli.connection import connect, stored_events
from terret.cli.listing import json_line, local_time, remark
from terret.cli.runs import whole_output
from terret.cli.text import cost, one_line, plain, tokens
from terret.cli.wording import activation, compaction, dropping, made_local_only, verdict
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.v1 import events_pb2 as pb
from terret.v1.runs_pb2 import ListRunsRequest
from terret.v1.sessions_pb2 import GetSessionRequest, Session

_OTHER_RUNS = {pb.RUN_KIND_COMPACT: "Compact", pb.RUN_KIND_RESET: "Reset", pb.RUN_KIND_DROP: "Drop a skill"}


def names_json(path: str) -> bool:
    return path.lower().endswith((".jsonl", ".ndjson", ".json"))


async def export(session_id: str, path: str, as_json: bool) -> None:
    async with connect() as client:
        if path in ("", "-"):
            await _write(client, session_id, sys.stdout.buffer, as_json)
        else:
            await save(client, session_id, path, as_json, replace=True)
            remark(f"Exported to {path}.")


async def save(client: Client, session_id: str, path: str, as_json: bool, *, replace: bool) -> None:
    """The file is touched only once all of the session has come."""
    with tempfile.TemporaryFile() as draft:
        await _write(client, session_id, draft, as_json)
        draft.seek(0)
        with open(path, "wb" if replace else "xb") as file:  # noqa: ASYNC230
            shutil.copyfileobj(draft, file)


async def _write(client: Client, session_id: str, file: BinaryIO, as_json: bool) -> None:
    session = await client.call(GetSessionRequest(session_id=session_id), Session)
    markdown = _Markdown()
    if not as_json:
        file.write(markdown.head(session).encode())
    async for event in _events(client, session_id):
        if as_json:
            file.write(json_line(event))
        else:
            file.writelines(f"\n{plain(part)}\n".encode() for part in markdown.parts(event) if part.strip())


async def _events(client: Client, session_id: str) -> AsyncIterator[pb.Event]:
    request = ListRunsRequest(session_id=session_id)
    run_ids = [run.run_id async for page in client.pages(request) for run in page.runs]
    for run_id in reversed(run_ids):
        async for event in stored_events(client, run_id):
            result = event.tool_finished
            # A shortened result names its call, to say how to get the rest.
            if result.call_id and result.call_id in result.output:
                result.output = "".join([piece async for piece in whole_output(client, run_id, result.call_id)])
            yield event


class _Markdown:
    def __init__(self) -> None:
        # Results come in any order, so each says which call it is of.
        self._tools: dict[str, str] = {}

    def head(self, session: Session) -> str:
        facts = {
            "Session": session.session_id + (", local only" if session.local_only else ""),
            "Workspace": session.workspace,
            "Tokens": tokens(session),
            "Cost": cost(session),
        }
        return f"# {_inline(session.title)}\n\n" + "".join(
            f"- {name}: {_inline(fact)}\n" for name, fact in facts.items()
        )

    def parts(self, event: pb.Event) -> list[str]:
        match event.WhichOneof("body"):
            case "run_started":
                started = event.run_started
                who = _OTHER_RUNS.get(started.kind, event.shared_by or "You")
                return [f"## {who}, {local_time(event.time)}", _quoted(started.prompt), _fenced(started.input)]
            case "steered":
                return [
                    f"### {event.shared_by or 'You'}, during the run",
                    _quoted(event.steered.text),
                    _fenced(event.steered.input),
                ]
            case "answered":
                return [
                    "### The answer" if event.shared_by or event.answered.unanswered else "### Your answer",
                    _quoted(event.answered.text or "Go on."),
                ]
            case "context_added" if event.context_added.text:
                added = event.context_added
                about = f"{enum_name(pb.ContextKind, added.kind)} {added.path}"
                return [f"**Given to the model:** {_inline(about)}", _fenced(added.text)]
            case "message":
                message = event.message
                thought = ["**Reasoning**", _quoted(message.reasoning)] if message.reasoning.strip() else []
                return [f"### {_inline(message.model) or 'Model'}", *thought, message.text]
            case "tool_called":
                called = event.tool_called
                self._tools[called.call_id] = name = _inline(f"{called.name} ({called.call_id})")
                return [f"**Call:** {name}", _fenced(called.arguments, "json")]
            case "approval_decided":
                decided = event.approval_decided
                return [f"**Approval:** {_inline(verdict(decided))}", _fenced(decided.arguments, "json")]
            case "tool_finished":
                result = event.tool_finished
                head = f"**Result, {enum_name(pb.ToolStatus, result.status)}:** {self._tools.pop(result.call_id, '')}"
                return [head, _fenced(result.output), _fenced(result.diff, "diff")]
            case "compacted":
                return [f"*{_inline(compaction(event.compacted))}*", _quoted(event.compacted.summary)]
            case "route_chosen":
                return [f"*{_inline(event.route_chosen.model)}: {_inline(event.route_chosen.reason)}*"]
            case "made_local_only":
                return [f"*{_inline(made_local_only(event.made_local_only))}*"]
            case "notice" | "run_paused" | "answer_checked" as kind:
                return [f"*{_inline(event.answer_checked.summary or getattr(event, kind).text)}*"]
            case "run_finished":
                end = event.run_finished
                words = f"The run ended: {enum_name(pb.RunStatus, end.status)}; {tokens(end)}; {cost(end)}. {end.error}"
                return [f"*{_inline(words)}*"]
        return _about_skills(event)


def _about_skills(event: pb.Event) -> list[str]:
    match event.WhichOneof("body"):
        case "skills_listed" if event.skills_listed.text:
            return ["**Given to the model:** skills", _fenced(event.skills_listed.text)]
        case "skill_activated":
            return [f"*{_inline(activation(event.skill_activated))}*", _fenced(event.skill_activated.text)]
        case "memories_recalled" if event.memories_recalled.text:
            return ["**Given to the model:** memories", _fenced(event.memories_recalled.text)]
        case "skill_dropped":
            return [f"*{_inline(dropping(event.skill_dropped))}*"]
    return []


def _inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line(text))


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in plain(text).splitlines())


def _fenced(text: str, language: str = "") -> str:
    text = plain(text).rstrip("\n")
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}{language}\n{text}\n{fence}" if text else ""
