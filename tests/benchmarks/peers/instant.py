"""A provider that answers at once, in a process of its own, so that no contender's client slows it.

A user's message says what it wants: `steps=20` calls of read_file, and an answer in `chunks=200` pieces, `pace=30` a
second. A paced piece holds the time at which it was sent.
"""

import asyncio
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import orjson
import uvloop
from aiohttp import web

_HEAD = {"id": "chatcmpl-1", "created": 1, "model": "coder"}
_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@contextmanager
def instant_provider():
    """Gives its URL."""
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
        command = [sys.executable, __file__, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            finally:
                process.kill()


def _frame(choices, **more):
    return b"data: " + orjson.dumps(_HEAD | {"object": "chat.completion.chunk", "choices": choices} | more) + b"\n\n"


def _piece(delta, finish=None):
    return _frame([{"index": 0, "delta": delta, "finish_reason": finish}])


async def _complete(request):
    body = orjson.loads(await request.read())
    done, wishes = 0, {}
    for message in reversed(body["messages"]):
        done += message["role"] == "tool"
        if message["role"] == "user" and (found := re.findall(r"(steps|chunks|pace)=(\d+)", str(message["content"]))):
            wishes = {name: int(number) for name, number in found}
            break
    calls = []
    if done < wishes.get("steps", 0):
        function = {"name": "read_file", "arguments": f'{{"path": "{done}.txt"}}'}
        calls = [{"index": 0, "id": f"call_{time.time_ns()}", "type": "function", "function": function}]
    chunks, finish = (0, "tool_calls") if calls else (wishes.get("chunks", 1), "stop")
    if not body.get("stream"):
        message = {"role": "assistant", "content": "word " * chunks} | ({"tool_calls": calls} if calls else {})
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        whole = _HEAD | {"object": "chat.completion", "choices": choices, "usage": _USAGE}
        return web.Response(body=orjson.dumps(whole), content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(_piece({"role": "assistant"} | ({"tool_calls": calls} if calls else {})))
    began, pace = time.monotonic(), wishes.get("pace")
    before, after = _piece({"content": "@"}).split(b"@")
    for number in range(chunks):
        if pace:
            await asyncio.sleep(began + number / pace - time.monotonic())
        await response.write(before + (b"%.4f " % time.monotonic() if pace else b"word %d " % number) + after)
    await response.write_eof(_piece({}, finish) + _frame([], usage=_USAGE) + b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=256 << 20)
    app.router.add_post("/v1/chat/completions", _complete)
    web.run_app(
        app, sock=socket.socket(fileno=int(sys.argv[1])), access_log=None, print=None, loop=uvloop.new_event_loop()
    )
