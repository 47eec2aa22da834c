"""Runs git for a managed workspace, in a sandbox that has only the folders that it is given."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence

from terret.agent_runtime.workspace import process
from terret.agent_runtime.workspace.layout import Layout
from terret.agent_runtime.workspace.sandbox import SYSTEM_PATH
from terret.foundation import live_settings
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import within_any

# These outrank a repository's own settings.
SETTINGS = {
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "false",
    "commit.gpgSign": "false",
    "safe.directory": "*",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
    "fetch.recurseSubmodules": "false",
    "protocol.allow": "never",
}
_INSTALLED = ("bin", "lib", "libexec", "share", "ssl")
_MAX_ERROR_CHARACTERS = 1500


class GitFailed(TerretError):
    def __init__(self, done: process.Exit, blanked: Callable[[str], str] = str) -> None:
        # Progress is redrawn after a carriage return.
        lines = blanked(done.errors or done.output.text()).replace("\r\n", "\n").split("\n")
        said = [line.strip() for line in lines if line.strip() and "\r" not in line and not line.startswith("hint:")]
        text = "\n".join(said).replace("fatal: ", "").replace("error: ", "")
        if len(text) > _MAX_ERROR_CHARACTERS:
            text = f"{text[: _MAX_ERROR_CHARACTERS // 2]} […] {text[-_MAX_ERROR_CHARACTERS // 2 :]}"
        if done.exceeded or done.timed_out:
            text = f"git was stopped, since {done.exceeded or 'it took too long'}."
        super().__init__(Kind.CONFLICT, text or f"git failed with exit code {done.code}.")


async def run(
    layout: Layout,
    folder: str,
    script: str,
    arguments: Sequence[str] = (),
    settings: Mapping[str, str] = {},
    *,
    network: bool = False,
    show: Callable[[str], Awaitable[None]] | None = None,
) -> process.Exit:
    """`settings` travel as variables, which no other user or sandbox can read, and never as arguments."""
    programs = os.path.dirname(process.require_program("git"))
    if not within_any(programs, ("/usr", "/nix/store")):
        # Its helpers for https are found by the path at which it was installed.
        layout.add_missing(filter(os.path.isdir, (f"{os.path.dirname(programs)}/{name}" for name in _INSTALLED)))
    environment = {"PATH": f"{programs}:{SYSTEM_PATH}", "HOME": "/tmp", "GIT_TERMINAL_PROMPT": "0"}
    for number, (key, value) in enumerate(every := (SETTINGS | dict(settings)).items()):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    environment["GIT_CONFIG_COUNT"] = str(len(every))
    argv, seconds = ["/bin/sh", "-ec", script, "git", *arguments], live_settings.current().workspaces.timeout_seconds
    return await process.execute(process.Job(argv, folder, environment, seconds, show, layout=layout, network=network))


def printed(done: process.Exit) -> str:
    """Raises unless it succeeded."""
    if done.code or done.output.lost:
        raise GitFailed(done)
    return done.output.text().strip()
