"""Stand-ins for the sites that the launcher downloads from, and ways to watch processes."""

import asyncio
import hashlib
import json
import shutil
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil

from terret.foundation import paths
from terret.foundation.keys import KNOWN_PROVIDERS
from terret.launcher import ollama, programs
from terret.launcher.local import TOY_MODEL
from terret.launcher.models import ensure_model

NO_KEYS = {known.variable: "" for known in KNOWN_PROVIDERS}


@contextmanager
def site(answer):
    """`answer` takes the request and gives (status, body) or (status, body, headers). Yields the server."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.requests.append(self)
            status, body, *headers = answer(self)
            is_json = not isinstance(body, bytes)
            body = json.dumps(body).encode() if is_json else body
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if is_json else "application/octet-stream")
            self.send_header("Content-Length", str(len(body)))
            for header in dict(*headers).items():
                self.send_header(*header)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_POST = do_HEAD = do_CONNECT = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def closed_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextmanager
def no_network():
    """A proxy that refuses everything. Its `env` sends a process there, and its `requests` show what was wanted."""
    with site(lambda _request: (502, b"")) as proxy, closed_port() as port:
        proxy.env = NO_KEYS | {"OLLAMA_HOST": f"127.0.0.1:{port}"}
        for name, value in {"https_proxy": proxy.url, "no_proxy": "127.0.0.1,localhost"}.items():
            proxy.env |= {name: value, name.upper(): value}
        yield proxy


def toy_model():
    """Downloads the toy model into the real cache if need be, and gives its manifest's path."""
    asyncio.run(programs.ensure(programs.OLLAMA))
    asyncio.run(ensure_model(TOY_MODEL, paths.home()))
    return next(ollama.folder().glob(f"models/manifests/*/{TOY_MODEL}/latest"))


def blobs_of(manifest):
    """By media type."""
    content = json.loads(manifest.read_bytes())
    folder = manifest.parents[4] / "blobs"
    layers = content["config"], *content["layers"]
    return {layer["mediaType"].rpartition(".")[2]: folder / layer["digest"].replace(":", "-") for layer in layers}


def scratch_cache(folder, manifest=None):
    """A cache that shares the real one's programs, and has no model but `manifest`'s."""
    folder.mkdir()
    for shared in "programs", "locks":
        (folder / shared).symlink_to(paths.cache() / shared)
    if manifest:
        for file in manifest, *blobs_of(manifest).values():
            copy = folder / file.relative_to(paths.cache())
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return folder


def hub(repository, files):
    """Answers as Hugging Face does for one repository."""

    def answer(request):
        path = request.path.partition("?")[0]
        if path == f"/api/models/{repository}":
            return 200, {"id": repository, "siblings": [{"rfilename": n, "size": len(d)} for n, d in files.items()]}
        if (data := files.get(path.removeprefix(f"/{repository}/resolve/main/"))) is not None:
            return 200, data, {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Repo-Commit": "a" * 40}
        return 404, {"error": "Repository not found"}, {"X-Error-Code": "RepoNotFound"}

    return answer


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def eventually(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return result
