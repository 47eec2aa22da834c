"""Finds the skills at a path or a git URL."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from terret.cli.text import one_line
from terret.foundation import secrets
from terret.foundation.errors import Kind, TerretError
from terret.foundation.logins import team_url
from terret.foundation.skill_folders import Found, Search
from terret.launcher import programs
from terret.launcher.progress import say

_MAX_ENTRIES = 1_000_000
_CLONE_SECONDS = 600
_PROTOCOLS = ("https", "http", "ssh", "git", "file")
_GIT_URL = re.compile(rf"({'|'.join(_PROTOCOLS)})://.+|\w[\w.-]*@\w[\w.-]*:.+", re.IGNORECASE)
# What a browser's address bar shows for a folder or a file on GitHub or GitLab.
_WEB_PAGE = re.compile(r"(https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*?)(?:/?SKILL\.md)?", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")


@asynccontextmanager
async def skills_at(place: str, ref: str) -> AsyncIterator[list[Found]]:
    """They can be read until the block ends."""
    if _GIT_URL.fullmatch(place):
        url, _, folder = place.partition("#")
        if page := _WEB_PAGE.fullmatch(url):
            url, ref, folder = page[1], ref or page[2], page[3]
        with tempfile.TemporaryDirectory(prefix="terret-skills-") as clone:
            await _clone(url, ref, clone)
            yield await asyncio.to_thread(_in_clone, os.path.realpath(clone), _without_credentials(url), folder)
    elif ref:
        raise TerretError(Kind.INVALID, "--ref goes with a git URL.")
    else:
        yield await asyncio.to_thread(_at_path, place)


def _at_path(place: str) -> list[Found]:
    path = os.path.abspath(os.path.expanduser(place))
    if os.path.isdir(path):
        search = Search(os.path.realpath(path), _MAX_ENTRIES)
        search.tree(path, path)
    elif os.path.isfile(path) and path.lower().endswith(".md"):
        search = Search(os.path.realpath(os.path.dirname(path)), _MAX_ENTRIES)
        search.file(path)
    elif os.path.exists(path):
        raise TerretError(Kind.INVALID, f"{place} is neither a folder nor a SKILL.md. Unpack an archive first.")
    else:
        raise TerretError(Kind.NOT_FOUND, f"{place} does not exist. Give a folder, a SKILL.md or a git URL.")
    if team_url():
        # A team's server is told the folder's name, and not where it lies on this machine.
        above = os.path.dirname(path if os.path.isdir(path) else os.path.dirname(path))
        for skill in search.found:
            skill.source = skill.source.removeprefix(above).lstrip("/")
    return _some(search, place)


def _in_clone(clone: str, url: str, folder: str) -> list[Found]:
    folder = folder.strip("/")
    top = os.path.realpath(os.path.join(clone, folder))
    if not (secrets.within(top, clone) and os.path.isdir(top)):
        raise TerretError(Kind.NOT_FOUND, f"{url} has no folder {folder}.")
    search = Search(clone, _MAX_ENTRIES)
    search.tree(top, f"{url.rstrip('/')}#{folder}")
    for skill in search.found:
        skill.source = skill.source.removesuffix("#")
    return _some(search, url)


def _some(search: Search, place: str) -> list[Found]:
    if not search.found:
        raise TerretError(Kind.NOT_FOUND, f"There is no SKILL.md in {place}, or below it.")
    return search.found


def _without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)


async def _clone(url: str, ref: str, target: str) -> None:
    """Nothing that the repository names is run or fetched: no hook, submodule or large file."""
    say(f"Cloning {_without_credentials(url)}...")
    # Within a git hook, these would point the clone at another repository.
    kept = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    git = await asyncio.create_subprocess_exec(
        shutil.which("git") or await programs.ensure(programs.GIT),
        *("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "core.autocrlf=false"),
        *("clone", "--quiet", "--depth=1", "--no-recurse-submodules", "--template="),
        *([f"--branch={ref}"] if ref else []),
        *("--", url, target),
        env=kept | {"GIT_ALLOW_PROTOCOL": ":".join(_PROTOCOLS), "GIT_LFS_SKIP_SMUDGE": "1"},
        stdin=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        _, errors = await asyncio.wait_for(git.communicate(), _CLONE_SECONDS)
    except TimeoutError:
        raise TerretError(
            Kind.UNAVAILABLE, f"Cloning took over {_CLONE_SECONDS // 60} minutes. Clone it, and add the folder."
        ) from None
    finally:
        with suppress(ProcessLookupError):
            git.kill()
        await git.wait()
    if git.returncode:
        said = one_line(_without_credentials(errors.decode(errors="replace")))
        raise TerretError(Kind.INVALID, f"git could not clone it: {said[:500]}")
