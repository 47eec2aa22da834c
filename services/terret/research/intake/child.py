"""The process in which files are parsed. It answers one request after another, until its input ends."""

import json
import logging
import os
import resource
import signal
import sys
from base64 import b64encode
from contextlib import suppress
from typing import Any

from terret.foundation.errors import Kind, TerretError
from terret.research.intake.reading import unreadable

MAX_MEMORY_BYTES = 2 << 30


def _parse(data: bytes, kind: str, charset: str, url: str) -> dict[str, Any]:
    if kind == "feed":
        from terret.research.intake.feed_parsing import parse_feed

        return parse_feed(data, charset, url)
    if kind == "pdf":
        from terret.research.intake.pdf import read_pdf

        reading = read_pdf(data)
    else:
        from terret.research.intake.html import read_html

        reading = read_html(data, charset, url)
    return vars(reading) | {"work": b64encode(reading.work.SerializeToString()).decode()}


def _answer(data: bytes, request: dict[str, Any]) -> dict[str, Any]:
    try:
        return _parse(data, request["kind"], request["charset"], request["url"])
    except TerretError as error:
        failure = error
    except MemoryError:
        failure = TerretError(Kind.TOO_LARGE, f"Reading it takes over {MAX_MEMORY_BYTES >> 30} GiB of memory.")
    except Exception as error:
        failure = unreadable(f"It is damaged: its parser failed ({type(error).__name__}).")
    return {"failure": [failure.kind.name, failure.message]}


def main() -> None:
    logging.disable()
    os.nice(5)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # macOS refuses this limit.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    # What a library prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        # Ends a parser that hangs after the service was killed.
        signal.alarm(int(request["seconds"]) + 5)
        answer = json.dumps(_answer(sys.stdin.buffer.read(request["size"]), request)).encode()
        answers.write(b"%d\n%b" % (len(answer), answer))
        answers.flush()
        signal.alarm(0)


if __name__ == "__main__":
    main()
