"""Downloads a model's files from Hugging Face."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from terret.foundation.errors import Kind, TerretError
from terret.launcher.progress import progress

T = TypeVar("T")


async def list_files(repository: str) -> dict[str, int]:
    """Each file's name and size."""
    from huggingface_hub import model_info

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    listing = _in_thread(lambda: model_info(repository, files_metadata=True, timeout=20))
    return {file.rfilename: file.size or 0 for file in (await _result(repository, listing)).siblings or []}


async def download(repository: str, files: dict[str, int], folder: Path) -> None:
    """Files that an earlier attempt left complete in `folder` are not fetched again."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    with progress(f"Downloading {repository}") as advance:
        work = _in_thread(lambda: [hf_hub_download(repository, name, local_dir=folder) for name in files])
        while not (await asyncio.wait([work], timeout=0.2))[0]:
            # A file is renamed when it is complete.
            with suppress(FileNotFoundError):
                advance(sum(path.stat().st_size for path in folder.rglob("*")), sum(files.values()))
        await _result(repository, work)


def _in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """The hub's client blocks. Unlike asyncio's threads, a daemon does not make Ctrl-C wait for a download."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)


async def _result(repository: str, work: asyncio.Future[T]) -> T:
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError

    try:
        return await work
    except GatedRepoError:
        raise TerretError(
            Kind.FORBIDDEN, f"{repository} is gated. Accept its terms on huggingface.co, and set HF_TOKEN."
        ) from None
    # The client passes on the errors of whichever HTTP library it uses.
    except Exception as error:
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            raise TerretError(
                Kind.NOT_FOUND, f"Hugging Face does not offer {repository}. Check the name, or set HF_TOKEN."
            ) from None
        raise TerretError(Kind.UNAVAILABLE, f"{repository} cannot be downloaded from Hugging Face: {error}") from None
