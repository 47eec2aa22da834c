"""Reads the `mcpServers` JSON that other tools save."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, urlsplit

import orjson

from terret.foundation.errors import Kind, TerretError
from terret.foundation.mcp_file import lowered, servers_in
from terret.foundation.mcp_variables import VARIABLE
from terret.foundation.redaction import SECRET, without_secrets

LIST_FILE = ".mcp.json"
MAX_BYTES = 256 << 10
MAX_SERVERS = 100
MAX_NAME = 100

_SECRET_NAME = re.compile(r"key|token|secret|pass|auth|credential|cookie|(^|_)pat$", re.IGNORECASE)
# Within an address or a command line, whatever the variable that holds it is called.
_SECRET_PART = re.compile(
    r"://([^\s/:@]{0,200}:[^\s/]{1,500})@"
    r"|(?:(?:key|token|secret|password|pwd)=|--[\w-]{0,30}(?:key|token|secret|password) )([^\s&;]+)",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Server:
    name: str
    # A program has `argv`, and any other server a `url`.
    argv: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = ""
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    local: bool = False
    trust_annotations: bool = False
    sandboxed: bool = False
    network: bool = False
    disabled: bool = False
    timeout: float = 0
    # Why it cannot be used.
    problem: str = ""
    # Its command line or address, fit to show.
    target: str = ""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    # For a workspace's server: the digest of its list, and whether that waits for trust.
    list_digest: str = ""
    untrusted: bool = False
    # It is sandboxed, and has the network or a person's secret, which the model's commands have not.
    privileged: bool = False
    # The workspace that it depends on, if it does.
    workspace_id: str = ""
    # In a clone: its folder, and that of the workspace for which it stands.
    cloned: tuple[str, str] | None = None

    @property
    def usable(self) -> bool:
        return not (self.problem or self.disabled or self.untrusted)

    @property
    def contained(self) -> bool:
        """It reaches no more than a shell command does."""
        return self.sandboxed and not self.network

    def blanked(self, text: str) -> str:
        """A server may repeat what it was given."""
        for secret in self.secrets:
            for spelling in secret, json.dumps(secret)[1:-1], quote(secret, safe=""):
                text = text.replace(spelling, SECRET)
        return text


def entries(text: str, source: str) -> dict[str, Any]:
    """Each server's entry, by its name."""
    if len(text.encode()) > MAX_BYTES:
        raise TerretError(Kind.TOO_LARGE, f"{source} is over {MAX_BYTES >> 10} KiB. Give only its mcpServers.")
    whole = servers_in(text, source)
    if len(whole) > MAX_SERVERS:
        raise TerretError(Kind.TOO_LARGE, f"{source} has over {MAX_SERVERS} servers.")
    return whole


def read_server(name: str, entry: Any) -> Server:
    """As it is written, with its variables still in it. A fault becomes its `problem`."""
    try:
        if not (0 < len(name) <= MAX_NAME and name.isprintable() and "*" not in name):
            raise ValueError(f"A server's name has 1 to {MAX_NAME} printable characters, and no *.")
        if not isinstance(entry, dict):
            raise ValueError("Its entry must be an object with a `command` or a `url`.")
        return _read(name, lowered(entry))
    except ValueError as error:
        return Server("".join(filter(str.isprintable, name[:MAX_NAME])), problem=str(error))


def _read(name: str, fields: dict[str, Any]) -> Server:
    def given(key: str, default: Any, form: str) -> Any:
        if type(value := fields.get(key.lower(), default)) is not type(default):
            raise ValueError(f"Its `{key}` must be {form}.")
        return value

    def flag(key: str, default: bool = False) -> bool:
        return bool(given(key, default, "true or false"))

    def pairs(key: str) -> dict[str, str]:
        return {each: _word(value, key) for each, value in given(key, {}, "an object").items() if value is not None}

    kind = given("type", "", "text") or given("transport", "", "text")
    url = (given("url", "", "text") or given("serverUrl", "", "text") or given("httpUrl", "", "text")).strip()
    command = given("command", "", "text").strip()
    if re.sub("[-_]", "", kind.lower()) not in ("", "stdio", "http", "streamablehttp"):
        raise ValueError(f"Its type is {kind[:30]!r}. Terret speaks stdio and Streamable HTTP (`http`).")
    if bool(url) == bool(command):
        raise ValueError("It needs either a `command` or a `url`.")
    if fields.get("envfile"):
        raise ValueError("Terret does not read its `envFile`. Name those variables in `env`, as ${NAME}.")
    timeout = fields.get("timeout", 0)
    if isinstance(timeout, str) and re.fullmatch(r" *[0-9]{1,9}(\.[0-9]+)? *", timeout):
        timeout = float(timeout)
    if type(timeout) not in (int, float) or not 0 <= timeout <= 86_400_000:
        raise ValueError("Its `timeout` must be a number of seconds, up to a day.")
    argv = (command, *(_word(word, "args") for word in given("args", [], "a list"))) if command else ()
    place = urlsplit(url)
    # A path can be a secret too, as a webhook's is.
    shown = " ".join(argv) or f"{place.scheme}://" * bool(place.scheme) + (place.netloc.rpartition("@")[2] or url)
    return Server(
        name,
        argv,
        pairs("env"),
        given("cwd", "", "text"),
        url,
        pairs("headers"),
        local=flag("local"),
        trust_annotations=flag("trustAnnotations"),
        sandboxed=flag("sandbox") and bool(argv),
        network=flag("network"),
        disabled=flag("disabled") or not flag("enabled", True),
        # Some tools count it in seconds, and others in milliseconds.
        timeout=timeout / 1000 if timeout > 3600 else timeout,
        target=without_secrets(shown[:2000]) + "…" * (len(shown) > 2000),
    )


def _word(value: Any, key: str) -> str:
    if isinstance(value, dict | list):
        raise ValueError(f"Its `{key}` must hold only text and numbers.")
    return value if isinstance(value, str) else json.dumps(value)


def expanded(server: Server, values: Mapping[str, str], advice: str) -> Server:
    """Only `values` are ever read, and never this process's environment. `advice` says how to give one."""
    missing: set[str] = set()
    secrets: set[str] = set()
    room = 4 * MAX_BYTES

    def value_of(found: re.Match[str]) -> str:
        nonlocal room
        if found[1] not in values and found[2] is None:
            missing.add(found[1])
        if _SECRET_NAME.search(found[1]):
            secrets.add(values.get(found[1], ""))
        value = values.get(found[1]) or found[2] or ""
        room -= len(value)
        return value if room > 0 else ""

    def fill(text: str) -> str:
        return VARIABLE.sub(value_of, text)

    env = {name: fill(value) for name, value in server.env.items()}
    headers = {name: fill(value).strip() for name, value in server.headers.items()}
    filled = replace(server, argv=tuple(map(fill, server.argv)), cwd=fill(server.cwd), url=fill(server.url))
    for name, value in (env | headers).items():
        if _SECRET_NAME.search(name):
            secrets.add(re.sub(r"(?i)^(bearer|basic|token) +", "", value))
        with suppress(ValueError, AttributeError):
            # Some servers take their headers as JSON in one variable.
            inner = orjson.loads(value).items()
            secrets |= {str(each).rpartition(" ")[2] for key, each in inner if _SECRET_NAME.search(key)}
    for text in *env.values(), *headers.values(), filled.url, " ".join(filled.argv):
        secrets |= {found[1] or found[2] for found in _SECRET_PART.finditer(text)}
    hidden = sorted(each for each in secrets if len(each) >= _SHORTEST_SECRET and not each.startswith("/"))
    filled = replace(filled, env=env, headers=headers, secrets=tuple(sorted(hidden, key=len, reverse=True)))
    unset = f"There is no value for {', '.join(sorted(missing))}. {advice}" if missing else ""
    too_long = f"Its variables make it over {4 * MAX_BYTES >> 20} MiB." * (room <= 0)
    return replace(filled, problem=server.problem or unset or too_long or _fault(filled))


def _fault(server: Server) -> str:
    if "\0" in "".join([*server.argv, server.cwd, *server.env, *server.env.values()]):
        return "Its command and variables cannot hold a NUL character."
    if any(not name or "=" in name for name in server.env):
        return "A name in its `env` is empty, or has an = in it."
    for name, value in server.headers.items():
        if not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
            return f"Its header {name[:60]!r} must have a plain name, and one line of ASCII as its value."
    if server.argv:
        return "" if server.argv[0] else "Its `command` is empty."
    try:
        place = urlsplit(server.url)
        valid = place.scheme in ("http", "https") and place.hostname and place.port != 0 and server.url.isprintable()
    except ValueError:
        valid = False
    return "" if valid else "Its `url` must be an http or https address."
