"""What each command takes. It imports its code only when it runs, so that `--help` stays quick."""

from terret.cli.commands.common import Cursor, Json, Limit, Workspace

__all__ = ["Cursor", "Json", "Limit", "Workspace"]
