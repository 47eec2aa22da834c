"""Attaches the files that a prompt names with @path."""

import re
from html import escape
from pathlib import PurePosixPath

from terret.agent_runtime.context_files import read_for_context
from terret.agent_runtime.instructions import instructions_for
from terret.agent_runtime.turn import Turn, notice
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import CONTEXT_KIND_ATTACHMENT, ContextAdded, Event

MAX_ATTACHMENTS = 20
# Pasted code can be full of decorators and handles, and each costs a look-up.
_MAX_MENTIONS = 200
# Not after a letter, which leaves e-mail addresses alone. A path with spaces is quoted, or has them escaped.
_MENTION = re.compile(r"""(?<![^\s(\[`'"])@(?:"([^"\n]{1,4096})"|((?:\\ |[^\s"]){1,4096}))""")


def mentions(prompt: str) -> list[list[str]]:
    """For each mention, the paths that it may mean: as written, then without the sentence's punctuation."""
    found = {quoted or bare.replace("\\ ", " "): None for quoted, bare in _MENTION.findall(prompt)}
    return [list(dict.fromkeys([path, path.rstrip(".,;:!?)]`'").removesuffix("'s") or path])) for path in found]


async def attach(turn: Turn, prompt: str, limit: int) -> list[Event]:
    events: list[Event] = []
    attached: list[str] = []
    named = mentions(prompt)
    for spellings in named[:_MAX_MENTIONS]:
        if len(attached) == MAX_ATTACHMENTS:
            events.append(notice(f"Only the first {MAX_ATTACHMENTS} files were attached."))
            break
        try:
            added = await _read(turn, spellings, limit)
        except TerretError as error:
            # A bare word after @ is more often a handle or a decorator than a missing file.
            if error.kind is not Kind.NOT_FOUND or re.search(r"[./]", spellings[-1]):
                events.append(notice(f"@{spellings[-1][:200]} was not attached. {error.message}"))
            continue
        if added.path not in attached:
            attached.append(added.path)
            events.append(Event(context_added=added))
    if len(named) > _MAX_MENTIONS:
        events.append(notice(f"Only the first {_MAX_MENTIONS} words that begin with @ were looked up as files."))
    return events + await instructions_for(turn, [str(PurePosixPath(path).parent) for path in attached], limit)


async def _read(turn: Turn, spellings: list[str], limit: int) -> ContextAdded:
    try:
        file = await read_for_context(turn, spellings[0], named_by_user=True)
    except TerretError as error:
        if error.kind is not Kind.NOT_FOUND or len(spellings) == 1:
            raise
        return await _read(turn, spellings[1:], limit)
    data = file.text.encode(errors="replace")
    text = data[:limit].decode(errors="ignore")
    if len(data) > limit:
        line = text.count("\n") + 1
        text += f"\n[Truncated at {limit:,} of {len(data):,} bytes, in line {line}. Use read_file for the rest.]"
    framed = f'<file path="{escape(file.path)}">\n{text}\n</file>'
    return ContextAdded(kind=CONTEXT_KIND_ATTACHMENT, path=file.path, text=framed, digest=file.digest)
