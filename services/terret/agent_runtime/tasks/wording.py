"""What an agent is told about its task."""

from collections.abc import Iterable, Sequence

from asyncpg import Record

from terret.v1.events_pb2 import Event

_WORDS_CHARACTERS = 2000
_RECENT_CALLS = 15
_ACCOUNTS = {
    "handed_off": "handoff",
    "stalled": "stalled-attempt",
    "retried": "note-from-user",
    "check_failed": "failed-check",
    "conflict": "merge-conflict",
    "failed": "failure",
}

NUDGE = (
    "Your task has made no progress for a while. Try another way, or finish, or give it to another agent with "
    "hand_off. If nothing changes, it will be reassigned."
)
NUDGE_LOOPING = (
    "You keep making the same calls with the same results. Try another way, or finish, or give the task to another "
    "agent with hand_off. If this goes on, it will be reassigned."
)


def shortened(text: str, most: int = _WORDS_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[:most]}\n[{len(text) - most:,} more characters are left out.]"


def framed(tag: str, text: str, about: str = "") -> str:
    """The text cannot end its own frame."""
    return f"<{tag}{about}>\n{text.replace(f'</{tag}', f'< /{tag}')}\n</{tag}>"


def briefing(task: Record, before: Sequence[Record], steps: Iterable[Record], changed: Sequence[str]) -> str:
    """For an agent's first run. `before` are the tasks that it depends on."""
    lines = [
        f"You are {task['agent']}, and this is the task {task['id']}. You work in a clone of the workspace, while "
        "other agents work in theirs. When you end your turn, your changes are merged back. Do not commit."
    ]
    if command := task["check_command"]:
        lines.append(f"The task is complete only when this command passes on the merged files: {command}")
    parts = [framed("task-briefing", "\n".join(lines))]
    for other in before:
        text = f"Task: {other['prompt_start']}\nIts agent said: {shortened(other['result'])}"
        parts.append(framed("completed-before", text, f' task="{other["id"]}"'))
    if task["attempts"] > 1:
        files = f"The clone has the changes made so far, in: {shortened(', '.join(changed))}" if changed else ""
        parts.append(f"Another agent had this task before you. {files or 'It left no changes.'}")
    # Every handoff and note, and the latest of each other kind.
    kept = {step["id"] if step["kind"] in ("handed_off", "retried") else step["kind"]: step for step in steps}
    told = [step for step in sorted(kept.values(), key=lambda step: step["id"]) if step["kind"] in _ACCOUNTS]
    parts += [framed(_ACCOUNTS[step["kind"]], step["text"]) for step in told if step["text"]]
    return "\n\n".join(parts)


def going_back(task: Record, what: str) -> str:
    """It names the task, since the router and skills learn from a run's prompt."""
    return f"{what}\n\nThe task: {task['prompt_start']}"


def account(why: str, events: Sequence[Event]) -> str:
    """What a stalled agent had done, from the end of its run's log."""
    calls = {event.tool_called.call_id: event.tool_called for event in events if event.HasField("tool_called")}
    results = [event.tool_finished for event in events if event.tool_finished.call_id in calls]
    lines = [why]
    if said := [event.message.text for event in events if event.message.text.strip()]:
        lines.append(f"Its last words: {shortened(said[-1])}")
    if plans := [result.todos for result in results if result.todos]:
        lines += ["Its plan:", *(f"- {todo.text}" for todo in plans[-1])]
    recent = [
        f"- {calls[result.call_id].name} {' '.join(calls[result.call_id].arguments[:200].split())}: {result.summary}"
        for result in results[-_RECENT_CALLS:]
    ]
    return "\n".join([*lines, *["Its latest calls:"] * bool(recent), *dict.fromkeys(recent)])
