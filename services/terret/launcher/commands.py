"""Runs a set-up command to its end."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from terret.foundation.errors import Kind, TerretError
from terret.launcher.logs import last_words


async def run_command(
    *argv: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None, timeout: float = 120
) -> None:
    """Raises, with the command's last words, unless it succeeds."""
    name = Path(argv[0]).name
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            cwd=cwd,
            env=env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
    except OSError as error:
        raise TerretError(Kind.UNAVAILABLE, f"{name} cannot be run: {error.strerror}") from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), timeout)
    except TimeoutError:
        raise TerretError(Kind.UNAVAILABLE, f"{name} did not finish in {timeout:.0f} s") from None
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
    if process.returncode:
        raise TerretError(Kind.UNAVAILABLE, f"{name} failed: {last_words(output)}")
