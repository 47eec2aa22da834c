"""What a service must know of backups and restores."""

from pathlib import Path

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError

# A backup holds this advisory lock from before it reads the database until it has copied the last file.
LOCK = "hashtext('backup')"
# Ask this after the commit that frees a file, and keep the file if so: the backup's rows may still refer to it.
IS_UNDER_WAY = f"SELECT NOT pg_try_advisory_xact_lock_shared({LOCK})"


def restore_note() -> Path:
    """It is there from a restore's first change to its last."""
    return paths.home() / "restoring.json"


def refuse_half_restored() -> None:
    if restore_note().exists():
        raise TerretError(
            Kind.CONFLICT, f"A restore into {paths.home()} has not finished. Run the same `terret restore` again."
        )
