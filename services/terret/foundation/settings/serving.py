"""Settings for running the server."""

import ipaddress
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from terret.foundation.settings.values import HttpUrl, Port, Section, VariableName, absolute, url


def _ip_address(value: str) -> str:
    try:
        return str(ipaddress.ip_address(value))
    except ValueError:
        raise ValueError("must be an IP address of this machine, or 0.0.0.0 for all of them") from None


def _network(value: str) -> str:
    try:
        return str(ipaddress.ip_network(value, strict=False))
    except ValueError:
        raise ValueError("must be an IP address or a network, such as 10.0.0.0/8") from None


class Gateway(Section):
    port: Port = Field(7410, title="HTTP port", description="For the dashboard and the API. 0 picks a free one.")
    grpc_port: Port = Field(0, title="gRPC port", description="For the public gRPC API. 0 picks a free one.")
    heartbeat_seconds: float = Field(
        1.0, gt=0, title="Heartbeat", description="How often an event stream sends a comment."
    )
    public_url: HttpUrl | None = Field(
        None, title="Public URL", description="Where browsers and clients reach Terret, if not on loopback."
    )
    listen: Annotated[str, AfterValidator(_ip_address)] = Field(
        "127.0.0.1", title="Listen on", description="The address of both public ports under `terret up`."
    )
    tls_cert_file: Annotated[str, AfterValidator(absolute)] | None = Field(
        None, title="TLS certificate", description="A PEM file with the chain, for HTTP and gRPC."
    )
    tls_key_file: Annotated[str, AfterValidator(absolute)] | None = Field(
        None, title="TLS key", description="A PEM file with the certificate's private key."
    )
    allow_plaintext: bool = Field(
        False, title="Allow plain text", description="Listen beyond loopback without TLS, as on a VPN."
    )
    trusted_proxies: list[Annotated[str, AfterValidator(_network)]] = Field(
        ["127.0.0.1", "::1"], title="Trusted proxies", description="Their X-Forwarded-For gives a client's address."
    )

    @model_validator(mode="after")
    def _safe_to_serve(self) -> Self:
        if bool(self.tls_cert_file) != bool(self.tls_key_file):
            raise ValueError("set both tls_cert_file and tls_key_file, or neither")
        if ipaddress.ip_address(self.listen).is_loopback:
            return self
        if not (self.tls_cert_file or self.allow_plaintext):
            raise ValueError(
                "listen is beyond loopback, where tokens would cross the network in the clear. Set tls_cert_file and "
                "tls_key_file, or allow_plaintext = true on a network that is encrypted by other means"
            )
        if not self.public_url:
            raise ValueError("listen is beyond loopback, so set public_url to the address that the team will use")
        return self


class Limits(Section):
    requests_per_minute: int = Field(
        60_000, ge=1, title="Requests a minute", description="For each user, over HTTP and gRPC, on all replicas."
    )
    open_streams: int = Field(
        1000, ge=1, title="Open streams", description="For each user and replica: event streams and OpenAI calls."
    )
    unfinished_runs: int = Field(
        1000, ge=1, title="Unfinished runs", description="For each user, counting those that are queued or waiting."
    )
    sign_ins_per_minute: int = Field(
        1200, ge=1, title="Sign-in requests a minute", description="For each address, on all replicas."
    )
    bad_tokens_per_minute: int = Field(
        1200, ge=1, title="Bad tokens a minute", description="For each address. Tokens already in use go on working."
    )


class Servers(Section):
    """A URL replaces the server that `terret up` would start."""

    postgres_url: Annotated[str, url("postgresql", "postgres")] | None = Field(
        None, title="Postgres", description="Used in place of the one that `terret up` would start."
    )
    redis_url: Annotated[str, url("redis", "rediss")] | None = Field(
        None, title="Redis", description="Used in place of the one that `terret up` would start."
    )
    nats_url: Annotated[str, url("nats", "tls")] | None = Field(
        None, title="NATS", description="Used in place of the one that `terret up` would start. It needs JetStream."
    )
    qdrant_url: HttpUrl | None = Field(
        None, title="Qdrant", description="Used for skill search in place of the embedded index."
    )
    qdrant_api_key_env: VariableName | None = Field(
        None, title="Qdrant's key", description="The variable that holds it."
    )


class Telemetry(Section):
    otlp_endpoint: HttpUrl | None = Field(
        None, title="Collector", description="An OTLP/HTTP endpoint for traces and metrics."
    )
    prompt_text: bool = Field(
        False, title="Prompt text in traces", description="Adds messages and replies, except of local-only sessions."
    )


# There is no 0, which some would mean as "for ever" and others as "not at all".
Days = Annotated[int, Field(ge=1, le=36500)]


class Retention(Section):
    sessions_days: Days | None = Field(
        None, title="Days to keep sessions", description="After their last run. All that derives from them goes too."
    )
    snapshots_days: Days = Field(30, title="Days to keep undo history", description="Older changes cannot be undone.")
    approvals_days: Days | None = Field(
        None, title="Days to keep decided approvals", description="The audit log keeps each decision."
    )
    # Routing and the scoreboard read the last month's calls one by one.
    calls_days: Annotated[Days, Field(ge=31)] | None = Field(
        None, title="Days to keep single model calls", description="Older ones are merged into daily totals."
    )
    tokens_days: Days | None = Field(
        None, title="Days to keep ended tokens", description="After they expire or are revoked."
    )
