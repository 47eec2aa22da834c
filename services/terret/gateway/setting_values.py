"""Settings as text that holds no secret."""

import re
from typing import Any

import orjson

# They name the very things that are to stay private.
FOR_ADMINS = ("privacy.workspaces", "privacy.patterns")
_HIDDEN = "(hidden)"


def shown(name: str, value: Any) -> str:
    if value is None:
        return ""
    if name in ("headers", "extra_body"):
        return ", ".join(f"{key}: {_HIDDEN}" for key in value)
    if name == "models":
        return ", ".join(model.id for model in value)
    if name.endswith("_env"):
        # A key that was pasted here by mistake can pass for a variable's name.
        return str(value) if re.fullmatch(r"[A-Z][A-Z0-9_]{0,40}", value) else _HIDDEN
    if name.endswith(("_url", "_endpoint")) or name == "proxy":
        return without_credentials(value)
    return value if isinstance(value, str) else re.sub(r"\.0$", "", orjson.dumps(value).decode())


def without_credentials(url: str) -> str:
    """Without credentials or a query. It is not parsed, since a password with a / or # in it would be misread."""
    scheme, slashes, rest = url.partition("://")
    if not slashes:
        return url and _HIDDEN
    credentials, at, place = rest.rpartition("@")
    if re.search("[?#]", credentials):
        return f"{scheme}://{_HIDDEN}"
    return f"{scheme}://{at and f'{_HIDDEN}@'}{re.sub('(?s)([?#]).*', lambda found: found[1] + _HIDDEN, place)}"
