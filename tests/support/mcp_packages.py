"""The MCP project's own servers and conformance suite, which are installed from npm into the cache."""

import os
import subprocess
from pathlib import Path

from terret.foundation import paths
from terret.launcher import programs
from terret.launcher.locks import cache_lock

VERSIONS = {"server-everything": "2026.8.31", "server-filesystem": "2026.8.31", "conformance": "0.2.0-alpha.12"}


async def command_for(name):
    """The words that run one of them. The suite needs a newer Node.js than many machines have."""
    node = await programs.ensure(programs.NODE)
    folder = paths.cache() / "npm" / f"{name}-{VERSIONS[name]}"
    async with cache_lock(folder.name):
        if not (folder / "installed").exists():
            _install(node, folder, f"@modelcontextprotocol/{name}@{VERSIONS[name]}")
    return [str(node), str(folder / "node_modules" / "@modelcontextprotocol" / name / "dist" / "index.js")]


def _install(node: Path, folder: Path, package: str):
    folder.mkdir(parents=True, exist_ok=True)
    options = "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--prefix", folder
    environment = os.environ | {"PATH": f"{node.parent}:{os.environ['PATH']}"}
    subprocess.run([node.with_name("npm"), "install", *options, package], env=environment, check=True, timeout=600)
    (folder / "installed").touch()
