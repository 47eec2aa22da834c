"""What a finished run was asked for, and what it reached."""

from dataclasses import dataclass, field
from typing import Any

import orjson
from asyncpg import Record

from terret.agent_runtime.store.log import read_run
from terret.agent_runtime.undo.states import Change, unpack
from terret.foundation.db import Pool, as_text
from terret.v1 import events_pb2 as pb
from terret.v1.common_pb2 import STOP_REASON_LENGTH

MAX_CHECKS = 5
_STEPS = "SELECT call_id, changes, blind FROM operations WHERE run_id = $1 AND finished ORDER BY position"


class Unusable(Exception):
    """The task can say nothing about a draft. The argument says why, in a sentence."""


@dataclass(frozen=True)
class Done:
    """A tool call that has its result."""

    name: str
    # The JSON that ran.
    arguments: str
    result: pb.ToolFinished
    # A person let it past the sandbox.
    widened: bool

    @property
    def options(self) -> dict[str, Any]:
        """Of a well-formed shell command."""
        try:
            options = orjson.loads(self.arguments) if self.name == "shell" else None
        except orjson.JSONDecodeError:
            return {}
        return options if isinstance(options, dict) else {}

    @property
    def reaches_out(self) -> bool:
        return bool(self.options.get("network") or self.options.get("write_paths"))


@dataclass
class Story:
    """A run's log, as far as a trial needs it."""

    # With all that the user added during the run.
    request: pb.RunStarted = field(default_factory=pb.RunStarted)
    calls: list[Done] = field(default_factory=list)
    steps: int = 0
    # The digest of each file that the model read before it changed it.
    read: dict[str, str] = field(default_factory=dict)
    pause: pb.RunPaused | None = None
    asked: bool = False
    # The latest replies in a row that the output limit cut off.
    cut_replies: int = 0

    @property
    def reaches_out(self) -> bool:
        return any(call.reaches_out for call in self.calls)


@dataclass(frozen=True)
class Source:
    # Its row, with its workspace's `path` and its session's `local_only_reason`.
    run: Record
    story: Story
    # Each path that it changed, from its start to its end.
    changes: list[Change]
    # Those of its changes to files that a run inside the sandbox can make too.
    required: list[Change]
    # The files that it wrote and that snapshots leave out.
    outputs: list[str]
    # The commands that passed after its last change.
    checks: list[Done]


async def read_story(pool: Pool, owner: str, run_id: str) -> Story:
    story, seq, more = Story(), 0, True
    called: dict[str, pb.ToolCalled] = {}
    questions: dict[str, str] = {}
    widened, changed = set[str](), set[str]()
    while more:
        page = await read_run(pool, owner, run_id, seq)
        more = page.more
        for event in page.events:
            seq, request = event.seq, story.request
            match event.WhichOneof("body"):
                case "run_started":
                    request.CopyFrom(event.run_started)
                case "steered":
                    request.prompt = "\n\n".join(filter(None, [request.prompt, event.steered.text]))
                    request.input = "\n\n".join(filter(None, [request.input, event.steered.input]))
                    request.by_agent |= event.steered.by_agent
                    request.images.extend(event.steered.images)
                    request.skills.extend(event.steered.skills)
                case "question_asked":
                    story.asked, questions[event.question_asked.call_id] = True, event.question_asked.text
                case "answered" if event.answered.text:
                    question = questions.get(event.answered.call_id)
                    lead = f'If you would ask "{question}", my answer is: ' if question else ""
                    request.prompt += f"\n\n{lead}{event.answered.text}"
                case "run_paused":
                    story.pause = event.run_paused
                case "message":
                    story.steps += 1
                    story.cut_replies = (story.cut_replies + 1) * (event.message.stop_reason == STOP_REASON_LENGTH)
                case "tool_called":
                    called[event.tool_called.call_id] = event.tool_called
                case "approval_requested" if event.approval_requested.intent.opens:
                    widened.add(event.approval_requested.call_id)
                case "approval_decided" if event.approval_decided.arguments:
                    called[event.approval_decided.call_id].arguments = event.approval_decided.arguments
                case "tool_finished":
                    result = event.tool_finished
                    call = called.pop(result.call_id)
                    story.calls.append(Done(call.name, call.arguments, result, result.call_id in widened))
                    changed.update(result.changed_files)
                    for path in result.seen_files.keys() - changed:
                        story.read.setdefault(path, result.seen_files[path])
    return story


async def read_source(pool: Pool, owner: str, run_id: str) -> Source:
    run = await pool.fetchrow(
        """
        SELECT runs.*, path, local_only_reason FROM runs
        JOIN workspaces ON workspaces.id = runs.workspace_id JOIN sessions ON sessions.id = session_id
        WHERE runs.id = $1 AND runs.owner = $2
        """,
        *(as_text(run_id), owner),
    )
    if run is None:
        raise Unusable("There is no such run, or its session has been deleted.")
    if run["kind"] != "turn" or run["copied"]:
        raise Unusable("It is no turn of its own, but a fork's copy, a trial or a change to the session.")
    if run["status"] != "completed":
        raise Unusable("The source run did not complete, so there is nothing to compare with.")
    steps = await pool.fetch(_STEPS, run_id)
    if any(step["blind"] for step in steps):
        raise Unusable("A snapshot of the source run failed, or its workspace was too large for one.")
    if run["changed_files"] and not steps:
        raise Unusable("The source run's snapshots have expired, or it left its files as they were.")
    story = await read_story(pool, owner, run_id)
    by_call = {step["call_id"]: unpack(step["changes"]) for step in steps}
    changes = net([change for changed in by_call.values() for change in changed])
    needs_more = {
        change.path
        for call in story.calls
        if call.widened or call.reaches_out
        for change in by_call.get(call.result.call_id, [])
    }
    required = [c for c in changes if c.before != c.after and not c.of_folder and c.path not in needs_more]
    outputs = sorted(set(run["changed_files"]) - {change.name for change in changes})
    if needs_more and not required:
        raise Unusable("The source run's changes needed the network or other access, which a trial never has.")
    if not (required or outputs):
        raise Unusable("The source run left no file changed, so code has nothing to judge the result by.")
    return Source(run, story, changes, required, outputs, _checks(story.calls, by_call, bool(required)))


def net(changes: list[Change]) -> list[Change]:
    """Each path once, from before its first change to after its last."""
    first = {change.path: change.before for change in reversed(changes)}
    return list({change.path: change._replace(before=first[change.path]) for change in changes}.values())


def _checks(calls: list[Done], by_call: dict[str, list[Change]], covered: bool) -> list[Done]:
    """A command that changed something is never one, since running it would do the work that it is to check."""
    checks: dict[str, Done] = {}
    for call in calls:
        options = call.options
        if by_call.get(call.result.call_id) or (call.result.changed_files and not covered):
            checks.clear()
        elif command := options.get("command"):
            checks.pop(str(command), None)
            plain = not (call.widened or call.reaches_out or options.get("background") or options.get("git_write"))
            if plain and call.result.status == pb.TOOL_STATUS_OK:
                checks[command] = call
    return list(checks.values())[-MAX_CHECKS:]
