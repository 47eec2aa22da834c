"""The settings in `$TERRET_HOME/config.toml`."""

import difflib
import io
import ipaddress
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from terret.foundation import paths, patterns
from terret.foundation.errors import Kind, TerretError
from terret.foundation.presets import PRESETS, DialectName, find_preset

# A change to these applies as soon as the file is saved, and to the rest after a restart.
LIVE_TABLES = (
    "providers",
    "limits",
    "routing",
    "budget",
    "privacy",
    "policy",
    "webhook",
    "skills",
    "grounding",
    "research",
    "memory",
    "oidc",
    "sandbox",
    "workspaces",
)
# What the compose file and the chart know better than the file does. Each variable replaces a setting.
FROM_VARIABLES = {
    "TERRET_PUBLIC_URL": ("gateway", "public_url"),
    "TERRET_TRUSTED_PROXIES": ("gateway", "trusted_proxies"),
    "TERRET_TLS_CERT_FILE": ("gateway", "tls_cert_file"),
    "TERRET_TLS_KEY_FILE": ("gateway", "tls_key_file"),
    "TERRET_QDRANT_URL": ("servers", "qdrant_url"),
    "TERRET_RESEARCH_REACH": ("research", "reach"),
}


def _url(*schemes: str, or_empty: bool = False) -> AfterValidator:
    def check(value: str) -> str:
        if urlsplit(value).scheme not in schemes and (value or not or_empty):
            raise ValueError(f"must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}")
        return value

    return AfterValidator(check)


def _variable_name(value: str) -> str:
    if not (value.isascii() and value.isidentifier()):
        raise ValueError("must be the name of an environment variable, such as LAB_KEY, and not its value")
    return value


def _absolute(value: str) -> str:
    if not os.path.isabs(path := os.path.expanduser(value)):
        raise ValueError("must be an absolute path, or start with ~/")
    return path


def _host(value: str) -> str:
    if not re.fullmatch(r"([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?", value):
        raise ValueError("must be a host, with or without a port, such as git.example.com:8443")
    return value


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,200}", name):
            raise ValueError("a header's name has only letters, digits, hyphens, dots and underscores")
        if name.lower() in ("content-length", "transfer-encoding", "connection"):
            raise ValueError(f"{name} is set by the connection itself")
        if not re.fullmatch(r"[ -~]{0,8192}", value):
            raise ValueError(f"the value of {name} must be one line of at most 8,192 plain ASCII characters")
    return headers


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


def _pattern(value: str) -> str:
    if patterns.matcher((value,))(""):
        raise ValueError("matches empty text, and so every message. Use privacy.local_only for that")
    return value


def _model_pattern(value: str) -> str:
    if not re.fullmatch(r"[^\s,]{1,300}", value := value.strip()):
        raise ValueError("must be one name or pattern, such as lab/coder or lab/*, of at most 300 characters")
    if "/" not in value and "*" not in value:
        raise ValueError("would match no model: a name has its provider, as in lab/coder, lab/* or */coder")
    return value


HttpUrl = Annotated[str, _url("http", "https")]
Port = Annotated[int, Field(ge=0, le=65535)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
VariableName = Annotated[str, AfterValidator(_variable_name)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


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
    tls_cert_file: Annotated[str, AfterValidator(_absolute)] | None = Field(
        None, title="TLS certificate", description="A PEM file with the chain, for HTTP and gRPC."
    )
    tls_key_file: Annotated[str, AfterValidator(_absolute)] | None = Field(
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


def _issuer(value: str) -> str:
    if urlsplit(value).scheme != "https" and urlsplit(value).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise ValueError("must start with https://, unless the provider is on this machine")
    if "/.well-known/" in value:
        raise ValueError("must be the issuer itself, without /.well-known/ and what follows")
    return value


class Oidc(Section):
    issuer: Annotated[HttpUrl, AfterValidator(_issuer)] | None = Field(
        None, title="Issuer", description="The OpenID Connect provider through which people sign in."
    )
    client_id: str = Field("", title="Client id", description="By which the provider knows Terret.")
    client_secret_env: VariableName = Field(
        "TERRET_OIDC_CLIENT_SECRET", title="Client secret", description="The variable that holds it, if there is one."
    )
    name: str = Field("single sign-on", title="Name", description="The sign-in page offers to continue with it.")
    scopes: list[str] = Field(
        ["profile", "email"], title="Scopes", description="Asked for besides openid. Some providers need `groups`."
    )
    groups_claim: str = Field("groups", title="Groups claim", description="The claim that lists a person's groups.")
    admin_groups: list[str] = Field([], title="Admins' groups", description="Their members are admins.")
    approver_groups: list[str] = Field([], title="Approvers' groups", description="Their members are approvers.")
    member_groups: list[str] = Field([], title="Members' groups", description="Their members are members.")
    viewer_groups: list[str] = Field([], title="Viewers' groups", description="Their members are viewers.")
    default_role: Literal["viewer", "member", "approver"] | None = Field(
        None, title="Default role", description="For a person in none of the groups. Without it, they are turned away."
    )
    browser_hours: float = Field(
        12, gt=0, le=720, title="Hours signed in", description="After this long, a browser must sign in again."
    )
    recheck_days: float = Field(
        14,
        gt=0,
        le=366,
        title="Days between sign-ins",
        description="A user's tokens pause when their last sign-in through the provider is this old.",
    )
    ca_file: Annotated[str, AfterValidator(_absolute)] | None = Field(
        None, title="Certificates", description="Trusted for the provider, besides the system's."
    )

    @property
    def groups(self) -> dict[str, list[str]]:
        """By role, strongest first."""
        return {role: getattr(self, f"{role}_groups") for role in ("admin", "approver", "member", "viewer")}

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.issuer and not self.client_id:
            raise ValueError("an issuer needs a client_id")
        if self.issuer and not (self.default_role or any(self.groups.values())):
            raise ValueError("nobody could sign in. Set member_groups or another list of groups, or default_role")
        return self


class Servers(Section):
    """A URL replaces the server that `terret up` would start."""

    postgres_url: Annotated[str, _url("postgresql", "postgres")] | None = Field(
        None, title="Postgres", description="Used in place of the one that `terret up` would start."
    )
    redis_url: Annotated[str, _url("redis", "rediss")] | None = Field(
        None, title="Redis", description="Used in place of the one that `terret up` would start."
    )
    nats_url: Annotated[str, _url("nats", "tls")] | None = Field(
        None, title="NATS", description="Used in place of the one that `terret up` would start. It needs JetStream."
    )
    qdrant_url: HttpUrl | None = Field(
        None, title="Qdrant", description="Used for skill search in place of the embedded index."
    )
    qdrant_api_key_env: VariableName | None = Field(
        None, title="Qdrant's key", description="The variable that holds it."
    )


class ProviderModel(Section):
    id: str = Field(min_length=1)
    context: int | None = Field(None, ge=512)
    tools: bool | None = None
    input_price: Price | None = None
    output_price: Price | None = None
    cached_price: Price | None = None
    cache_write_price: Price | None = None
    images: bool | None = None
    schemas: bool | None = None
    max_output: int | None = Field(None, ge=1)
    # How capable it is, from 0 to 1. It replaces the router's own guess, and outcomes then correct it.
    strength: float | None = Field(None, ge=0, le=1)
    # Run the <tool_call> blocks that this model prints as text.
    text_calls: bool = False


class Provider(Section):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")
    dialect: DialectName
    base_url: HttpUrl
    api_key_env: VariableName | None = None
    locality: Literal["local", "cloud"] = "cloud"
    # Who the provider is, for its quirks and prices. It is never guessed from the URL or the name.
    preset: str | None = None
    # Sent with every request. ${NAME} in a value stands for that variable.
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = Field({}, repr=False, max_length=100)
    # Replaces the proxy variables. Empty is no proxy.
    proxy: Annotated[str, _url("http", "https", or_empty=True)] | None = Field(None, repr=False)
    # Certificates to trust besides the system's.
    ca_file: Annotated[str, AfterValidator(_absolute)] | None = None
    # Added to each request for a reply, where Terret does not set the field itself.
    extra_body: dict[str, Any] = {}
    # The longest silence that is waited out.
    timeout_seconds: float = Field(600, gt=0)
    models: list[ProviderModel] = []

    @model_validator(mode="wrap")
    @classmethod
    def _with_preset(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, dict) or not isinstance(name := given.get("preset"), str):
            return validate(given)
        if not (preset := find_preset(name)):
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}")
        provider = validate(preset.fill(given) | {"preset": preset.name})
        provider.model_fields_set.intersection_update(given)
        return provider

    @property
    def needs_key(self) -> bool:
        """A preset's own variable may be unset for another address, where a gateway may hold the key."""
        if self.preset and "api_key_env" not in self.model_fields_set:
            return bool(self.api_key_env) and PRESETS[self.preset].url(self.dialect) in ("", self.base_url.rstrip("/"))
        return bool(self.api_key_env)


class Local(Section):
    model: str | None = Field(
        None, min_length=1, title="Local model", description="Terret runs this model on an Ollama of its own."
    )


class Agent(Section):
    workers: int = Field(2, ge=1, le=64, title="Workers", description="How many `terret up` starts.")
    max_steps: int = Field(
        3000, ge=1, title="Steps before a pause", description="After this many model calls, a run pauses and asks."
    )
    max_cost_usd: float = Field(
        25.0, gt=0, title="Cost before a pause", description="After costing this much, a run pauses and asks."
    )


class Budget(Section):
    daily_usd: Price | None = Field(
        None, title="Daily budget", description="For all users' calls in a UTC day. Runs pause at the limit."
    )
    user_daily_usd: Price | None = Field(
        None, title="Daily budget for each user", description="For one user's calls in a UTC day."
    )
    run_usd: Price | None = Field(
        None, title="Budget for each run", description="Resuming a run that has spent it grants the same again."
    )
    # By name, since a provider that was added or found has no table of its own.
    provider_daily_usd: dict[str, Price] = Field(
        {}, title="Daily budgets of providers", description="For one provider's calls in a UTC day."
    )


class Routing(Section):
    model: str = Field(
        "auto",
        min_length=1,
        title="Default model",
        description="Used where a run names none. `auto` picks one for each turn.",
    )
    preference: Literal["cheapest", "balanced", "best"] = Field(
        "balanced", title="Preference", description="How quality is traded against cost and latency."
    )
    prefer_local: bool = Field(
        False, title="Prefer local models", description="A cloud model must be clearly better to win."
    )
    free_cloud_models: bool = Field(
        False, title="Use free cloud models", description="Lets cloud models priced at zero serve as a last resort."
    )
    exploration_daily_usd: Price = Field(
        0.25,
        title="Exploration budget",
        description="What trying little-known models may cost in a day. 0 turns it off.",
    )


class Privacy(Section):
    local_only: bool = Field(
        False, title="Keep everything local", description="No cloud provider gets a request of any kind."
    )
    workspaces: list[Annotated[str, AfterValidator(_absolute)]] = Field(
        [], title="Local-only folders", description="Sessions in these folders, or under them, are local-only."
    )
    patterns: list[Annotated[str, AfterValidator(_pattern)]] = Field(
        [],
        max_length=1000,
        title="Local-only patterns",
        description="Regular expressions. A match in any message or tool result makes its session local-only.",
    )


class Skills(Section):
    listing_tokens: int = Field(
        4000,
        ge=0,
        title="Room for the list of skills",
        description="A library whose names and descriptions take more is searched instead of listed.",
    )
    mining: bool = Field(
        True,
        title="Grow skills from runs",
        description="Drafts skills from work that recurs. None is used until a person accepts it.",
    )
    mining_daily_usd: Price = Field(
        1.0,
        title="Budget for drafts and trials",
        description="For one user in a UTC day. With 0, they call no model unless asked to.",
    )
    quiet_seconds: float = Field(
        120,
        ge=0,
        title="Pause before drafting",
        description="Drafts and trials wait until the user's runs have been quiet for this long.",
    )


IndexName = Literal["openalex", "crossref", "semanticscholar", "arxiv", "zenodo"]


def _email(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._%+-]{1,64}@[A-Za-z0-9.-]{1,255}", value):
        raise ValueError("must be an email address")
    return value


class Research(Section):
    reach: Literal["internet", "internal"] = Field(
        "internet", title="Reach", description="With `internal`, no host is contacted but the internal hosts."
    )
    internal_hosts: list[Annotated[str, AfterValidator(_host)]] = Field(
        [], title="Internal hosts", description="Pages and feeds at each `host` or `host:port` may be private."
    )
    ca_file: Annotated[str, AfterValidator(_absolute)] | None = Field(
        None, title="Certificates", description="A PEM file that is trusted besides the system's."
    )
    indexes: list[IndexName] = Field(
        list(get_args(IndexName)), title="Indexes", description="The scholarly indexes that are asked."
    )
    contact_email: Annotated[str, AfterValidator(_email)] | None = Field(
        None, title="Contact address", description="Sent to Crossref, which then allows more requests."
    )
    openalex_url: HttpUrl = Field("https://api.openalex.org", title="OpenAlex", description="Its API's address.")
    openalex_key_env: VariableName = Field(
        "OPENALEX_API_KEY", title="OpenAlex's key", description="The variable that holds it."
    )
    crossref_url: HttpUrl = Field("https://api.crossref.org", title="Crossref", description="Its API's address.")
    semanticscholar_url: HttpUrl = Field(
        "https://api.semanticscholar.org", title="Semantic Scholar", description="Its API's address."
    )
    semanticscholar_key_env: VariableName = Field(
        "SEMANTIC_SCHOLAR_API_KEY", title="Semantic Scholar's key", description="The variable that holds it."
    )
    arxiv_url: HttpUrl = Field("https://export.arxiv.org", title="arXiv", description="Its API's address.")
    zenodo_url: HttpUrl = Field("https://zenodo.org", title="Zenodo", description="Asked only about its own DOIs.")
    web_search: Literal["off", "searxng", "tavily"] = Field(
        "off", title="Web search", description="The engine that searches the web."
    )
    searxng_url: HttpUrl | None = Field(None, title="SearXNG", description="An instance that allows the JSON format.")
    tavily_url: HttpUrl = Field("https://api.tavily.com", title="Tavily", description="Its API's address.")
    tavily_key_env: VariableName = Field(
        "TAVILY_API_KEY", title="Tavily's key", description="The variable that holds it."
    )
    page_mb: int = Field(20, ge=1, le=50, title="Size of a page", description="In MiB, once it is decompressed.")
    timeout_seconds: float = Field(
        30, gt=0, le=45, title="Time limit", description="For a page with its redirects, or an index's answer."
    )

    @property
    def key_variables(self) -> tuple[str, ...]:
        return self.openalex_key_env, self.semanticscholar_key_env, self.tavily_key_env

    @model_validator(mode="after")
    def _has_engine(self) -> Self:
        if self.web_search == "searxng" and not self.searxng_url:
            raise ValueError('web_search = "searxng" needs searxng_url')
        return self


class GroundingSettings(Section):
    mode: Literal["off", "shadow", "enforced"] = Field(
        "enforced",
        title="Gate for factual runs",
        description="Shadow holds no answer back, though routing learns from it. Research is always enforced.",
    )
    judge: str | None = Field(
        None,
        min_length=1,
        title="Judge",
        description="The model that judges entailment, or `auto`. By default, the one named for the run, if any.",
    )
    send_backs: int = Field(
        2, ge=0, le=10, title="Send-backs", description="How often a failed answer goes back to its model."
    )
    answer_coverage: float = Field(
        0.9, gt=0, le=1, title="Coverage to answer", description="The share of claims that must be supported."
    )
    ask_coverage: float = Field(
        0.5, ge=0, le=1, title="Coverage to ask", description="Below this, a failed answer ends in abstention."
    )
    ask_contradicted: float = Field(
        0.25, ge=0, le=1, title="Contradictions to ask", description="With a larger share, it ends in abstention."
    )


class Approvals(Section):
    expiry_seconds: float = Field(
        24 * 3600,
        gt=0,
        le=366 * 24 * 3600,
        title="Approval expiry",
        description="After this long, a run's unanswered request is denied.",
    )


class Policy(Section):
    highest_mode: Literal["plan", "ask", "accept-edits", "accept-all"] = Field(
        "accept-all",
        title="Highest mode",
        description="No run goes past it, even one that is under way, and neither does a user's own allow rule.",
    )
    allowed_models: list[Annotated[str, AfterValidator(_model_pattern)]] = Field(
        [],
        max_length=1000,
        title="Allowed models",
        description="Names, where * stands for anything, such as lab/*. With none, every model is allowed.",
    )


class Webhook(Section):
    url_env: VariableName = Field(
        "TERRET_WEBHOOK_URL",
        title="Webhook's URL",
        description="The variable that holds a chat's incoming hook. While it is empty, nothing is sent.",
    )
    secret_env: VariableName = Field(
        "TERRET_WEBHOOK_SECRET", title="Signing secret", description="The variable that holds it."
    )
    own_requests: bool = Field(
        False,
        title="Announce every request",
        description="Also tells of those that users decide for themselves, though never of what they ask.",
    )
    show_calls: bool = Field(
        False,
        title="Quote calls",
        description="The whole channel reads the command or path that needs approvers, unless it is local-only.",
    )


class Sandbox(Section):
    variables: list[VariableName] = Field(
        [], title="Variables", description="Passed to shell commands, besides the built-in list."
    )
    programs: list[Annotated[str, AfterValidator(_absolute)]] = Field(
        [], title="Programs", description="Folders on the PATH of all but the first user, before the system's."
    )
    memory_mb: int | None = Field(
        None, ge=32, title="Memory", description="For one command, in MiB. By default, half of the machine's."
    )
    processes: int = Field(2048, ge=16, le=1 << 20, title="Processes", description="For one command, with threads.")
    output_mb: int = Field(1024, ge=1, title="Output", description="A command that prints more MiB is stopped.")


class Workspaces(Section):
    internal_hosts: list[Annotated[str, AfterValidator(_host)]] = Field(
        [], title="Internal git hosts", description="Each `host` or `host:port` may have a private address."
    )
    ca_file: Annotated[str, AfterValidator(_absolute)] | None = Field(
        None, title="Certificates", description="A PEM file that git trusts besides the system's."
    )
    per_user: int = Field(50, ge=0, title="Workspaces for each user", description="Of those under the managed root.")
    size_mb: int = Field(2048, ge=1, title="Size", description="For a repository, and again for its files, in MiB.")
    timeout_seconds: float = Field(
        900, gt=0, le=24 * 3600, title="Time limit", description="For a clone, an update or a push."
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


class Memory(Section):
    propose_after: int = Field(
        3,
        ge=0,
        le=100,
        title="Repeats before a preference is proposed",
        description="The runs, of two sessions or more, in which a user makes one correction. With 0, none is noted.",
    )


class Settings(Section):
    gateway: Gateway = Gateway()
    limits: Limits = Limits()
    oidc: Oidc = Oidc()
    servers: Servers = Servers()
    providers: list[Provider] = []
    local: Local = Local()
    agent: Agent = Agent()
    routing: Routing = Routing()
    budget: Budget = Budget()
    privacy: Privacy = Privacy()
    skills: Skills = Skills()
    research: Research = Research()
    grounding: GroundingSettings = GroundingSettings()
    memory: Memory = Memory()
    approvals: Approvals = Approvals()
    policy: Policy = Policy()
    webhook: Webhook = Webhook()
    sandbox: Sandbox = Sandbox()
    workspaces: Workspaces = Workspaces()
    telemetry: Telemetry = Telemetry()
    retention: Retention = Retention()

    @model_validator(mode="after")
    def _distinct_providers(self) -> Self:
        names = [provider.name for provider in self.providers]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise ValueError(f"providers[{index}].name: {name!r} is used twice")
            if name == "local" and self.local.model:
                raise ValueError(f"providers[{index}].name: 'local' is the name of the Ollama that [local] starts")
        return self


def settings_path() -> Path:
    return Path(os.environ.get("TERRET_CONFIG") or paths.home() / "config.toml")


def load_settings() -> Settings:
    return check_settings(read_tables(read_settings_file()))


def read_settings_file() -> bytes:
    try:
        return settings_path().read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise TerretError(Kind.INVALID, f"{settings_path()} cannot be read: {error.strerror}.") from None


def read_tables(content: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read())
    except UnicodeDecodeError:
        raise TerretError(Kind.INVALID, f"{settings_path()} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise TerretError(Kind.INVALID, f"{settings_path()} is not valid TOML: {error}") from None


def with_variables(tables: dict[str, Any]) -> dict[str, Any]:
    for variable, (table, key) in FROM_VARIABLES.items():
        if (text := os.environ.get(variable, "").strip()) and isinstance(given := tables.get(table, {}), dict):
            value = text.replace(",", " ").split() if key == "trusted_proxies" else text
            tables = tables | {table: given | {key: value}}
    return tables


def check_settings(tables: dict[str, Any], heading: str = "") -> Settings:
    try:
        return Settings.model_validate(with_variables(tables))
    except ValidationError as error:
        problems = "".join(f"\n  {_explain(problem)}" for problem in error.errors())
        raise TerretError(Kind.INVALID, (heading or f"Wrong settings in {settings_path()}:") + problems) from None


def _explain(problem: ErrorDetails) -> str:
    """Names the key and the fault, but never the value, which may be a secret."""
    location = problem["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    for variable, replaced in FROM_VARIABLES.items():
        if location[:2] == replaced and os.environ.get(variable):
            key = f"{key} (from {variable})"
    if problem["type"] == "extra_forbidden":
        known = _keys_at(location[:-1])
        close = difflib.get_close_matches(str(location[-1]).lower(), known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(known)}."
        return f"{key}: no such setting. {hint}"
    if problem["type"] == "string_pattern_mismatch":
        return f"{key}: must start with a letter or digit, and hold only those, dots, hyphens and underscores"
    if problem["type"] == "model_type":
        return f"{key}: must be a table"
    if problem["type"] == "list_type":
        return f"{key}: must be a list (a list of tables has double brackets, as in [[providers]])"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def _keys_at(location: tuple[int | str, ...]) -> list[str]:
    section: Any = Settings
    for part in location:
        section = get_args(section)[0] if isinstance(part, int) else section.model_fields[part].annotation
    return list(section.model_fields)
