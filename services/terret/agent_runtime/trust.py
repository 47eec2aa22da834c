"""A workspace's configuration has no effect until a person trusts it, exactly as it is.

Each kind of configuration reads its own files, shows them, and has its own RPC that calls `grant`.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import orjson

from terret.agent_runtime.workspace import disk
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import cipher, wiring
from terret.foundation.db import Connection, Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller

MAX_PROGRAMS = 2000
# Data that a program is given, such as its database, changes all the time and is no part of what is trusted.
CODE = re.compile(r"\.([cm]?[jt]sx?|py[cz]?|(ba|z)?sh|rb|pl|php|lua|go|jar|wasm|dll|so|ps1)$", re.IGNORECASE)
_PYTHON_IMPORT = re.compile(r"^[ \t]*+(?:from +([\w.]++) +)?import +(\([^()]*+\)|[^\n#]*+)", re.MULTILINE)
_RELATIVE_PATH = re.compile(r"""["'\s](\.\.?/[\w./@-]++)""")
# These say what a runner runs.
_MANIFESTS = {
    **dict.fromkeys(("npm", "npx", "pnpm", "yarn", "bun", "bunx"), ("package.json", ".npmrc")),
    **dict.fromkeys(("uv", "uvx", "poetry"), ("pyproject.toml", "uv.toml")),
    "deno": ("deno.json",),
    "make": ("GNUmakefile", "Makefile", "makefile"),
    "cargo": ("Cargo.toml",),
}


@dataclass(frozen=True)
class Trust:
    # "changed" where an earlier version was trusted.
    state: Literal["untrusted", "changed", "trusted"]
    terms: bytes = field(default=b"", repr=False)


def programs_named(workspace: Workspace, commands: Iterable[tuple[str, Sequence[str]]]) -> dict[str, str]:
    """The digest of each program in the workspace that these commands name, and of what those plainly import there.

    Each command is its folder and its words.
    """
    found: dict[str, str] = {}
    waiting = list(dict.fromkeys(each for folder, words in commands for each in _candidates(folder, words)))
    seen = set(waiting)
    while waiting:
        path, is_code = waiting.pop()
        with suppress(TerretError):
            real = workspace.absolute(path)
            if not (os.path.isfile(real) and (is_code or os.access(real, os.X_OK))):
                continue
            location = workspace.locate(path)
            found[location.path], head = _file_digest(location)
            waiting += (more := {(os.path.normpath(each), True) for each in _imports(location.real, head)} - seen)
            seen |= more
        if len(found) > MAX_PROGRAMS:
            raise TerretError(Kind.TOO_LARGE, f"Over {MAX_PROGRAMS:,} of the workspace's files are too many to trust.")
    return dict(sorted(found.items()))


def _imports(file: str, head: bytes) -> Iterator[str]:
    """Every path at which the file may find one, whether or not something is there now."""
    folder, text = os.path.dirname(file), head.decode(errors="replace")
    if file.endswith(".py"):
        for source, names in _PYTHON_IMPORT.findall(text):
            rises = len(source) - len(source.lstrip("."))
            bases = [folder + "/.." * (rises - 1)] if rises else [folder, ".", "src"]
            for name in re.findall(r"[\w.]+", names):
                steps = [step for step in f"{source}.{name}".split(".") if step][:10]
                stems = ["/".join(steps[:end]) for end in range(1, len(steps) + 1)]
                yield from (
                    f"{base}/{stem}{end}" for base in bases for stem in stems for end in (".py", "/__init__.py")
                )
    elif CODE.search(file):
        for named in _RELATIVE_PATH.findall(text):
            paths = (f"{folder}/{named}{end}" for end in ("", ".js", ".ts", "/index.js", "/index.ts"))
            yield from filter(CODE.search, (*paths, f"{folder}/{named.removesuffix('.js')}.ts"))


def _candidates(folder: str, words: Sequence[str]) -> Iterator[tuple[str, bool]]:
    # A word may itself be a command line, as after `sh -c`.
    parts = [part for word in words for part in re.split(r"""[\s;&|=()"'`]+""", word) if part]
    for word in (*words, *parts):
        yield os.path.join(folder, word), bool(CODE.search(word))
        for manifest in _MANIFESTS.get(os.path.basename(word), ()):
            yield os.path.join(folder, manifest), True
    for option, module in pairwise(parts):
        for ending in (".py", "/__init__.py", "/__main__.py") if option == "-m" else ():
            yield os.path.join(folder, module.replace(".", "/") + ending), True


def _file_digest(location: disk.Location) -> tuple[str, bytes]:
    """Also gives how the file starts."""
    summed, offset, head = hashlib.sha256(), 0, b""
    while piece := disk.read_part(location, offset, 1 << 20)[0]:
        summed.update(piece)
        offset, head = offset + len(piece), head or piece
    return summed.hexdigest(), head


def digest_of(text: str, programs: dict[str, str]) -> str:
    return hashlib.sha256(orjson.dumps([text, programs])).hexdigest()


def _purpose(workspace_id: str, kind: str, digest: str) -> bytes:
    return orjson.dumps(["trust", workspace_id, kind, digest])


async def trust_in(pool: Pool | Connection, workspace_id: str, kind: str, digest: str) -> Trust:
    row = await pool.fetchrow("SELECT * FROM workspace_trust WHERE workspace_id = $1 AND kind = $2", workspace_id, kind)
    if row is None:
        return Trust("untrusted")
    if row["digest"] != digest:
        return Trust("changed")
    terms = cipher.unseal(wiring.require(wiring.CREDENTIAL_SECRET), row["terms"], _purpose(workspace_id, kind, digest))
    return Trust("untrusted") if terms is None else Trust("trusted", terms)


async def last_terms(pool: Pool, workspace_id: str, kind: str) -> bytes:
    """Those of the version that was trusted last, for a kind whose terms say what in it was trusted."""
    query = "SELECT digest FROM workspace_trust WHERE workspace_id = $1 AND kind = $2"
    digest = await pool.fetchval(query, workspace_id, kind)
    return (await trust_in(pool, workspace_id, kind, digest)).terms if digest else b""


async def grant(
    pool: Pool, caller: Caller, workspace_id: str, kind: str, *, shown: str, current: str, terms: bytes = b""
) -> None:
    """`shown` is the digest of what the person read, and `current` that of what is there now."""
    if caller.agent:
        raise TerretError(Kind.FORBIDDEN, "Only a person can trust a workspace's configuration.")
    if shown != current:
        raise TerretError(Kind.CONFLICT, "It has changed since it was shown to you. Read it again.")
    sealed = cipher.seal(wiring.require(wiring.CREDENTIAL_SECRET), terms, _purpose(workspace_id, kind, current))
    await pool.execute(
        """
        INSERT INTO workspace_trust SELECT id, $3, $4, $5 FROM workspaces WHERE id = $1 AND owner = $2
        ON CONFLICT (workspace_id, kind) DO UPDATE SET digest = $4, terms = $5
        """,
        *(workspace_id, caller.owner, kind, current, sealed),
    )


async def revoke(pool: Pool, workspace_id: str, kind: str) -> None:
    await pool.execute("DELETE FROM workspace_trust WHERE workspace_id = $1 AND kind = $2", workspace_id, kind)
