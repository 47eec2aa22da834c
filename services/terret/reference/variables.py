"""What each environment variable means. A test fails when the code has one of Terret's own that is not here."""

VARIABLES = {
    "Folders and files": {
        "TERRET_HOME": "Settings and data, by default `~/.terret`. Several homes can run side by side.",
        "TERRET_CACHE": "Downloaded programs and models, shared between homes. By default, `~/.cache/terret`.",
        "TERRET_CONFIG": "The settings file, by default `$TERRET_HOME/config.toml`.",
        "TERRET_WORKSPACE_ROOT": "Holds the workspaces that Terret clones. By default, `$TERRET_HOME/workspaces`.",
        "TERRET_SKILL_FOLDERS": "The folders of skills that the command syncs, separated by `:`. By default, "
        "`~/.agents/skills:~/.claude/skills`. Empty syncs none. A team's server gets them only if this is set.",
    },
    "For the command and the Python client": {
        "TERRET_URL TERRET_TOKEN": "Another gateway and its token, which come before what `terret login` stored. "
        "`TERRET_URL=local` is the local stack.",
        "TERRET_CA_FILE": "A PEM file that is trusted for that gateway, besides the system's.",
        "TERRET_ALLOW_HTTP": "With `1`, plain HTTP is allowed beyond loopback.",
        "TERRET_DEBUG": "Prints a traceback for an error.",
        "NO_COLOR": "Turns colour off.",
    },
    "Secrets of outside services": {
        "TERRET_OIDC_CLIENT_SECRET": "For the gateway, unless `oidc.client_secret_env` names another.",
        "TERRET_WEBHOOK_URL TERRET_WEBHOOK_SECRET": "For approval, unless `[webhook]` names others.",
        "TERRET_ZENODO_TOKEN": "For scientia-atlas, like the next four. With `deposit:write` and `deposit:actions`.",
        "TERRET_GITHUB_TOKEN": "A token that may write the repository's contents.",
        "TERRET_MASTODON_TOKEN": "A token with `read:accounts`, `read:statuses` and `write:statuses`.",
        "TERRET_BLUESKY_PASSWORD": "An app password.",
        "TERRET_DISCORD_WEBHOOK": "A webhook's URL. Only its id and token are used.",
    },
    "Set for each service by `terret up`, Compose or the chart": {
        "TERRET_POSTGRES_URL TERRET_NATS_URL TERRET_REDIS_URL": "The servers.",
        "TERRET_QDRANT_KEY": "Qdrant's key, unless `servers.qdrant_api_key_env` names another variable.",
        "TERRET_<SERVICE>_ADDRESS": "A service's own is the host and port on which it serves gRPC. Another's is a DNS "
        "name that has each replica's address, or several IPv4 addresses with commas.",
        "TERRET_HTTP_ADDRESS": "The host and port on which the gateway serves HTTP.",
        "TERRET_SERVICE_TOKEN": "The credential that services show to each other.",
        "TERRET_OWNER_TOKEN": "The first user's token, of at least 20 characters.",
        "TERRET_PROVIDER_SECRET": "Encrypts the keys of added providers. Every router needs the same one, for good.",
        "TERRET_CREDENTIAL_SECRET": "Encrypts users' credentials. Every agent-runtime needs the same, for good.",
        "TERRET_OLLAMA_URL TERRET_OLLAMA_MODEL TERRET_OLLAMA_PULLED": "The managed Ollama, the model to prefer there, "
        "and the one that was pulled last.",
        "TERRET_ADDED_NOTE": "A file that the router keeps in place while there are added providers.",
        "TERRET_LOCAL_URL": "Where links lead while `gateway.public_url` is not set.",
        "TERRET_PROGRAMS": "A folder with bwrap, rg and git, which agent-runtime searches before `PATH`.",
        "TERRET_SHELL_VARIABLES": "As JSON, the variables of the shell that started the stack which commands may have.",
        "TERRET_DEPLOYMENT": "`compose` or `kubernetes`. A service then waits three minutes for Postgres, and errors "
        "name that tool's commands.",
        "TERRET_HEALTH_FILE": "A file that the service touches every 5 s while it reaches Postgres.",
    },
    "In Compose's `.env`": {
        "TERRET_BIND": "The host address on which the gateway is published, by default `127.0.0.1`.",
        "TERRET_PORT TERRET_GRPC_PORT": "The published ports, by default 7410 and 7411.",
        "TERRET_REPLICAS": "Of each service but the gateway, up to 6. For more gateways, replace its `ports` with "
        "a proxy.",
        "TERRET_HOST_OLLAMA": "Where to look for your own Ollama, by default `http://host.docker.internal:11434`.",
        "TERRET_APPARMOR": "agent-runtime's AppArmor profile, by default `unconfined`.",
        "TERRET_OTLP_ENDPOINT TERRET_METRICS_EXPORTER": "A collector, and `none` where it takes no metrics.",
        "TERRET_PROJECTS TERRET_SETTINGS TERRET_UID TERRET_GID": "The folders of projects and of settings, and whose "
        "they are. `deploy/setup.sh` writes them.",
        "TERRET_POSTGRES_PASSWORD TERRET_NATS_PASSWORD TERRET_REDIS_PASSWORD": "`deploy/setup.sh` generates each once.",
    },
    "OpenTelemetry": {
        "OTEL_EXPORTER_OTLP_ENDPOINT": "The collector, where `telemetry.otlp_endpoint` is not set.",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "A whole URL for one signal. It "
        "comes before the setting.",
        "OTEL_TRACES_EXPORTER OTEL_METRICS_EXPORTER": "`none` turns one signal off.",
        "OTEL_EXPORTER_OTLP_HEADERS OTEL_EXPORTER_OTLP_CERTIFICATE": "As in any OpenTelemetry SDK.",
        "OTEL_EXPORTER_OTLP_COMPRESSION OTEL_EXPORTER_OTLP_TIMEOUT": "As in any OpenTelemetry SDK.",
        "OTEL_TRACES_SAMPLER OTEL_TRACES_SAMPLER_ARG": "The default keeps every trace, unless the client's "
        "`traceparent` says not to.",
        "OTEL_METRIC_EXPORT_INTERVAL OTEL_BSP_SCHEDULE_DELAY": "By default, 60000 and 1000 milliseconds.",
        "OTEL_RESOURCE_ATTRIBUTES": "Adds to the resource. `service.name` is always the service, and "
        "`service.instance.id` its host and pid.",
    },
}
