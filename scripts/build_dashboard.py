"""Builds the dashboard into the gateway's package, if it has changed. With arguments, it then runs npm with those."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# While a wheel is being built, nothing of Terret is installed.
sys.path += [str(ROOT / "scripts"), str(ROOT / "services")]

from setup_venv import when_changed  # noqa: E402

from terret.foundation.errors import TerretError  # noqa: E402
from terret.launcher import programs  # noqa: E402

DASHBOARD = ROOT / "services" / "dashboard"
MODULES = DASHBOARD / "node_modules"
BUILT = ROOT / "services" / "terret" / "gateway" / "static"


def has_usable_node() -> bool:
    if not (shutil.which("node") and shutil.which("npm")):
        return False
    printed = subprocess.run(["node", "--print", "process.versions.node"], capture_output=True, text=True).stdout
    version = tuple(int(part) for part in printed.strip().split(".") if part.isdecimal())
    # What Vite needs.
    return (20, 19) <= version < (21,) or version >= (22, 12)


def npm(*arguments: str) -> None:
    path = os.environ.get("PATH", os.defpath)
    if not has_usable_node():
        path = f"{asyncio.run(programs.ensure(programs.NODE)).parent}{os.pathsep}{path}"
    environment = os.environ | {"PATH": path}
    subprocess.run(
        ["npm", *arguments], cwd=DASHBOARD, env=environment, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr
    )


def install() -> None:
    print("Installing the dashboard's packages", file=sys.stderr)
    npm("ci", "--include=dev", "--prefer-offline")


def compile_pages() -> None:
    print("Building the dashboard", file=sys.stderr)
    npm("run", "--silent", "build")


def build() -> None:
    lock = DASHBOARD / "package-lock.json"
    sources = [path for path in DASHBOARD.glob("src/**/*") if "generated" not in path.relative_to(DASHBOARD).parts]
    inputs = [path for path in (*sources, *DASHBOARD.glob("*"), *ROOT.glob("contracts/*.json")) if path.is_file()]
    with lock.open() as held:
        # Two makes at once take turns.
        fcntl.flock(held, fcntl.LOCK_EX)
        when_changed(MODULES / ".installed", [lock], install)
        if not (BUILT / "index.html").exists():
            (MODULES / ".built").unlink(missing_ok=True)
        when_changed(MODULES / ".built", inputs, compile_pages)


if __name__ == "__main__":
    try:
        build()
        if sys.argv[1:]:
            npm(*sys.argv[1:])
    except TerretError as error:
        sys.exit(f"The dashboard needs Node.js. {error.message}")
    except subprocess.CalledProcessError as error:
        sys.exit(f"The dashboard failed at: {' '.join(error.cmd)}")
