"""Folders of files, written and read back exactly."""

import os
import stat
import subprocess


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def picture(root):
    """Each path's mode, and its bytes or its link's target."""
    found = {}
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            mode = os.lstat(path := f"{folder}/{name}").st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, root)] = (oct(mode), content)
    return found


def git(folder, *arguments):
    settings = "-c", "user.name=T", "-c", "user.email=t@example.invalid", "-c", "core.excludesFile=/dev/null"
    return subprocess.run(["git", *settings, *arguments], cwd=folder, check=True, capture_output=True).stdout
