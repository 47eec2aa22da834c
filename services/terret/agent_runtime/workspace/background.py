"""Commands that outlive their call."""


async def stop_session(session_id: str) -> None:
    """Ends the session's background commands, from any worker."""


def keep_alive(session_id: str) -> None:
    """Restarts the idle clock of the session's background commands."""
