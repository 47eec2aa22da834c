"""A session that was begun for research alone has no folder. Its owner's hidden workspace stands in."""

from pathlib import Path

# Nothing can be made below a device, so whatever looks for files here finds none.
NO_FOLDER = Path("/dev/null/research")
HAS_FOLDER = f"path <> '{NO_FOLDER}'"
