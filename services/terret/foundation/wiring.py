"""What a service is told by whatever starts it: addresses and secrets, in environment variables."""

import os

from terret.foundation.errors import Kind, TerretError

POSTGRES_URL = "TERRET_POSTGRES_URL"
REDIS_URL = "TERRET_REDIS_URL"
NATS_URL = "TERRET_NATS_URL"
# Services show it to each other.
SERVICE_TOKEN = "TERRET_SERVICE_TOKEN"
# For the gateway: the first user's token, and the host:port on which to serve HTTP.
OWNER_TOKEN = "TERRET_OWNER_TOKEN"
HTTP_ADDRESS = "TERRET_HTTP_ADDRESS"
# For approval: where the dashboard is, for links, while gateway.public_url is not set.
LOCAL_URL = "TERRET_LOCAL_URL"
# For the router: the managed Ollama, where there is one, and the name there of the model to prefer.
OLLAMA_URL = "TERRET_OLLAMA_URL"
OLLAMA_MODEL = "TERRET_OLLAMA_MODEL"
# For the router: the name there of the model that was pulled last, which need not be a default.
OLLAMA_PULLED = "TERRET_OLLAMA_PULLED"
# For the router: what the keys of added providers are encrypted under. Every replica needs the same, for good.
PROVIDER_SECRET = "TERRET_PROVIDER_SECRET"
# For the router: a file that it keeps in place while there are added providers, for the launcher to see.
ADDED_NOTE = "TERRET_ADDED_NOTE"
# For agent-runtime: a folder with the programs that the launcher installed (bwrap, rg, git), searched before PATH.
PROGRAMS = "TERRET_PROGRAMS"
# For agent-runtime, as JSON: the allow-listed variables of the shell that started the stack.
SHELL_VARIABLES = "TERRET_SHELL_VARIABLES"
# For agent-runtime: what users' git credentials are encrypted under. Every replica needs the same, for good.
CREDENTIAL_SECRET = "TERRET_CREDENTIAL_SECRET"
# For skill and research: the Qdrant server's key, unless the settings name another variable.
QDRANT_KEY = "TERRET_QDRANT_KEY"
# For scientia-atlas: the secrets of the channels that it publishes on.
CHANNEL_SECRETS = ZENODO_TOKEN, GITHUB_TOKEN, MASTODON_TOKEN, BLUESKY_PASSWORD, DISCORD_WEBHOOK = (
    "TERRET_ZENODO_TOKEN",
    "TERRET_GITHUB_TOKEN",
    "TERRET_MASTODON_TOKEN",
    "TERRET_BLUESKY_PASSWORD",
    "TERRET_DISCORD_WEBHOOK",
)
# In containers: "compose" or "kubernetes".
DEPLOYMENT = "TERRET_DEPLOYMENT"
# In containers: a file that a service touches while it is healthy, so that a check need not start Python.
HEALTH_FILE = "TERRET_HEALTH_FILE"

# The user whom TERRET_OWNER_TOKEN is for, and the only one of a local stack.
FIRST_USER = "owner"

SERVICES = ("gateway", "agent-runtime", "router", "approval", "skill", "research", "scientia-atlas")


def address_variable(service: str) -> str:
    """Holds the host:port of a service's gRPC server. The gateway's is the public one.

    A service listens on its own. For its callers, it may list several replicas' IPv4 addresses, with commas, or give
    a DNS name that has the address of each.
    """
    return f"TERRET_{service.upper().replace('-', '_')}_ADDRESS"


def deployment() -> str:
    """Empty under `terret up`."""
    return os.environ.get(DEPLOYMENT, "")


def require(variable: str) -> str:
    if value := os.environ.get(variable):
        return value
    whence = "See docs/deployment.md." if deployment() else "`terret up` sets it for the services that it starts."
    raise TerretError(Kind.INVALID, f"{variable} is not set. {whence}")
