"""Finds out whether bubblewrap works on this machine and, if not, why."""

import asyncio
import subprocess
import sys
from pathlib import Path

from terret.foundation import wiring

# What every sandbox starts from: namespaces of its own, no terminal and no capabilities.
ISOLATION = ("--unshare-all", "--new-session", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL")


async def sandbox_problem(bwrap: str | None) -> str:
    """The cause and the fix, or "" when the sandbox works."""
    if sys.platform != "linux":
        return "The sandbox needs Linux. To have it on macOS, run Terret in a Linux virtual machine."
    if bwrap is None:
        return (
            "bubblewrap is not installed. Run `terret up` to install it, or install your system's bubblewrap package."
        )
    command = [bwrap, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", ":"]
    try:
        trial = await asyncio.to_thread(
            subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=20
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{bwrap} could not be run ({error}). Install bubblewrap again."
    if trial.returncode == 0:
        return ""
    said = trial.stderr.decode(errors="replace").strip() or f"exit code {trial.returncode}"
    return f"bubblewrap cannot start a sandbox ({said}). {explain(bwrap, Path('/'))}"


def explain(bwrap: str, system: Path) -> str:
    """Reads the likely cause from the system whose files are under `system`."""

    def setting(name: str) -> str:
        file = system / "proc/sys" / name.replace(".", "/")
        return file.read_text().strip() if file.exists() else ""

    for name, value in (("kernel.unprivileged_userns_clone", 1), ("user.max_user_namespaces", 15000)):
        if setting(name) == "0":
            return f"User namespaces are turned off. Turn them on with `sudo sysctl -w {name}={value}`."
    if wiring.deployment() or (system / ".dockerenv").exists() or (system / "run/.containerenv").exists():
        return (
            "This container's seccomp filter, AppArmor profile or masked /proc does not allow one. "
            "docs/deployment.md gives the `--security-opt` options and the chart's values that do."
        )
    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        profile = f'abi <abi/4.0>, profile terret-bwrap "{Path(bwrap).resolve()}" flags=(unconfined) {{ userns, }}'
        return (
            f"AppArmor restricts user namespaces. Put `{profile}` in /etc/apparmor.d/terret-bwrap, "
            "then run `sudo apparmor_parser -r /etc/apparmor.d/terret-bwrap`."
        )
    return "It needs a kernel that lets this user make namespaces. On Windows, use WSL 2."
