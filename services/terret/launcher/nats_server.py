"""Installs nats-server, which no one source has for every system.

The first of these that works is used: PATH, conda-forge, apt, and the makers' release.
"""

import hashlib
import io
import platform
import shutil
import tarfile
import tempfile
from pathlib import Path

from terret.foundation.errors import Kind, TerretError
from terret.launcher.commands import run_command
from terret.launcher.locks import cache_lock
from terret.launcher.programs import NATS, find, fresh_draft, install_from_conda, resolve
from terret.launcher.progress import progress

VERSION = "v2.11.8"
RELEASE_URL = f"https://github.com/nats-io/nats-server/releases/download/{VERSION}"
# From the makers' own container image. Other systems go by the checksums that are published with the release.
PINNED_SHA256 = {
    "linux-amd64": "397a6deffb5533e160de0cca322bc3dcaec7fb7282d66a3dfa87a9c183152ad1",
    "linux-arm64": "b08936cb1dc0ae7086137bda14c352df64397c4af45ed2b392705c19585aeb84",
}


async def ensure_nats_server() -> None:
    if find(NATS):
        return None
    async with cache_lock(NATS.folder):
        problems = ""
        for source in _from_conda, _from_apt, from_release:
            try:
                return None if find(NATS) else await source()
            except TerretError as error:
                problems += f"\n  {error.message}"
    raise TerretError(
        Kind.UNAVAILABLE, f"nats-server could not be installed. Put one on PATH, or set servers.nats_url.{problems}"
    )


async def _from_conda() -> None:
    await install_from_conda(NATS, await resolve(NATS))


async def _from_apt() -> None:
    """Unpacks the system's own signed package, which needs no root."""
    if not shutil.which("apt-get"):
        raise TerretError(Kind.NOT_FOUND, "This system has no apt-get.")
    with progress("Installing nats-server from the system's packages"), tempfile.TemporaryDirectory() as name:
        work = Path(name)
        apt = ["apt-get", "-q", "-oAcquire::Retries=0", "-oAcquire::http::Timeout=15", "-oDebug::NoLocking=1"]
        try:
            await run_command(*apt, "download", "nats-server", cwd=work)
        except TerretError:
            # The system's package lists may be missing or old, and only root can renew them.
            (work / "lists" / "partial").mkdir(parents=True)
            apt += [f"-oDir::State::Lists={work / 'lists'}", f"-oDir::Cache={work}"]
            await run_command(*apt, "update")
            await run_command(*apt, "download", "nats-server", cwd=work)
        await run_command("dpkg-deb", "--extract", *work.glob("*.deb"), work / "files")
        for program in work.glob("files/**/*bin/nats-server"):
            return _place(program.read_bytes())
    raise TerretError(Kind.NOT_FOUND, "The system's nats-server package holds no such program.")


async def from_release(url: str = RELEASE_URL) -> None:
    """Takes the makers' build, if it matches its checksum."""
    import aiohttp

    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    system = f"{platform.system().lower()}-{machine}"
    name = f"nats-server-{VERSION}-{system}"
    archive = bytearray()
    timeout = aiohttp.ClientTimeout(connect=10, sock_read=30)
    try:
        async with aiohttp.ClientSession(timeout=timeout, trust_env=True, raise_for_status=True) as http:
            with progress(f"Installing nats-server {VERSION}") as advance:
                if system in PINNED_SHA256:
                    sums = [[PINNED_SHA256[system], f"{name}.tar.gz"]]
                else:
                    async with http.get(f"{url}/SHA256SUMS") as reply:
                        sums = [line.split() for line in (await reply.text(errors="replace")).splitlines()]
                async with http.get(f"{url}/{name}.tar.gz") as reply:
                    async for chunk in reply.content.iter_any():
                        archive += chunk
                        advance(len(archive), reply.content_length or 0)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise TerretError(Kind.UNAVAILABLE, f"The makers' release cannot be downloaded: {error}") from None
    if [hashlib.sha256(archive).hexdigest(), f"{name}.tar.gz"] not in sums:
        raise TerretError(Kind.INVALID, f"{name}.tar.gz does not match its published checksum.")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        program = tar.extractfile(f"{name}/nats-server")
        assert program
        _place(program.read())


def _place(program: bytes) -> None:
    path = fresh_draft(NATS) / "bin" / NATS.command
    path.parent.mkdir()
    path.write_bytes(program)
    path.chmod(0o755)
    path.parent.parent.rename(NATS.prefix)
