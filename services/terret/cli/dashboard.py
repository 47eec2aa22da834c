"""Opens the dashboard."""

import os
import subprocess
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path

from terret.cli.connection import start_and_connect
from terret.cli.conversation import find_workspace
from terret.cli.listing import remark
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id

_PLACES = {"run": "runs", "ses": "chat"}


async def open_in_browser(what: str, only_print: bool) -> None:
    place = _PLACES.get(what.partition("_")[0])
    if what and not (place and is_id(what)):
        raise TerretError(Kind.INVALID, f"{what[:60]} is not the id of a run or session. See `terret runs list`.")
    async with await start_and_connect() as client:
        link = await client.sign_in_link(f"/{place}/{what}" if what else await _chat_here(client))
    print(link, flush=True)
    if only_print or not start_browser(link):
        remark("Open this link in a browser within five minutes. It works once.")


async def _chat_here(client: Client) -> str:
    """A new chat in the current folder, unless that is no project's."""
    with suppress(TerretError, OSError):
        if not Path.home().resolve().is_relative_to(Path.cwd()):
            return f"/chat?workspace={(await find_workspace(client, None, lend_shell=True)).workspace_id}"
    return "/"


def start_browser(link: str) -> bool:
    # With no screen, Python would pick a text browser, which cannot show the page and would take the terminal.
    if sys.platform == "linux" and not any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        return False
    # In a process of its own, since some browsers do not return until they are closed.
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-I", "-m", webbrowser.__name__, link]
    subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    return True
