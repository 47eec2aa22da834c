"""What agents and people are told about clones."""

from terret.agent_runtime.clones.trees import BESIDE
from terret.agent_runtime.tools.wording import listed
from terret.v1.claims_pb2 import CloneMerge

KEPT_DAYS = 7
_MAX_LISTED = 50


def for_agent(result: CloneMerge) -> str:
    """The prompt for a run that is to resolve the conflicts."""
    found = [f"- {path}: {reason}" for path, reason in zip(result.conflicts, result.reasons, strict=True)]
    more = [f"- and {len(found) - _MAX_LISTED:,} more"] * (len(found) > _MAX_LISTED)
    return "\n".join(
        [
            "Others changed the workspace while you worked. Their changes are now in your files, "
            "and these conflict with yours:",
            *found[:_MAX_LISTED],
            *more,
            "Read each again, and resolve it so that both their work and yours is kept. In a text file, lines after "
            "`<<<<<<< workspace` are theirs, those after `||||||| base` are what you both started from, and those "
            "from `=======` to `>>>>>>> clone` are yours: remove all four markers. For anything else, their version "
            f"is at the same path with {BESIDE} added: make the path itself right, and delete that one. "
            "Nothing is merged until then.",
        ]
    )


def not_merged(left: dict[str, str]) -> list[str]:
    return [f"Not merged: {listed([f'{path} ({why})' for path, why in sorted(left.items())], 10)}."] if left else []


COMMITS = "Its files are merged as uncommitted changes. The commits, branches and stashes made in the clone are not."


def kept(clone_id: str) -> str:
    return f"What is not merged is kept for {KEPT_DAYS} days. See `terret clones show {clone_id}`."
