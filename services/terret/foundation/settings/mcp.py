"""Settings for the MCP servers whose tools runs use."""

from typing import Annotated

from pydantic import AfterValidator, Field

from terret.foundation.settings.values import Section, named_host


class Mcp(Section):
    """The MCP servers whose tools runs use."""

    start_seconds: float = Field(
        60, gt=0, le=600, title="Time to start", description="For a server to start and list its tools."
    )
    # Not strict, since a variable gives it as text.
    wait_seconds: float = Field(
        10,
        ge=0,
        le=600,
        strict=False,
        title="Wait for a new server",
        description="How long a turn waits for a server that has never been started. It then goes on without its "
        "tools.",
    )
    call_seconds: float = Field(
        300,
        gt=0,
        le=86_400,
        title="Time for a call",
        description="For a call's answer, unless the server's entry has its own `timeout`.",
    )
    idle_seconds: float = Field(
        600, gt=0, le=3600, title="Idle time", description="A server that has had no call for this long is stopped."
    )
    internal_hosts: list[Annotated[str, AfterValidator(named_host)]] = Field(
        [],
        title="Internal MCP hosts",
        description="Each `host` or `host:port` may have a private address, for all users and not only the first.",
    )
