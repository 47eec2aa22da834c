"""A stand-in model provider that plays a script in the openai-chat format, over real HTTP."""

import asyncio
import inspect
import itertools
import json
import threading
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

_ids = itertools.count(1)


def call(name, arguments=None, /, **fields):
    """A tool call. Give its arguments as keywords, or as the exact text to send."""
    return {
        "id": f"call_{next(_ids)}",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(fields) if arguments is None else arguments},
    }


def chunk(delta, finish=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def sse(data):
    return f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


@dataclass
class Reply:
    """`text` is a string or a list of pieces. Among them, a threading.Event or a float of seconds holds the stream."""

    text: str | list = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    finish: str | None = None
    usage: tuple | None = (100, 10)

    def parts(self):
        yield sse(chunk({"role": "assistant"}))
        if self.reasoning:
            yield sse(chunk({"reasoning_content": self.reasoning}))
        for piece in [self.text] if isinstance(self.text, str) else self.text:
            yield sse(chunk({"content": piece})) if isinstance(piece, str) else piece
        for index, tool_call in enumerate(self.calls):
            yield sse(chunk({"tool_calls": [{"index": index, **tool_call}]}))
        yield sse(chunk({}, self.finish or ("tool_calls" if self.calls else "stop")))
        if self.usage:
            yield sse({"choices": [], "usage": {"prompt_tokens": self.usage[0], "completion_tokens": self.usage[1]}})
        yield sse("[DONE]")


@dataclass
class Raw:
    """Exact bytes, for faults. A threading.Event among them holds the stream until it is set."""

    body: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})

    def parts(self):
        return self.body


class Provider:
    """Runs on a thread of its own, so that tests may block.

    A step of the script is a Reply, a Raw, a string (an answer), a call or a list of calls, or a function
    that takes the request's body and gives one of those.
    """

    def __init__(self):
        self.requests = []
        self.headers = []
        # Set when a caller closes a stream that is being held.
        self.hung_up = threading.Event()
        self._script = deque()
        self._always = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def script(self, *steps):
        """Replaces the script, and forgets the requests so far."""
        self._script = deque(steps)
        self._always = None
        self.requests = []
        self.headers = []
        self.hung_up.clear()

    def always(self, step):
        """Answers every request with one step, and keeps no requests."""
        self.script()
        self._always = step

    def results(self, request=-1):
        """The tool results in one request, as text."""
        return [message["content"] for message in self.requests[request]["messages"] if message["role"] == "tool"]

    async def _start(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/v1/chat/completions", self._complete)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _complete(self, request):
        body = await request.json()
        if not self._always:
            self.requests.append(body)
            self.headers.append(request.headers)
        if not (self._script or self._always):
            return web.json_response({"error": {"message": "the test's script has run out"}}, status=400)
        step = self._always or self._script.popleft()
        if callable(step):
            step = step(body)
            step = await step if inspect.isawaitable(step) else step
        if isinstance(step, str):
            step = Reply(step)
        elif isinstance(step, dict | list):
            step = Reply(calls=[step] if isinstance(step, dict) else step)
        head = step if isinstance(step, Raw) else Raw([])
        response = web.StreamResponse(status=head.status, headers=head.headers)
        await response.prepare(request)
        for part in step.parts():
            if isinstance(part, threading.Event):
                await self._hold(part)
            elif isinstance(part, float):
                await asyncio.sleep(part)
            else:
                try:
                    await response.write(part)
                except ConnectionError:
                    break
        return response

    async def _hold(self, gate):
        try:
            while not gate.is_set():  # noqa: ASYNC110 - the gate is set from another thread
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            self.hung_up.set()
            raise
