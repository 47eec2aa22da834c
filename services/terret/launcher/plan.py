"""The processes of a stack: the command, variables and port of each."""

import json
import os
import secrets
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from terret.foundation import paths, wiring
from terret.foundation.environment import allowed_variables
from terret.foundation.errors import TerretError
from terret.foundation.private import write_private
from terret.foundation.settings import FROM_VARIABLES, Settings
from terret.launcher import local, ollama, postgres, programs
from terret.launcher.ports import HOST, Ports, host_and_port, is_listening
from terret.launcher.processes import plain_environment
from terret.launcher.state import added_note, credential_secret, owner_token, provider_secret, run_path

_PROXY_VARIABLES = ("https_proxy", "no_proxy")


@dataclass(frozen=True)
class Member:
    name: str
    command: list[str]
    port: int
    environment: dict[str, str] = field(default_factory=plain_environment, repr=False)
    input: bytes = field(default=b"", repr=False)
    stop_signal: signal.Signals = signal.SIGTERM
    before_start: Callable[[], None] = lambda: None
    # Must hold too, besides its port being open, before it counts as ready.
    is_ready: Callable[[], bool] = lambda: True
    host: str = HOST


class Plan:
    def __init__(self, settings: Settings, ports: Ports, postgres_prefix: list[str]) -> None:
        self._ports = ports
        gateway = settings.gateway
        self._listen = gateway.listen
        self._gateway_host = HOST if gateway.listen in ("0.0.0.0", "::") else gateway.listen
        self._http_port = self._reserve_http_port(settings)
        scheme = "https" if gateway.tls_cert_file else "http"
        self.direct_url = f"{scheme}://{host_and_port(self._gateway_host, self._http_port)}"
        # A browser must use the name in the certificate.
        served_itself = gateway.tls_cert_file or gateway.listen != HOST
        self.url = gateway.public_url.rstrip("/") if gateway.public_url and served_itself else self.direct_url
        self._service_ports = {
            name: [
                ports.reserve(gateway.grpc_port, "gateway.grpc_port", self._listen)
                if name == "gateway"
                else ports.reserve()
                for _ in range(settings.agent.workers if name == "agent-runtime" else 1)
            ]
            for name in wiring.SERVICES
        }
        self.servers: list[Member] = []
        self.wiring = {
            wiring.POSTGRES_URL: settings.servers.postgres_url or self._add_postgres(postgres_prefix),
            wiring.REDIS_URL: settings.servers.redis_url or self._add_redis(),
            wiring.NATS_URL: settings.servers.nats_url or self._add_nats(),
            wiring.SERVICE_TOKEN: secrets.token_urlsafe(32),
            **{
                wiring.address_variable(name): ",".join(f"{HOST}:{port}" for port in replicas)
                for name, replicas in self._service_ports.items()
            },
        }
        self._router_variables: dict[str, str] = {}
        self._webhook = settings.webhook.url_env, settings.webhook.secret_env
        self._oidc_secret = settings.oidc.client_secret_env
        self._qdrant_key = settings.servers.qdrant_api_key_env or wiring.QDRANT_KEY
        self._research_keys = settings.research.key_variables

    def services(self) -> list[Member]:
        return [self.service(name, port) for name, replicas in self._service_ports.items() for port in replicas]

    def service(self, name: str, port: int) -> Member:
        environment = plain_environment("OTEL_", "PGSSL")
        if name == "router":
            # It alone sees the whole environment, where the providers' keys and any proxy settings are.
            environment = {k: v for k, v in os.environ.items() if not k.startswith("TERRET_")} | self._router_variables
            environment = {k: v for k, v in environment.items() if k not in self._research_keys}
            environment |= {wiring.PROVIDER_SECRET: provider_secret(), wiring.ADDED_NOTE: str(added_note())}
            # numpy's pool of threads would spin on every core, for sums that are too small to share.
            environment["OPENBLAS_NUM_THREADS"] = "1"
            # Compiling its libraries again would add seconds to every start.
            environment.pop("PYTHONDONTWRITEBYTECODE", None)
        elif name == "gateway":
            environment |= {
                wiring.OWNER_TOKEN: owner_token(),
                wiring.HTTP_ADDRESS: host_and_port(self._listen, self._http_port),
            }
            environment |= {variable: value for variable, value in os.environ.items() if variable == self._oidc_secret}
        elif name == "agent-runtime":
            environment[wiring.PROGRAMS] = str(programs.tools_folder())
            environment[wiring.CREDENTIAL_SECRET] = credential_secret()
            environment["TERRET_WORKSPACE_ROOT"] = str(paths.workspace_root())
            environment[wiring.SHELL_VARIABLES] = json.dumps(allowed_variables(os.environ))
        elif name == "approval":
            environment |= {k: v for k, v in os.environ.items() if k in self._webhook or k.lower() in _PROXY_VARIABLES}
            environment[wiring.LOCAL_URL] = self.url
        elif name in ("skill", "research"):
            environment["OPENBLAS_NUM_THREADS"] = "1"
            environment |= {variable: value for variable, value in os.environ.items() if variable == self._qdrant_key}
        if name in ("research", "scientia-atlas"):
            keys = self._research_keys if name == "research" else wiring.CHANNEL_SECRETS
            environment |= {k: v for k, v in os.environ.items() if k in keys or k.lower() in _PROXY_VARIABLES}
        listen, host = (self._listen, self._gateway_host) if name == "gateway" else (HOST, HOST)
        environment |= {each: os.environ[each] for each in ("TERRET_CONFIG", *FROM_VARIABLES) if each in os.environ}
        environment |= self.wiring | {wiring.address_variable(name): host_and_port(listen, port)}
        return Member(
            name,
            [sys.executable, "-P", "-m", f"terret.{name.replace('-', '_')}"],
            port,
            environment | {"TERRET_HOME": str(paths.home()), "TERRET_CACHE": str(paths.cache())},
            is_ready=lambda: name != "gateway" or is_listening(self._http_port, host),
            host=host,
        )

    def use_ollama(self, preferred_model: str) -> None:
        """Adds the managed Ollama unless it is there, and tells the next router of it."""
        if not self._router_variables:
            port = self._ports.reserve()
            command = [str(programs.require(programs.OLLAMA)), "serve"]
            self.servers.append(Member("ollama", command, port, ollama.environment(port)))
            self._router_variables[wiring.OLLAMA_URL] = f"http://{HOST}:{port}"
        if preferred_model:
            self._router_variables[wiring.OLLAMA_MODEL] = preferred_model
        self._router_variables[wiring.OLLAMA_PULLED] = local.read_choice().model

    def _reserve_http_port(self, settings: Settings) -> int:
        try:
            return self._ports.reserve(settings.gateway.port, "gateway.port", self._listen)
        except TerretError:
            # A team's address must not move.
            if "port" in settings.gateway.model_fields_set or self._listen != HOST:
                raise
            return self._ports.reserve()

    def _add_postgres(self, prefix: list[str]) -> str:
        port = self._ports.reserve()
        self.servers.append(
            Member(
                "postgres",
                postgres.command(prefix, HOST, port),
                port,
                stop_signal=postgres.STOP_SIGNAL,
                before_start=postgres.forget_last_run,
                is_ready=postgres.is_ready,
            )
        )
        return postgres.url(f"{HOST}:{port}")

    def _add_redis(self) -> str:
        port, password = self._ports.reserve(), secrets.token_hex(24)
        # Not a file: Redis reads wildcards in its path, and starts unguarded on every interface if they match nothing.
        config = f'requirepass {password}\nsave ""\nmaxmemory 256mb\nmaxmemory-policy allkeys-lru\nlocale-collate C\n'
        command = [str(programs.require(programs.VALKEY)), "-", "--bind", HOST, "--port", str(port)]
        self.servers.append(Member("redis", command, port, input=config.encode()))
        return f"redis://:{password}@{HOST}:{port}"

    def _add_nats(self) -> str:
        port, password, config = self._ports.reserve(), secrets.token_hex(24), run_path("nats.conf")
        write_private(
            config,
            f'listen: "{HOST}:{port}"\n'
            f'authorization {{ user: terret, password: "{password}", timeout: 10 }}\n'
            'jetstream { store_dir: "nats" }\n',
        )
        self.servers.append(Member("nats", [str(programs.require(programs.NATS)), "--config", str(config)], port))
        return f"nats://terret:{password}@{HOST}:{port}"
