"""Guesses a workspace's check command from the files at its top."""

import os
import re
from contextlib import suppress

import orjson

from terret.agent_runtime.workspace.limits import current_limits
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import TerretError
from terret.v1.checks_pb2 import CheckSuggestion

_NAMES = ("check", "test", "lint")
# In the order in which make looks for them.
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_PYTHON_TOOLS = {"pytest": "pytest", "ruff": "ruff check", "mypy": "mypy ."}


async def suggest(workspace: Workspace) -> list[CheckSuggestion]:
    """Each is one of a few fixed commands: no text from a file gets into one."""

    def has(name: str) -> bool:
        return os.path.exists(workspace.root / name)

    async def text(name: str) -> str:
        with suppress(TerretError):
            if not current_limits().hides(workspace, workspace.locate(name).real):
                return (await workspace.read_text(name)).text
        return ""

    makefile = next(filter(has, _MAKEFILES), _MAKEFILES[-1])
    targets = _targets(await text(makefile))
    found = [(f"make {name}", makefile) for name in _NAMES if name in targets]

    manager = next((manager for lock, manager in _LOCK_FILES.items() if has(lock)), "npm")
    scripts = _scripts(await text("package.json"))
    found += [(f"{manager} run {name}", "package.json") for name in (*_NAMES, "typecheck") if name in scripts]

    # The sandbox has no network, which uv and poetry would reach for.
    environment = next((f"{name}/bin/" for name in (".venv", "venv") if has(f"{name}/pyvenv.cfg")), "")
    project = await text("pyproject.toml")
    tools = {tool: "pyproject.toml" for tool in _PYTHON_TOOLS if tool in project}
    if name := next(filter(has, ("pytest.ini", "conftest.py")), ""):
        tools = {"pytest": name} | tools
    found += [(environment + _PYTHON_TOOLS[tool], source) for tool, source in tools.items()]

    for source, command in ("Cargo.toml", "cargo test --offline"), ("go.mod", "go test ./..."):
        found += [(command, source)] * has(source)
    return [CheckSuggestion(command=command, source=source) for command, source in found]


def _targets(makefile: str) -> set[str]:
    rules = re.findall(r"^(\w[^\n:=#]*+)::?+(?!=)", makefile, re.MULTILINE)
    return {name for names in rules for name in names.split()}


def _scripts(package: str) -> set[str]:
    """Without the test script that `npm init` writes, which only fails."""
    try:
        return {name for name, script in orjson.loads(package)["scripts"].items() if "no test specified" not in script}
    except (ValueError, LookupError, TypeError, AttributeError):
        return set()
