"""The scripted provider with a list of models, Ollama's own API, and a note of every request of any kind."""

import json
import socket

from aiohttp import web

from tests.support.provider import Provider, Raw, chunk, sse


def stream(*deltas, finish="stop"):
    """An openai-chat reply of exactly these deltas."""
    return Raw([*(sse(chunk(delta)) for delta in deltas), sse(chunk({}, finish)), sse("[DONE]")])


def refusal(status, message, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Raw(
        [json.dumps({"error": {"message": message}}).encode()], status, {"Content-Type": "application/json"} | headers
    )


def ndjson(*lines):
    body = [line if not isinstance(line, dict) else json.dumps(line).encode() + b"\n" for line in lines]
    return Raw(body, headers={"Content-Type": "application/x-ndjson"})


def ollama_reply(*pieces, prompt_tokens=100, **message):
    return ndjson(
        *({"message": {"role": "assistant", "content": piece}, "done": False} for piece in pieces),
        {"message": {"role": "assistant", "content": "", **message}, "done": False},
        {"done": True, "done_reason": "stop", "prompt_eval_count": prompt_tokens, "eval_count": 10},
    )


def shown(*capabilities, context=131072, parameters=8_000_000_000, **fields):
    """What Ollama's /api/show says about a model."""
    info = {"general.architecture": "llama", "llama.context_length": context, "general.parameter_count": parameters}
    return {"capabilities": list(capabilities or ("completion", "tools")), "model_info": info, **fields}


def unserved_socket():
    """Holds a port on which nothing listens, so that connections to it are refused."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


class ModelServer(Provider):
    """`listed` answers /v1/models (None refuses), and `pulled` holds what /api/show says about each Ollama model."""

    def __init__(self):
        super().__init__()
        self.listed = []
        self.pulled = {}
        self.seen = []
        self.bodies = []
        self.connections = set()

    def script(self, *steps):
        super().script(*steps)
        self.seen, self.bodies = [], []

    async def _start(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/{path:.*}", self._route)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.root}/v1"

    async def _route(self, request):
        self.seen.append(request.path)
        self.connections.add(request.transport.get_extra_info("peername"))
        match request.path:
            case "/v1/chat/completions" | "/api/chat":
                self.bodies.append(await request.read())
                return await self._complete(request)
            case "/v1/models" if self.listed is None:
                return web.json_response({"error": "this key may not list models"}, status=403)
            case "/v1/models":
                return web.json_response({"object": "list", "data": self.listed})
            case "/api/tags":
                return web.json_response({"models": [{"name": name, "model": name} for name in self.pulled]})
            case "/api/show":
                name = (await request.json())["model"]
                self.seen[-1] += f" {name}"
                if details := self.pulled.get(name) or self.pulled.get(f"{name}:latest"):
                    return web.json_response(details)
                return web.json_response({"error": f"model '{name}' not found"}, status=404)
        return web.Response(status=404, text="404 page not found")
