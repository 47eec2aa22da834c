import hashlib
import io
import platform
import tarfile
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from terret.foundation.errors import TerretError
from terret.launcher import nats_server, programs
from tests.launcher.support import site

ROOT = Path(__file__).parents[2]


@pytest.fixture
def bare_path(tmp_path, monkeypatch):
    """PATH has git and rg, and nothing else."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in "git", "rg":
        (folder / name).touch(0o755)
    monkeypatch.setenv("PATH", str(folder))


async def test_an_unreachable_channel_is_named_and_leaves_nothing_half_installed(proxy):
    with pytest.raises(TerretError, match="could not be installed from conda-forge: it cannot be reached"):
        await programs.ensure(programs.POSTGRES)
    assert proxy.requests
    assert not programs.POSTGRES.prefix.exists()


@pytest.mark.skipif(platform.system() != "Linux", reason="bubblewrap is for Linux")
async def test_a_missing_sandbox_neither_stops_a_start_nor_slows_the_next(bare_path, proxy, capsys):
    await programs.ensure_tools()
    assert "every shell command will ask" in capsys.readouterr().err
    proxy.requests.clear()
    await programs.ensure_tools()
    assert not proxy.requests


async def test_each_source_of_nats_leads_to_the_next(bare_path):
    with pytest.raises(TerretError, match=r"(?s)servers\.nats_url.*conda-forge.*apt-get.*release cannot be downloaded"):
        await nats_server.ensure_nats_server()


@pytest.mark.parametrize(
    ("system", "published", "installs"),
    [("darwin", "right", True), ("darwin", "wrong", False), ("linux", "right", False)],
)
async def test_a_nats_release_must_match_its_checksum(bare_path, monkeypatch, system, published, installs):
    """On Linux the checksum is pinned, so a site cannot vouch for its own archive."""
    monkeypatch.setattr(platform, "system", system.title)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    name = f"nats-server-{nats_server.VERSION}-{system}-arm64"
    archive, member = io.BytesIO(), tarfile.TarInfo(f"{name}/nats-server")
    member.size = 7
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.addfile(member, io.BytesIO(b"program"))
    digest = hashlib.sha256(archive.getvalue() if published == "right" else b"").hexdigest()
    files = {"/SHA256SUMS": f"{digest}  {name}.tar.gz\n".encode(), f"/{name}.tar.gz": archive.getvalue()}
    with site(lambda request: (200, files[request.path])) as releases:
        if installs:
            await nats_server.from_release(releases.url)
            assert programs.require(programs.NATS).read_bytes() == b"program"
        else:
            with pytest.raises(TerretError, match="does not match"):
                await nats_server.from_release(releases.url)
            assert programs.find(programs.NATS) is None


def test_the_lock_pins_every_dependency_and_holds_no_address():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    lock = (ROOT / "requirements.lock").read_text()
    pins = dict(line.split()[0].split("==") for line in lock.splitlines() if line[:1].isalnum())
    wanted = (
        project["project"]["dependencies"] + project["dependency-groups"]["dev"] + project["build-system"]["requires"]
    )
    for requirement in map(Requirement, wanted):
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin and requirement.specifier.contains(pin, prereleases=True), f"{requirement}: run `make lock`"
    assert "://" not in lock
