"""Downloads the embedding model. Terret works without it, so a failure stops nothing."""

import asyncio
import shutil
import time
from contextlib import suppress

from terret.foundation import embeddings
from terret.foundation.errors import TerretError
from terret.launcher import hub
from terret.launcher.locks import cache_lock
from terret.launcher.progress import say

_RETRY_SECONDS = 24 * 3600


async def ensure_embedder() -> None:
    if not _is_due():
        return
    try:
        async with cache_lock("embeddings"):
            if _is_due():
                await _download()
    except (TerretError, OSError) as error:
        say(
            f"{error}\nUntil it is there, the router compares prompts by their words alone. "
            f"A start tries again after a day, or once you delete {embeddings.failure_note()}."
        )
        with suppress(OSError):
            embeddings.failure_note().parent.mkdir(parents=True, exist_ok=True)
            embeddings.failure_note().write_text(f"{error}\n")


def _is_due() -> bool:
    if embeddings.is_downloaded():
        return False
    try:
        return abs(time.time() - embeddings.failure_note().stat().st_mtime) > _RETRY_SECONDS
    except OSError:
        return True


async def _download() -> None:
    sizes = await hub.list_files(embeddings.REPOSITORY)
    # The hub's client gives a file its name only once it is whole.
    await hub.download(
        embeddings.REPOSITORY, {name: sizes.get(name, 0) for name in embeddings.FILES}, embeddings.folder()
    )
    shutil.rmtree(embeddings.folder() / ".cache", ignore_errors=True)
    embeddings.failure_note().unlink(missing_ok=True)


if __name__ == "__main__":
    # The image is built with the model in it, so there a failure does stop things.
    asyncio.run(_download())
