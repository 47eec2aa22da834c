"""A git host: the real `git http-backend`, behind TLS and a password."""

import base64
import datetime
import os
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.agent_runtime.tools.support import git, make_repository

TOKEN = "glpat-4f9c1e7a2b8d"
FILES = {"app.py": "total = 1\n", "logo.bin": b"\0\1\2", "old.txt": "old\n"}


def _certify(file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    file.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.with_suffix(".key").write_bytes(private)


class GitHost:
    """Serves the bare repositories in `folder`. Those under private/ need TOKEN, and so does every push."""

    def __init__(self, folder):
        self.folder, self.certificate = folder, folder / "host.pem"
        folder.mkdir(exist_ok=True)
        _certify(self.certificate)
        # Each request's path, and the password that came with it.
        self.requests = []
        # While it is clear, requests wait.
        self.open = threading.Event()
        self.open.set()

    def __enter__(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.certificate.with_suffix(".key"))
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._server.host, self._server.handle_error = self, lambda *_: None
        self.name = f"localhost:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def url(self, repository):
        return f"https://{self.name}/{repository}"


@contextmanager
def with_shop(folder, config_file):
    """A host that the stack may reach, with shop.git and private/shop.git. Its `source` is a teammate's clone."""
    with GitHost(folder / "host") as host:
        host.source = make_repository(folder / "source", FILES)
        git(host.source, "branch", "develop")
        for name in "shop.git", "private/shop.git":
            git(folder, "clone", "-q", "--bare", host.source, host.folder / name)
        table = f'{config_file.read_text()}\n[workspaces]\nca_file = "{host.certificate}"\n'
        host.configure = lambda more="", hosts=(host.name,): config_file.write_text(
            f"{table}internal_hosts = {[*hosts]}\n{more}"
        )
        host.configure()
        yield host


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, (path, _, query) = self.server.host, self.path.partition("?")
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        host.requests.append((path, password := login.partition(":")[2]))
        host.open.wait()
        if path.startswith("/moved/"):
            return self._send(302, [("Location", host.url(self.path.removeprefix("/moved/")))])
        if path.startswith("/echo/"):
            return self._send(500, [("Content-Type", "text/plain")], f"No luck with {password}".encode())
        if password != TOKEN and (password or path.startswith("/private/") or "receive-pack" in self.path):
            return self._send(401, [("WWW-Authenticate", 'Basic realm="git"')])
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(host.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REMOTE_USER": login.partition(":")[0],
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = subprocess.run(["git", "http-backend"], input=body, env=environment, capture_output=True).stdout
        head, _, content = reply.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self._send(int(headers.pop("Status", "200")[:3]), headers.items(), content)

    do_POST = do_GET

    def _send(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(content))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
