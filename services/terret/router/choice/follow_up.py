"""What a message asks for, given what the conversation was about.

A short message that is no harder than the last task, such as "shorter please", inherits that task.
"""

from terret.router.choice.classify import Task, classify

_SHORT_CHARACTERS = 120
# The complexity of a request whose words say nothing, such as "go on".
_VAGUE = 0.3
# A longer message may start something new, but the conversation so far still has to be understood.
_CARRIED_OVER = 0.75


def task_for(prompt: str, earlier: Task | None) -> tuple[Task, bool]:
    """Also gives whether it is a follow-up, which inherits the earlier task."""
    own = classify(prompt)
    if earlier is None:
        return own, False
    if own.category == "chat":
        return earlier, True
    short = len(prompt.strip()) <= _SHORT_CHARACTERS
    if short and earlier.category != "chat" and own.complexity <= max(earlier.complexity, _VAGUE):
        return Task(own.category if own.category in ("code", "math") else earlier.category, earlier.complexity), True
    category = earlier.category if own.category == "general" and earlier.category != "chat" else own.category
    return Task(category, max(own.complexity, round(earlier.complexity * _CARRIED_OVER, 2))), False
