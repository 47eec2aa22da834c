"""The table in docs/deployment.md: what bubblewrap needs of a container, and what it does without."""

import subprocess
import sys

import pytest

from terret.foundation.sandbox_probe import ISOLATION
from terret.launcher import programs
from tests.deploy.support import confined, installed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The sandbox needs Linux.")
NEW_USER = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 0x10000000, "valueTwo": 0x10000000}


def sandbox(script=":", **container):
    bwrap = [installed(programs.BUBBLEWRAP), *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    return subprocess.run(confined([*bwrap, "sh", "-c", script], **container), capture_output=True, text=True)


def test_it_works_under_the_profile_with_no_capabilities():
    done = sandbox("id -u; grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status")
    assert done.stdout.split() == ["10001", "CapEff:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2"], done.stderr


@pytest.mark.parametrize(
    ("container", "error"),
    [
        ({"denying": [{"names": ["clone"], "args": [NEW_USER]}]}, "new namespace"),
        ({"denying": [{"names": ["mount"]}]}, "Failed to make / slave"),
        ({"denying": [{"names": ["pivot_root"]}]}, "pivot_root"),
        ({"denying": [{"names": ["umount2"]}]}, "unmount old root"),
        ({"denying": [{"names": ["unshare"]}]}, "unshare user ns"),
        ({"masked_proc": True}, "Can't mount proc"),
    ],
)
def test_each_of_these_defaults_of_a_container_stops_it(container, error):
    done = sandbox(**container)
    assert done.returncode and error in done.stderr, done.stderr
