"""The limits that admins set in [policy], as they are now."""

import fnmatch
import re
from functools import lru_cache

from terret.foundation import live_settings
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.errors import Kind, TerretError
from terret.v1.common_pb2 import Mode

BARRED = "An admin has not allowed it (policy.allowed_models)."


def highest_mode() -> Mode:
    mode: Mode = enum_number(Mode, live_settings.current().policy.highest_mode)
    return mode


def mode_limit(highest: Mode) -> str:
    return f"An admin has set the highest mode to {enum_name(Mode, highest)} (policy.highest_mode)."


def model_patterns() -> tuple[str, ...]:
    return tuple(live_settings.current().policy.allowed_models)


def allows_model(name: str, patterns: tuple[str, ...]) -> bool:
    """Takes a full name, with its provider."""
    return not patterns or bool(_compiled(patterns).match(name))


def require_model(name: str) -> None:
    if not allows_model(name, model_patterns()):
        raise TerretError(
            Kind.FORBIDDEN,
            f"An admin has not allowed the model {name} (policy.allowed_models). "
            "`terret models list` shows those that you may use.",
        )


@lru_cache(maxsize=4)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Only * is special, since a model's id may hold brackets."""
    return re.compile("|".join(fnmatch.translate(re.sub(r"[\[?]", r"[\g<0>]", each)) for each in patterns), re.I)
