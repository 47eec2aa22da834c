"""Rules of thumb for how closely a person should read a call."""

import re
from collections.abc import Iterator, Sequence

from terret.approval import rules_file
from terret.approval.rules import catches_part, catches_path
from terret.approval.words import Part, Role
from terret.approval.wrappers import SHELLS
from terret.v1 import approvals_pb2 as pb

_LARGE_DELETION_LINES = 100
_DANGERS = {
    "deletes whole folders": ("rm -r", "rm -R", "rm --recursive", "find -delete", "rsync --delete*"),
    "destroys data": ("shred", "dd * of=*", "mkfs*", "wipefs", "truncate", "dropdb", "terraform destroy"),
    "changes permissions throughout a folder": ("chmod -R", "chown -R"),
    "throws away work that is not committed": (
        *("git reset --hard", "git clean -f", "git clean --force", "git checkout -f", "git checkout --"),
        *("git checkout .", "git restore .", "git switch -f", "git switch --discard-changes"),
        *("git stash drop", "git stash clear"),
    ),
    "deletes or rewrites history": (
        *("git branch -D", "git branch -M", "git branch -C", "git branch -f", "git branch --forc*"),
        *("git switch -C", "git switch --force-*", "git filter-branch", "git filter-repo", "git reflog expire"),
    ),
    # Git takes any unambiguous start of an option's name.
    "has git run another program": ("git fetch --upl*", "git pull --upl*"),
    "force-pushes, or deletes a remote branch": (
        *("git push -f", "git push --force*", "git push --mirror", "git push * +*"),
        *("git push -d", "git push --delete", "git push * :*"),
    ),
    "publishes a package": ("npm publish", "pnpm publish", "cargo publish", "uv publish", "twine upload"),
    "runs as another user": ("sudo", "doas", "su"),
}
_RUN_LATER = (
    *(".github/workflows/", ".github/actions/", ".gitlab-ci.yml", ".circleci/", ".buildkite/", "Jenkinsfile"),
    *("azure-pipelines.yml", ".travis.yml", ".husky/", ".githooks/", ".pre-commit-config.yaml", "lefthook.yml"),
    *(".vscode/tasks.json", ".vscode/settings.json", ".devcontainer/", ".envrc", "*.pth", "sitecustomize.py"),
    *(".bashrc", ".bash_profile", ".zshrc", ".profile"),
)
_INTERPRETER = re.compile(r"python[\d.]*|node|perl|ruby|php|eval|source|\.")


def assess(intent: pb.Intent, parts: Sequence[Part], paths: Sequence[str]) -> pb.Assessment:
    """The tier is the one that the call has if it asks."""
    grave = list(dict.fromkeys([*_reach(intent), *_commands(parts), *_edits(intent, paths)]))
    mild = ["uses the network"] * intent.network + ["changes .git"] * intent.git_write
    mild += ["sends words out of Terret"] * intent.outside
    mild += ["sends its arguments out of the sandbox"] * (intent.HasField("mcp") and not intent.mcp.contained)
    mild += ["keeps running in the background"] * intent.background
    mild += ["deletes files"] * (not grave and any(part.program in ("rm", "unlink") for part in parts))
    if grave:
        return pb.Assessment(tier=pb.TIER_REVIEW, risk=pb.RISK_HIGH, concerns=grave + mild)
    risk = pb.RISK_MEDIUM if mild or intent.access == pb.ACCESS_COMMAND else pb.RISK_LOW
    return pb.Assessment(tier=pb.TIER_CONFIRM, risk=risk, concerns=mild)


def changes_rules(intent: pb.Intent, paths: Sequence[str]) -> bool:
    return intent.access == pb.ACCESS_EDIT and catches_path(f"**/{rules_file.NAME}", paths)


def _reach(intent: pb.Intent) -> Iterator[str]:
    if intent.unsandboxed:
        yield "runs with no sandbox"
    if intent.secret:
        yield "touches a file that may hold secrets"
    if intent.read_paths:
        yield "reads outside paths or secret files"
    if intent.write_paths:
        yield "changes outside paths or secret files"


def _commands(parts: Sequence[Part]) -> Iterator[str]:
    downloads = any(part.program in ("curl", "wget") for part in parts)
    for part in parts:
        if downloads and _runs_input(part):
            yield "runs a download as code"
        for danger, commands in _DANGERS.items():
            if any(catches_part(command, part) for command in commands):
                yield danger
            # Or a remembered `git branch *` would cover `git branch $options main`.
            elif part.program == "git" and any(catches_part(command, part, possibly=True) for command in commands):
                yield "gives git a word whose value cannot be known"
    if any(part.role is Role.UNKNOWN for part in parts):
        yield "has a part that cannot be parsed or known"


def _runs_input(part: Part) -> bool:
    if part.program in SHELLS:
        return True
    has_code = any(word.known and not word.text.startswith("-") for word in part.words[1:])
    return bool(_INTERPRETER.fullmatch(part.program)) and (not has_code or part.arguments[:1] == ["-"])


def _edits(intent: pb.Intent, paths: Sequence[str]) -> Iterator[str]:
    if intent.access != pb.ACCESS_EDIT:
        return
    if changes_rules(intent, paths):
        yield "changes the workspace's rules"
    hunks = intent.diff.partition("\n@@")[2]
    removed, added = hunks.count("\n-"), hunks.count("\n+")
    if removed - added >= _LARGE_DELETION_LINES:
        yield f"deletes {removed:,} lines"
    scripts = catches_path("package.json", paths) and re.search(r'\n\+.*"((pre|post)?install|prepare)"\s*:', hunks)
    if scripts or any(catches_path(pattern, paths) for pattern in _RUN_LATER):
        yield "changes a file that runs code later, outside the sandbox"
