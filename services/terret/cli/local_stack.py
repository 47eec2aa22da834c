"""Starts the stack on this machine, for any command that needs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.logins import team_url
from terret.launcher.progress import say
from terret.launcher.state import State, read_state, settings_digest


@contextmanager
def explaining_file_errors() -> Iterator[None]:
    """A full disk or a folder that cannot be written may strike any step."""
    try:
        yield
    except OSError as error:
        if not error.strerror:
            raise
        where = f"{error.filename}: " if error.filename else ""
        raise TerretError(
            Kind.UNAVAILABLE,
            f"{where}{error.strerror}. Check the space and permissions of {paths.home()} and {paths.cache()}.",
        ) from None


async def ensure_running() -> State:
    """Returns at once if the stack is up. Otherwise it starts one, detached."""
    with explaining_file_errors():
        if running := read_state():
            warn_of_changed_settings(running)
            return running
        say("Starting Terret. It keeps running until `terret down`.")
        return await start(detach=True)


async def start(*, detach: bool) -> State:
    from terret.cli.first_run import offer_key
    from terret.launcher import control

    return await control.start(detach=detach, offer_key=offer_key)


def say_if_elsewhere() -> None:
    """For a command that acts on this machine alone, while the others go to a team's server."""
    if url := team_url():
        say(f"This command is only for the stack on this machine. Other commands go to {url}.")


def warn_of_changed_settings(running: State) -> None:
    if running.settings_digest != settings_digest():
        from terret.foundation.settings import settings_path

        say(f"{settings_path()} has changed since Terret started. `terret restart` applies it.")
