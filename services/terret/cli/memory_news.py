"""How a chat tells of what memory gave the model, and what the model did to it."""

from terret.cli.text import one_line, shorten
from terret.v1.events_pb2 import Event, MemoriesRecalled

# More preferences than this are only counted, since they are the same in every session.
_LISTED_PREFERENCES = 3


def lines(event: Event, *, whole: bool = False) -> list[str]:
    if event.HasField("memories_recalled"):
        return _recalled(event.memories_recalled, whole)
    changed = event.memory_changed
    if not changed.memory.text:
        # It is another user's.
        return []
    # In full, since nobody may have been asked.
    text = one_line(changed.memory.text)
    if changed.forgotten:
        return [f"Forgot: {text}"]
    told = [f"Remembered{' for local-only sessions' * changed.local_only}: {text} ({changed.memory.memory_id})"]
    return told + [f"In place of: {one_line(changed.replaced_text)}"] * bool(changed.replaced_text)


def _recalled(recalled: MemoriesRecalled, whole: bool) -> list[str]:
    preferences = [each for each in recalled.memories if each.preference and not each.replaces]
    counted = len(preferences) > _LISTED_PREFERENCES and not whole
    told = [f"Recalled {len(preferences)} preferences. /memory lists them."] * counted
    for memory in recalled.memories:
        if not (counted and memory in preferences):
            text = one_line(memory.text)
            told.append(f"Recalled{', as corrected' * bool(memory.replaces)}: {text if whole else shorten(text, 160)}")
    if gone := len(recalled.withdrawn):
        told.append(
            f"Told the model that {'a memory no longer holds' if gone == 1 else f'{gone} memories no longer hold'}."
        )
    if recalled.left_out:
        told.append(f"Preferences left out for room: {recalled.left_out}. They are recalled where they are relevant.")
    return told
