"""The kinds of value that settings take, and what every table has in common."""

import os
import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
)


def url(*schemes: str, or_empty: bool = False) -> AfterValidator:
    def check(value: str) -> str:
        if urlsplit(value).scheme not in schemes and (value or not or_empty):
            raise ValueError(f"must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}")
        return value

    return AfterValidator(check)


def _variable_name(value: str) -> str:
    if not (value.isascii() and value.isidentifier()):
        raise ValueError("must be the name of an environment variable, such as LAB_KEY, and not its value")
    return value


def absolute(value: str) -> str:
    if not os.path.isabs(path := os.path.expanduser(value)):
        raise ValueError("must be an absolute path, or start with ~/")
    return path


def named_host(value: str) -> str:
    if not re.fullmatch(r"([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?", value):
        raise ValueError("must be a host, with or without a port, such as git.example.com:8443")
    return value


HttpUrl = Annotated[str, url("http", "https")]
Port = Annotated[int, Field(ge=0, le=65535)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
VariableName = Annotated[str, AfterValidator(_variable_name)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)
