"""Which of the user's variables reach shell commands. The CLI sends only these, and the runtime keeps only these."""

from collections.abc import Collection, Mapping

ALLOWED = frozenset(["PATH", "HOME", "USER", "LANG"])


def allowed_variables(environment: Mapping[str, str], extra: Collection[str] = ()) -> dict[str, str]:
    """`extra` is the user's `sandbox.variables` setting."""
    return {name: value for name, value in environment.items() if name in ALLOWED or name in extra}
