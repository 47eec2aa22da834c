"""Attaches the files that a prompt names with @path."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from pathlib import PurePosixPath

from terret.agent_runtime.commands.template import words_in
from terret.agent_runtime.context_files import read_for_context
from terret.agent_runtime.images import ImageFile, image_tokens
from terret.agent_runtime.instructions import Instructions, instructions_for
from terret.agent_runtime.store import images
from terret.agent_runtime.turn import MAX_RESULT_TOKENS, Turn, notice
from terret.foundation.db import through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.tokens import BYTES_PER_TOKEN
from terret.v1.events_pb2 import CONTEXT_KIND_ATTACHMENT, CommandUsed, ContextAdded, Event, ImageRef

MAX_ATTACHMENTS = 20
# Pasted code can be full of decorators and handles, and each costs a look-up.
_MAX_MENTIONS = 200
# Not after a letter, which leaves e-mail addresses alone. A path with spaces is quoted, or has them escaped.
_MENTION = re.compile(r"""(?<![^\s(\[`'"])@(?:"([^"\n]{1,4096})"|((?:\\ |[^\s"]){1,4096}))""")


def mentions(prompt: str) -> list[list[str]]:
    """For each mention, the paths that it may mean: as written, then without the sentence's punctuation."""
    found = {quoted or bare.replace("\\ ", " "): None for quoted, bare in _MENTION.findall(prompt)}
    return [list(dict.fromkeys([path, path.rstrip(".,;:!?)]`'").removesuffix("'s") or path])) for path in found]


@dataclass(frozen=True)
class Attachment:
    path: str
    digest: str
    # As much of its text as any model is given, and the size of all of it.
    start: bytes = b""
    size: int = 0
    image: ImageRef | None = None

    @property
    def tokens(self) -> int:
        return image_tokens(self.image) if self.image else len(self.start) // BYTES_PER_TOKEN

    def as_event(self, limit: int) -> Event:
        added = ContextAdded(kind=CONTEXT_KIND_ATTACHMENT, path=self.path, digest=self.digest)
        if self.image:
            added.text = f'<image path="{escape(self.path)}"/>'
            added.images.append(self.image)
            return Event(context_added=added)
        text = self.start[:limit].decode(errors="ignore")
        if self.size > limit:
            line = text.count("\n") + 1
            text += f"\n[Truncated at {limit:,} of {self.size:,} bytes, in line {line}. Use read_file for the rest.]"
        added.text = f'<file path="{escape(self.path)}">\n{text}\n</file>'
        return Event(context_added=added)


@dataclass
class Attached:
    """It is read before a model is chosen, since it bears on the choice, and cut to that model's window afterwards."""

    files: list[Attachment] = field(default_factory=list)
    instructions: list[Instructions] = field(default_factory=list)
    problems: list[Event] = field(default_factory=list)

    def events(self, limit: int) -> list[Event]:
        problems = list(self.problems)
        nested = [file.as_event(limit, problems) for file in self.instructions]
        return [*(file.as_event(limit) for file in self.files), *nested, *problems]


def _typed_paths(command: CommandUsed) -> set[str]:
    """Those that the user gave a command, with an @ or for its `@$1`."""
    return {*words_in(command.typed)[1:], *(path for spellings in mentions(command.typed) for path in spellings)}


async def attach(turn: Turn, prompt: str, by_agent: bool, command: CommandUsed | None = None) -> Attached:
    """`command` is the one that wrote the prompt. A workspace's does not speak for the user."""
    typed = _typed_paths(command) if command and command.file else None

    def is_users(path: str) -> bool:
        return not by_agent and (typed is None or path in typed)

    attached = Attached()
    files, problems = attached.files, attached.problems
    named = mentions(prompt) if turn.has_folder else []
    for spellings in named[:_MAX_MENTIONS]:
        if len(files) == MAX_ATTACHMENTS:
            problems.append(notice(f"Only the first {MAX_ATTACHMENTS} files were attached."))
            break
        try:
            found = await _read(turn, spellings, is_users)
        except TerretError as error:
            # A bare word after @ is more often a handle or a decorator than a missing file.
            if error.kind is not Kind.NOT_FOUND or re.search(r"[./]", spellings[-1]):
                problems.append(notice(f"@{spellings[-1][:200]} was not attached. {error.message}"))
            continue
        if all(file.path != found.path for file in files):
            files.append(found)
    if len(named) > _MAX_MENTIONS:
        problems.append(notice(f"Only the first {_MAX_MENTIONS} words that begin with @ were looked up as files."))
    attached.instructions = await instructions_for(turn, [str(PurePosixPath(f.path).parent) for f in files], problems)
    return attached


async def _read(turn: Turn, spellings: list[str], is_users: Callable[[str], bool]) -> Attachment:
    try:
        file = await read_for_context(turn, spellings[0], named_by_user=is_users(spellings[0]))
    except TerretError as error:
        if error.kind is not Kind.NOT_FOUND or len(spellings) == 1:
            raise
        return await _read(turn, spellings[1:], is_users)
    await turn.writer.screen(("An attached file's name", file.path))
    if isinstance(file, ImageFile):
        await through_outages(lambda: images.put(turn.pool, turn.lease.session_id, [file.picture]))
        return Attachment(file.path, file.digest, image=file.picture.ref)
    await turn.writer.screen(("An attached file", file.text))
    data = file.text.encode(errors="replace")
    return Attachment(file.path, file.digest, data[: MAX_RESULT_TOKENS * BYTES_PER_TOKEN], len(data))
