"""Runs a command as a container would, in namespaces of its own: confine.py LIBSECCOMP JSON COMMAND...

The JSON has a `seccomp` profile, and may have `masked_proc`. The command is not root, has no
capabilities and cannot gain any.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

_NEW_MOUNTS, _NEW_PIDS, _NEW_USER, _BIND = 0x20000, 0x20000000, 0x10000000, 0x1000
_ALLOW, _ERRNO = 0x7FFF0000, 0x50000
_COMPARISONS = {"SCMP_CMP_EQ": 4, "SCMP_CMP_MASKED_EQ": 7}
libc = ctypes.CDLL(None, use_errno=True)


class Comparison(ctypes.Structure):
    _fields_ = (("index", ctypes.c_uint), ("op", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


def enter(namespaces, user):
    outside = os.getuid(), os.getgid()
    assert libc.unshare(_NEW_USER | namespaces) == 0, os.strerror(ctypes.get_errno())
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {outside[0]} 1"),
        ("gid_map", f"{user} {outside[1]} 1"),
    ):
        Path("/proc/self", name).write_text(text)


def load(library, profile):
    assert profile["defaultAction"] == "SCMP_ACT_ALLOW"
    seccomp = ctypes.CDLL(library)
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))
    for rule in profile["syscalls"]:
        given = [(a["index"], _COMPARISONS[a["op"]], a["value"], a.get("valueTwo", 0)) for a in rule.get("args", [])]
        for name in rule["names"]:
            # A container's runtime, too, passes over a call that its libseccomp does not know.
            if (number := seccomp.seccomp_syscall_resolve_name(name.encode())) != -1:
                action, comparisons = _ERRNO | rule["errnoRet"], (Comparison * len(given))(*given)
                assert seccomp.seccomp_rule_add_array(rules, action, number, len(given), comparisons) == 0, name
    # This sets no_new_privs.
    assert seccomp.seccomp_load(rules) == 0


def go_on_in_child():
    """The parent does what an init does."""
    if child := os.fork():
        while (ended := os.wait())[0] != child:
            pass
        os._exit(os.waitstatus_to_exitcode(ended[1]))


if __name__ == "__main__":
    library, orders, command = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3:]
    enter(_NEW_MOUNTS | _NEW_PIDS, 0)
    go_on_in_child()
    if orders.get("masked_proc"):
        # No new /proc: the kernel would count the whole one that stays beneath it.
        assert libc.mount(b"/dev/null", b"/proc/interrupts", None, _BIND, None) == 0
    else:
        assert libc.mount(b"proc", b"/proc", b"proc", 0, None) == 0
    enter(0, 10001)
    load(library, orders["seccomp"])
    go_on_in_child()
    os.execvp(command[0], command)
