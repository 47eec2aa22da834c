"""Files and folders that only their owner may read."""

import os
import stat
import tempfile
from pathlib import Path

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError


def private_home() -> Path:
    """Creates the home if need be, and closes it to other users."""
    home = paths.home()
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        status = home.stat()
        if status.st_uid != os.geteuid() or status.st_mode & stat.S_ISVTX:
            raise TerretError(
                Kind.INVALID, f"{home} is shared or belongs to another user. Set TERRET_HOME to a folder of your own."
            )
        home.chmod(0o700)
    except OSError as error:
        raise TerretError(
            Kind.INVALID, f"{home} cannot be Terret's home: {error.strerror}. Set TERRET_HOME to a folder of your own."
        ) from None
    return home


def write_private(path: Path, text: str) -> None:
    """Readers see the old text or the new, never a part."""
    path.parent.mkdir(0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)
