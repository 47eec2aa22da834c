"""The programs that Terret needs, installed from conda-forge into `$TERRET_CACHE/programs/`."""

import asyncio
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.launcher.locks import cache_lock
from terret.launcher.progress import Advance, progress, say

if TYPE_CHECKING:
    from rattler import RepoDataRecord

# A data folder belongs to one major version.
POSTGRES_MAJOR = 18
_INDEX_SECONDS = 90
_RETRY_SANDBOX_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Program:
    command: str
    # Its folder in the cache. A new name makes every cache install it afresh.
    folder: str
    spec: str
    # Whether one on PATH will do.
    any_copy: bool = True
    # Preferred on a machine with an NVIDIA driver.
    cuda_spec: str = ""

    @property
    def prefix(self) -> Path:
        return paths.cache() / "programs" / self.folder

    @property
    def installed_path(self) -> Path:
        return self.prefix / "bin" / self.command


POSTGRES = Program("postgres", f"postgresql-{POSTGRES_MAJOR}", f"postgresql {POSTGRES_MAJOR}.*", any_copy=False)
VALKEY = Program("valkey-server", "valkey", "valkey-server >=8")
NATS = Program("nats-server", "nats-server", "nats-server >=2.9")
OLLAMA = Program("ollama", "ollama", "ollama >=0.20", cuda_spec="ollama >=0.20 cuda*")
BUBBLEWRAP = Program("bwrap", "bubblewrap", "bubblewrap >=0.8")
RIPGREP = Program("rg", "ripgrep", "ripgrep >=14")
GIT = Program("git", "git", "git >=2.39")
BUF = Program("buf", "buf", "buf >=1.50", any_copy=False)
NODE = Program("node", "nodejs", "nodejs 24.*", any_copy=False)


def find(program: Program) -> Path | None:
    if program.any_copy and (found := shutil.which(program.command)):
        return Path(found).absolute()
    return program.installed_path if program.installed_path.exists() else None


def require(program: Program) -> Path:
    if path := find(program):
        return path
    raise TerretError(Kind.NOT_FOUND, f"{program.command} is not installed. `terret up` installs it.")


async def ensure(program: Program) -> Path:
    if not find(program):
        async with cache_lock(program.folder):
            if not find(program):
                await install_from_conda(program)
    return require(program)


def tools_folder() -> Path:
    """Holds links to the programs that were installed for the agent's tools."""
    return paths.cache() / "programs" / "bin"


async def ensure_tools() -> None:
    tools = [await ensure(RIPGREP), await ensure(GIT)]
    if sys.platform == "linux" and (sandbox := await _try_bubblewrap()):
        tools.append(sandbox)
    for path in tools:
        link = tools_folder() / path.name
        if path.is_relative_to(tools_folder().parent) and not link.is_symlink():
            async with cache_lock(path.name):
                link.parent.mkdir(exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(Path("..", path.relative_to(tools_folder().parent)))


def bubblewrap_failed() -> bool:
    """Whether an attempt to install it failed lately."""
    mark = BUBBLEWRAP.prefix.with_suffix(".failed")
    return mark.exists() and time.time() - mark.stat().st_mtime < _RETRY_SANDBOX_SECONDS


async def _try_bubblewrap() -> Path | None:
    """Terret works without a sandbox, so a failure neither stops this start nor slows the next."""
    if bubblewrap_failed():
        return find(BUBBLEWRAP)
    try:
        return await ensure(BUBBLEWRAP)
    except TerretError as error:
        say(f"{error.message}\nWithout it there is no sandbox, so every shell command will ask first.")
        BUBBLEWRAP.prefix.parent.mkdir(parents=True, exist_ok=True)
        BUBBLEWRAP.prefix.with_suffix(".failed").touch()
        return None


def fresh_draft(program: Program) -> Path:
    """An empty folder to install into. Renaming it to the program's prefix completes the install in one step."""
    draft = program.prefix.with_name(f"{program.folder}.partial")
    for folder in draft, program.prefix:
        shutil.rmtree(folder, ignore_errors=True)
    draft.mkdir(parents=True)
    return draft


async def install_from_conda(program: Program, records: "list[RepoDataRecord] | None" = None) -> None:
    import rattler
    from rattler.exceptions import InstallerError, IoError

    with progress(f"Installing {program.folder}") as advance:
        records = records or await resolve(program)
        draft = fresh_draft(program)
        try:
            await rattler.install(
                records,
                draft,
                cache_dir=paths.cache() / "conda" / "packages",
                alternative_target_prefix=program.prefix,
                execute_link_scripts=False,
                reporter=_Downloads(advance, sum(record.size or 0 for record in records)),  # type: ignore[arg-type]
            )
        except (InstallerError, IoError) as error:
            raise _not_installed(program, str(error)) from None
        draft.rename(program.prefix)


async def resolve(program: Program) -> "list[RepoDataRecord]":
    """The packages that make up the program on this machine."""
    import rattler
    from rattler.exceptions import FetchRepoDataError, GatewayError, SolverError

    gateway = rattler.Gateway(paths.cache() / "conda" / "index", client=rattler.Client.default_client(max_retries=1))
    machine = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    has_cuda = any(package.name.normalized == "__cuda" for package in machine)
    problem = ""
    for spec in [program.cuda_spec, program.spec] if program.cuda_spec and has_cuda else [program.spec]:
        try:
            async with asyncio.timeout(_INDEX_SECONDS):
                return await rattler.solve(["conda-forge"], [spec], gateway, virtual_packages=machine)
        except SolverError:
            problem = "it has no build for this system"
        except (GatewayError, FetchRepoDataError, TimeoutError) as error:
            problem = f"it cannot be reached ({str(error).strip() or 'no answer'})"
    raise _not_installed(program, problem)


def _not_installed(program: Program, problem: str) -> TerretError:
    instead = f", or put {program.command} on PATH" if program.any_copy else ""
    return TerretError(
        Kind.UNAVAILABLE,
        f"{program.folder} could not be installed from conda-forge: {' '.join(problem.split())}. "
        f"Check the network (HTTPS_PROXY is honoured) and the disk, and try again{instead}.",
    )


class _Downloads:
    """Adds up rattler's downloads, which run side by side."""

    def __init__(self, advance: Advance, total: int) -> None:
        self._advance = advance
        self._total = total
        self._done: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, _package: str) -> int:
        return operation

    def on_download_start(self, operation: int) -> int:
        return operation

    def on_download_progress(self, operation: int, done: int, _total: int | None) -> None:
        self._done[operation] = done
        self._advance(sum(self._done.values()), self._total)


if __name__ == "__main__":
    # `make lint` asks where buf is.
    try:
        print(asyncio.run(ensure(BUF)))
    except TerretError as failure:
        sys.exit(failure.message)
