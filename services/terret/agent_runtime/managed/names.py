"""What a user may name: a repository, a host, a branch and a workspace."""

import re
from dataclasses import dataclass

from terret.foundation.errors import Kind, TerretError
from terret.foundation.outbound import plain_host

_MAX_URL_CHARACTERS = 2000
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:]*)(?::([0-9]{1,5}))?")
_PATH = re.compile(r"(/([A-Za-z0-9._~+@-]|%[0-9A-Fa-f]{2})+)+")
_SSH = re.compile(r"(?:ssh://)?[\w.-]+@([A-Za-z0-9.-]+)(?::\d+/|[:/])([\w./~-]+)", re.ASCII)
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,99}")
# See git-check-ref-format(1).
_NOT_IN_BRANCH = re.compile(r"[\0- \x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-+/]|[./]$|^(@|HEAD)$|^refs/")


@dataclass(frozen=True)
class Host:
    name: str
    port: int

    def __str__(self) -> str:
        return self.name if self.port == 443 else f"{self.name}:{self.port}"


@dataclass(frozen=True)
class Remote:
    host: Host
    path: str

    def __str__(self) -> str:
        return f"https://{self.host}{self.path}"


def host_named(text: str) -> Host:
    """People paste a whole address as often as its host."""
    authority = re.sub(r"(?i)^https://", "", text.strip()[:_MAX_URL_CHARACTERS]).partition("/")[0]
    if not (found := _AUTHORITY.fullmatch(authority)) or not 0 < (port := int(found[2] or 443)) < 65536:
        raise TerretError(Kind.INVALID, "A host is a name and perhaps a port, such as git.example.com:8443.")
    return Host(plain_host(found[1]), port)


def remote_at(url: str) -> Remote:
    """No refusal repeats the URL, which may hold a password."""
    if len(url := url.strip()) > _MAX_URL_CHARACTERS:
        raise TerretError(Kind.INVALID, f"A URL is at most {_MAX_URL_CHARACTERS:,} characters.")
    if not url.lower().startswith("https://"):
        ssh = _SSH.fullmatch(url)
        hint = f"Try https://{ssh[1]}/{ssh[2].lstrip('/')}." if ssh else "A folder on the server needs an admin."
        raise TerretError(Kind.INVALID, f"A repository's URL must start with https://. {hint}")
    authority, _, path = url[len("https://") :].partition("/")
    if "@" in authority:
        raise TerretError(
            Kind.INVALID, "Leave the user and password out of the URL. Store them with `terret credentials add`."
        )
    host = host_named(authority)
    if not _PATH.fullmatch(path := f"/{path.rstrip('/')}") or {".", ".."} & set(path.split("/")):
        raise TerretError(Kind.INVALID, "After its host, the URL must have the repository's path and nothing else.")
    return Remote(host, path)


def branch_named(text: str) -> str:
    if len((branch := text.strip()).encode()) > 200 or _NOT_IN_BRANCH.search(branch):
        raise TerretError(Kind.INVALID, f"{branch[:200]!r} cannot be the name of a branch.")
    return branch


def workspace_name(given: str, remote: Remote | None) -> str:
    derived = re.sub(r"%..|[~+@]", "-", remote.path.rpartition("/")[2]).removesuffix(".git") if remote else ""
    if not (name := given.strip() or derived.lstrip(".-")[:100]):
        raise TerretError(Kind.INVALID, "Give a repository's URL, or a name for an empty workspace.")
    if not _NAME.fullmatch(name):
        raise TerretError(
            Kind.INVALID,
            "A name has up to 100 letters, digits, dots, hyphens and underscores, and starts with no dot or hyphen.",
        )
    return name
