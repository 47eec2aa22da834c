"""Turns bytes into text. Parsers run in child processes, so that one that crashes or hangs costs only its file."""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from base64 import b64decode
from contextlib import suppress
from typing import Any

import orjson

from terret.foundation.documents import MAX_FILE_BYTES, TOO_LARGE, Format
from terret.foundation.errors import Kind, TerretError
from terret.research.intake.child import MAX_MEMORY_BYTES
from terret.research.intake.plain import read_markdown, read_text
from terret.research.intake.reading import Reading, unreadable
from terret.v1.research_parts_pb2 import Work

PARSE_SECONDS = 60
# More than imports and feeds use together, so that a page that a run waits for finds one free.
_CHILDREN = 8
_IDLE_SECONDS = 20
# A smaller text is read sooner than a thread is woken.
_SMALL_BYTES = 8000


class Reader:
    def __init__(self) -> None:
        self._room = asyncio.Semaphore(_CHILDREN)
        self._idle: dict[Process, asyncio.TimerHandle] = {}

    async def read(
        self, data: bytes, kind: Format, charset: str = "", url: str = "", seconds: float = PARSE_SECONDS
    ) -> Reading:
        """Raises a TerretError that gives the reason, as a sentence about the file."""
        if len(data) > MAX_FILE_BYTES:
            raise TerretError(Kind.TOO_LARGE, TOO_LARGE)
        if not data:
            raise unreadable("It is empty.")
        if kind in (Format.HTML, Format.PDF):
            answer = await self.parse(data, kind.value, charset, url, seconds)
            return Reading(answer["text"], Work.FromString(b64decode(answer["work"])), answer["note"])
        read = read_markdown if kind is Format.MARKDOWN else read_text
        return read(data, charset) if len(data) < _SMALL_BYTES else await asyncio.to_thread(read, data, charset)

    async def parse(self, data: bytes, kind: str, charset: str, url: str, seconds: float) -> dict[str, Any]:
        request = {"kind": kind, "charset": charset, "url": url, "size": len(data), "seconds": seconds}
        async with self._room:
            child = await self._child()
            try:
                async with asyncio.timeout(seconds):
                    answer = await _exchange(child, orjson.dumps(request) + b"\n" + data)
            except BaseException as error:
                _end(child)
                if isinstance(error, TimeoutError):
                    raise TerretError(Kind.TOO_LARGE, f"Reading it took over {seconds:g} seconds.") from None
                if isinstance(error, Exception):
                    cause = f"It may be damaged, or need over {MAX_MEMORY_BYTES >> 30} GiB of memory."
                    raise unreadable(f"Its parser crashed. {cause}") from None
                raise
            self._idle[child] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._retire, child)
        if failure := answer.get("failure"):
            raise TerretError(Kind[failure[0]], failure[1])
        return answer

    async def aclose(self) -> None:
        for child in list(self._idle):
            self._retire(child)
            await child.wait()

    async def _child(self) -> Process:
        while self._idle:
            child, timer = self._idle.popitem()
            timer.cancel()
            if child.returncode is None:
                return child
        # It is given none of the service's secrets.
        environment = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_"))}
        command = sys.executable, "-P", "-m", "terret.research.intake.child"
        return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)

    def _retire(self, child: Process) -> None:
        self._idle.pop(child).cancel()
        _end(child)


async def _exchange(child: Process, request: bytes) -> dict[str, Any]:
    assert child.stdin and child.stdout
    child.stdin.write(request)
    answer: dict[str, Any] = orjson.loads(await child.stdout.readexactly(int(await child.stdout.readline())))
    return answer


def _end(child: Process) -> None:
    with suppress(ProcessLookupError):
        child.kill()
