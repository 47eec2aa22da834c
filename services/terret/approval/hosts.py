"""The hosts that a rule can name: `example.org`, `*.example.org`, and either with a port."""

import re

from terret.foundation.errors import TerretError
from terret.foundation.outbound import plain_host

_PATTERN = re.compile(r"(\*\.)?(\[[^\]]*\]|[^:/*]+)(?::([1-9][0-9]{0,4}))?")
# A call names its port only where it is not its scheme's own.
_USUAL_PORTS = ("", "80", "443")


def _parts(text: str) -> tuple[bool, str, str] | None:
    found = _PATTERN.fullmatch(text)
    try:
        return (bool(found[1]), plain_host(found[2]), found[3] or "") if found else None
    except TerretError:
        return None


def fault(pattern: str) -> str:
    if _parts(pattern):
        return ""
    return f"{pattern[:80]!r} is not a host. Give a name in ASCII with no https:// or path, such as *.example.org."


def matches(pattern: str, host: str, *, any_port: bool) -> bool:
    """`*.example.org` is that name and all below it. With `any_port`, a pattern without a port is for them all."""
    wanted, given = _parts(pattern), _parts(host)
    if not (wanted and given):
        return False
    (below, name, port), (_, given_name, given_port) = wanted, given
    same_port = port == given_port or (any_port and not port) or (port in _USUAL_PORTS and given_port in _USUAL_PORTS)
    return same_port and (given_name == name or (below and given_name.endswith(f".{name}")))
