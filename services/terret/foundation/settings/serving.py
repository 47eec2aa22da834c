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
    """The public ports, and how they are reached."""

    port: Port = Field(
        7410,
        title="HTTP port",
        description="For the dashboard and the API. 0 picks a free one, and so does the default when it is taken.",
    )
    grpc_port: Port = Field(0, title="gRPC port", description="For the public gRPC API. 0 picks a free one.")
    heartbeat_seconds: float = Field(
        1.0,
        gt=0,
        title="Heartbeat",
        description="How often an event stream sends a comment, so that proxies keep it open.",
    )
    public_url: HttpUrl | None = Field(
        None,
        title="Public URL",
        description="Where browsers and clients reach Terret, or a proxy in front of it. Host names other than this "
        "one and loopback ones are refused.",
    )
    listen: Annotated[str, AfterValidator(_ip_address)] = Field(
        "127.0.0.1",
        title="Listen on",
        description="The address of both public ports under `terret up`. `::` includes IPv6. Beyond loopback it "
        "needs `public_url`, and either TLS or `allow_plaintext`.",
    )
    tls_cert_file: Annotated[str, AfterValidator(absolute)] | None = Field(
        None,
        title="TLS certificate",
        description="A PEM file with the chain, for HTTP and gRPC (TLS 1.2 or later). It is read again when it "
        "changes. While the files are wrong, the last good pair serves.",
    )
    tls_key_file: Annotated[str, AfterValidator(absolute)] | None = Field(
        None, title="TLS key", description="A PEM file with the certificate's private key, under no passphrase."
    )
    allow_plaintext: bool = Field(
        False, title="Allow plain text", description="Listen beyond loopback without TLS, as on a VPN."
    )
    trusted_proxies: list[Annotated[str, AfterValidator(_network)]] = Field(
        ["127.0.0.1", "::1"],
        title="Trusted proxies",
        description="Addresses and networks whose `X-Forwarded-For` is believed. A client's address is the last one "
        "there that is not a trusted proxy.",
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
    """Rates and counts that keep one user or address from taking the server from the rest."""

    requests_per_minute: int = Field(
        60_000,
        ge=1,
        title="Requests a minute",
        description="For each user, over HTTP, gRPC and the OpenAI routes, on all replicas.",
    )
    open_streams: int = Field(
        2000,
        ge=1,
        title="Open streams",
        description="For each user and replica: event streams, waits and OpenAI calls.",
    )
    unfinished_runs: int = Field(
        1000, ge=1, title="Unfinished runs", description="For each user, counting those that are queued or waiting."
    )
    runs_per_worker: int = Field(
        500,
        ge=1,
        title="Runs on a worker",
        description="How many each agent-runtime drives at once. More queue, and start by turns among their users.",
    )
    queued_runs: int = Field(
        10_000,
        ge=1,
        title="Queued runs",
        description="For the whole server. A user may have no more in the queue than it has free places.",
    )
    open_requests: int = Field(
        10_000,
        ge=1,
        title="Requests in progress",
        description="For each gateway, counting streams. A user may have no more than are left free.",
    )
    open_requests_mb: int = Field(
        128,
        ge=32,
        title="Bodies in progress (MiB)",
        description="For each gateway: the bodies of its requests in progress. A user may hold no more than is free.",
    )
    sign_ins_per_minute: int = Field(
        1200,
        ge=1,
        title="Sign-in requests a minute",
        description="For each address, under `/v1/auth/`, on all replicas.",
    )
    bad_tokens_per_minute: int = Field(
        1200,
        ge=1,
        title="Bad tokens a minute",
        description="Unknown, expired or revoked ones, for each address. Tokens already in use go on working.",
    )


class Servers(Section):
    """A URL replaces the server that `terret up` would start."""

    postgres_url: Annotated[str, url("postgresql", "postgres")] | None = Field(
        None,
        title="Postgres",
        description="Used in place of the one that `terret up` would start. Its user must be able to create schemas.",
    )
    redis_url: Annotated[str, url("redis", "rediss")] | None = Field(
        None, title="Redis", description="Used in place of the one that `terret up` would start."
    )
    nats_url: Annotated[str, url("nats", "tls")] | None = Field(
        None,
        title="NATS",
        description="Used in place of the one that `terret up` would start. It needs version 2.9 or later, with "
        "JetStream.",
    )
    qdrant_url: HttpUrl | None = Field(
        None,
        title="Qdrant",
        description="A server, 1.19 or later, used in place of the embedded index. It gets vectors and word hashes, "
        "local-only ones too, and no text.",
    )
    qdrant_api_key_env: VariableName | None = Field(
        None, title="Qdrant's key", description="The variable that holds Qdrant's key."
    )


class Telemetry(Section):
    """OpenTelemetry traces and metrics. Nothing is recorded without a collector."""

    otlp_endpoint: HttpUrl | None = Field(
        None,
        title="Collector",
        description="An OTLP/HTTP endpoint for traces and metrics. By default, `OTEL_EXPORTER_OTLP_ENDPOINT`.",
    )
    prompt_text: bool = Field(
        False,
        title="Prompt text in traces",
        description="Adds every user's messages, tool results and replies to the spans of model calls, except those "
        "of local-only sessions. Each attribute holds about 16,000 characters, and says where it was "
        "cut.",
    )


# There is no 0, which some would mean as "for ever" and others as "not at all".
Days = Annotated[int, Field(ge=1, le=36500)]


class Retention(Section):
    """How many days each kind of record is kept. Without a value, it is kept for good. Deletion cannot be undone."""

    sessions_days: Days | None = Field(
        None,
        title="Days to keep sessions",
        description="After its last run, a session goes as if its owner had deleted it, with all that derives from "
        "it. One with an unfinished run or trial, or a later undo, stays. A fork counts from when it "
        "was made.",
    )
    snapshots_days: Days = Field(
        30,
        title="Days to keep undo history",
        description="Older changes cannot be undone. A run that is still at work keeps its history.",
    )
    approvals_days: Days | None = Field(
        None,
        title="Days to keep decided approvals",
        description="The attention log goes with them. Those of unfinished runs, proposals of skills, remembered "
        "rules and the audit log's entries stay.",
    )
    # Routing and the scoreboard read the last month's calls one by one.
    calls_days: Annotated[Days, Field(ge=31)] | None = Field(
        None,
        title="Days to keep single model calls",
        description="Older ones are merged into daily totals for each user and model, and the Atlas's observations "
        "of them go. The scoreboard then reaches back no further. Budgets and what routing has learned "
        "are unchanged.",
    )
    tokens_days: Days | None = Field(
        None, title="Days to keep ended tokens", description="After they expire or are revoked."
    )
