"""`make install`."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent


def install(home):
    command = ["make", "--assume-old=dashboard", "install"]
    return subprocess.run(command, cwd=ROOT, env=os.environ | {"HOME": str(home)}, capture_output=True, text=True)


def test_it_links_the_command_and_can_be_repeated(tmp_path):
    home = tmp_path / "my home"
    assert [install(home).returncode for _ in range(2)] == [0, 0]
    assert (home / ".local/bin/terret").samefile(ROOT / ".venv/bin/terret")


def test_it_keeps_another_command_of_that_name(tmp_path):
    other = tmp_path / ".local/bin/terret"
    other.parent.mkdir(parents=True)
    other.write_text("another")
    done = install(tmp_path)
    assert done.returncode and str(other) in done.stderr
    assert other.read_text() == "another"
