"""Finds the user's compilers, interpreters and package caches from the run's PATH and variables.

A folder on PATH brings the installation that it belongs to, such as pyenv, conda, nvm or Go, and the programs that its
links lead to. A virtual environment brings its Python. The user's home is never shown, even if it is on PATH.
"""

import glob
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from terret.agent_runtime.workspace.workspace import Workspace, is_system_folder
from terret.foundation import secrets
from terret.foundation.environment import CERTIFICATES
from terret.foundation.secrets import within, within_any

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/sys/devices/system/cpu")
# A folder with one of these is nothing but an installation, and is shown whole: of conda, a version manager such as
# pyenv, Homebrew, Python, Node, Go, Java or Maven.
_PYTHON_MARK = "lib/python3*/os.py"
_INSTALLATION_MARKS = (
    *("conda-meta", "shims/../versions", "shims/../installs", "Cellar", _PYTHON_MARK, "include/node/node.h"),
    *("pkg/tool/*/compile", "lib/jrt-fs.jar", "boot/plexus-*"),
)
_VENV_PARTS = ("bin", "lib", "lib64", "include", "share", "pyvenv.cfg")
# Each variable, its default under the home, and the parts that a build needs. The rest may hold credentials.
_STORES = (
    ("CARGO_HOME", ".cargo", ("bin", "registry", "git", "config.toml")),
    ("RUSTUP_HOME", ".rustup", ("toolchains", "settings.toml")),
    ("GOPATH", "go", ("pkg/mod",)),
    ("GOMODCACHE", "", (".",)),
    ("NVM_DIR", "", ("versions", "alias", "nvm.sh")),
    ("VOLTA_HOME", "", ("bin", "tools")),
    ("GEM_HOME", "", (".",)),
    ("DOTNET_ROOT", "", ("dotnet", "host", "sdk", "shared", "packs")),
    ("", ".m2", ("repository",)),
    ("", ".", (".tool-versions", ".python-version")),
)
_INSTALLATION_VARIABLES = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "RBENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR"),
    *("GOROOT", "JAVA_HOME", "MAVEN_HOME"),
)
# Where to find packages. Shown with the network, unless they hold a credential.
_INDEX_SETTINGS = (".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", "/etc/pip.conf", "/etc/npmrc")
_WINDOWS_DRIVE = re.compile(r"/mnt/[a-z]/")


def links_along(path: str) -> dict[str, str]:
    """Each link that is followed on the way to `path`, with its text."""
    links: dict[str, str] = {}
    pending, reached = path.split("/")[::-1], "/"
    for _ in range(1000):
        if not pending:
            break
        step = os.path.normpath(os.path.join(reached, pending.pop()))
        try:
            links[step] = text = os.readlink(step)
        except OSError:
            reached = step
        else:
            pending += text.split("/")[::-1]
            reached = "/" if text.startswith("/") else reached
    return links


@dataclass
class Toolchain:
    workspace: Workspace
    # Real paths, to be shown read-only.
    paths: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)
    _visited: set[str] = field(default_factory=set)

    def _trusted(self, path: str) -> str:
        """The real path, or "" if a command could have chosen where it leads, or it is not for showing."""
        if not os.path.isabs(path) or not os.path.exists(path) or _WINDOWS_DRIVE.match(path):
            return ""
        real, links = os.path.realpath(path), links_along(path)
        if any(self._is_changeable(step) for step in (*links, real)) or self.workspace.is_hidden(real):
            return ""
        self.links |= links
        return "" if within_any(real, SYSTEM) or self._is_broad(real) else real

    def _is_changeable(self, real: str) -> bool:
        root = str(self.workspace.root)
        homes = [home for home in self.workspace.homes if within(home, root) and within(real, home)]
        masked = any(secrets.is_private_in_home(real[len(home) + 1 :].partition("/")[0]) for home in homes)
        return within(self.workspace.own_name(real), root) and not masked

    def _is_broad(self, real: str) -> bool:
        shared = [f"{home}/{name}" for home in self.workspace.homes for name in (".local/share", ".config", ".cache")]
        wide = (*shared, str(self.workspace.root), "/tmp", "/var/tmp", "/opt", "/home", "/mnt", "/media", "/srv")
        original = [self.workspace.original.root] if self.workspace.original else []
        return is_system_folder(real) or any(within(folder, real) for folder in (*wide, *original))

    def show(self, path: str) -> str:
        real = self._trusted(path)
        if real and not (os.path.isfile(real) and self._holds_secret(real)):
            self.paths.add(real)
        return real

    @staticmethod
    def _holds_secret(file: str) -> bool:
        settings = file.endswith((".toml", ".conf", "rc"))
        return secrets.is_secret_file(file) or (settings and secrets.holds_credential(secrets.peek(file)))

    def add_programs(self, folder: str) -> None:
        """A folder of programs, what they are installed with, and what their links lead to."""
        if folder in self._visited:
            return
        self._visited.add(folder)
        real = self._trusted(folder)
        if real and os.path.basename(real) in ("bin", "sbin", "shims", "condabin"):
            if self.add_installation(os.path.dirname(real)):
                return
            for name in ("lib", "lib64", "libexec"):
                if os.path.dirname(real) not in self.workspace.homes:
                    self.show(f"{os.path.dirname(real)}/{name}")
        if real:
            self.paths.add(real)
        if real or folder == "/usr/local/bin":
            with suppress(OSError), os.scandir(folder) as entries:
                for link in [entry.path for entry in entries if entry.is_symlink()]:
                    self._add_program(link)

    def _add_program(self, link: str) -> None:
        if os.access(link, os.X_OK) and (real := self.show(link)) and os.path.basename(os.path.dirname(real)) == "bin":
            self.add_programs(os.path.dirname(real))

    def add_installation(self, folder: str) -> bool:
        real = self._trusted(folder)
        if real and os.path.isfile(f"{real}/pyvenv.cfg"):
            # Not all of it: a virtual environment may be made at the top of a project.
            for name in _VENV_PARTS:
                self.show(f"{real}/{name}")
            self.add_base_python(real)
            return True
        if real and any(glob.glob(f"{glob.escape(real)}/{mark}") for mark in _INSTALLATION_MARKS):
            self.paths.add(real)
            return True
        return False

    def add_base_python(self, environment: str) -> None:
        """A command can rewrite an environment in the workspace, so its link counts only if it leads to a Python."""
        python = f"{environment}/bin/python"
        prefix = os.path.dirname(os.path.dirname(os.path.realpath(python)))
        settings = os.fsdecode(secrets.peek(f"{environment}/pyvenv.cfg", 4096))
        named = re.search(r"^home *= *(/[^\0\r\n]*)", settings, re.MULTILINE)
        for candidate in {prefix, os.path.dirname(named[1]) if named else prefix}:
            if glob.glob(f"{glob.escape(candidate)}/{_PYTHON_MARK}") and not self.add_installation(candidate):
                for name in ("bin", "lib"):
                    self.show(f"{candidate}/{name}")
        if within_any(os.path.realpath(python), (*self.paths, *SYSTEM)):
            self.links |= links_along(python)


def find_toolchain(workspace: Workspace, *, network: bool) -> Toolchain:
    found, variables = Toolchain(workspace), workspace.environment
    for name in _INSTALLATION_VARIABLES:
        found.add_installation(variables.get(name, ""))
    for folder in variables.get("PATH", "").split(":"):
        found.add_programs(folder)
    for name, default, parts in () if workspace.guest else _STORES:
        base = variables.get(name) or (default and f"{workspace.home}/{default}")
        for part in parts if base else ():
            found.show(f"{base}/{part}")
    if network:
        for name in CERTIFICATES:
            found.show(variables.get(name, ""))
        for file in filter(os.path.isabs, _INDEX_SETTINGS) if workspace.guest else _INDEX_SETTINGS:
            found.show(os.path.join(workspace.home, file))
    return found


def credential_files(folders: Iterable[str]) -> list[str]:
    """Installations keep these at their top or in a folder of settings, so no more is searched."""
    found = []
    for folder in (f"{top}{inner}" for top in folders for inner in ("", "/etc", "/conf")):
        with suppress(OSError), os.scandir(folder) as entries:
            found += [
                os.path.realpath(entry.path)
                for entry in entries
                if not (entry.is_symlink() or entry.is_dir()) and (not entry.is_file() or _is_credential(entry))
            ]
    return found


def _is_credential(entry: os.DirEntry[str]) -> bool:
    # A program may have a name such as `credentials` or `ssh-key`.
    return secrets.is_secret_file(entry.path) and secrets.peek(entry.path, 2) not in (b"#!", b"\x7fE")
