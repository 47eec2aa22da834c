# Run `deploy/setup.sh ~/projects` once, and then `docker compose up -d`. See docs/deployment.md.
name: terret

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 10m, max-file: "3"}}

x-terret: &terret
  <<: *confined
  image: terret:local
  # `migrate` builds it.
  pull_policy: never
  user: ${TERRET_UID:?run deploy/setup.sh FOLDER first}:${TERRET_GID:?run deploy/setup.sh FOLDER first}
  tmpfs: ["/tmp:mode=1777", "/var/lib/terret:mode=1777"]
  volumes:
    - &settings
      type: bind
      source: ${TERRET_SETTINGS:?run deploy/setup.sh FOLDER first}
      target: /etc/terret
      read_only: true
      bind: {create_host_path: false}

x-service: &service
  <<: *terret
  networks: [default, stores]
  extra_hosts: ["host.docker.internal:host-gateway"]
  deploy: {replicas: "${TERRET_REPLICAS:-1}"}
  # Work in progress has 25 s to finish.
  stop_grace_period: 60s
  depends_on: &started
    migrate: {condition: service_completed_successfully}
    nats: {condition: service_healthy}
  healthcheck:
    test: [CMD-SHELL, 'find "$$TERRET_HEALTH_FILE" -newermt "20 seconds ago" | grep -q .']
    interval: 10s
    start_period: 2m

x-database: &database
  TERRET_DEPLOYMENT: compose
  TERRET_POSTGRES_URL: postgresql://terret:${TERRET_POSTGRES_PASSWORD:?run deploy/setup.sh FOLDER first}@postgres:5432/terret

# A name has the address of each replica. A service's own variable is where it listens.
x-wiring: &wiring
  <<: *database
  TERRET_NATS_URL: nats://terret:${TERRET_NATS_PASSWORD:?run deploy/setup.sh FOLDER first}@nats:4222
  TERRET_SERVICE_TOKEN: ${TERRET_SERVICE_TOKEN:?run deploy/setup.sh FOLDER first}
  TERRET_AGENT_RUNTIME_ADDRESS: agent-runtime:7411
  TERRET_ROUTER_ADDRESS: router:7411
  TERRET_APPROVAL_ADDRESS: approval:7411
  TERRET_SKILL_ADDRESS: skill:7411
  TERRET_RESEARCH_ADDRESS: research:7411
  TERRET_SCIENTIA_ATLAS_ADDRESS: scientia-atlas:7411
  TERRET_QDRANT_URL: http://qdrant:6333
  TERRET_PUBLIC_URL: ${TERRET_PUBLIC_URL:-}
  TERRET_HEALTH_FILE: /tmp/healthy
  OTEL_EXPORTER_OTLP_ENDPOINT: ${TERRET_OTLP_ENDPOINT:-}
  OTEL_METRICS_EXPORTER: ${TERRET_METRICS_EXPORTER:-otlp}

x-secrets:
  - &redis
    TERRET_REDIS_URL: redis://:${TERRET_REDIS_PASSWORD:?run deploy/setup.sh FOLDER first}@redis:6379
  - &providers
    TERRET_PROVIDER_SECRET: ${TERRET_PROVIDER_SECRET:?run deploy/setup.sh FOLDER first}
  - &credentials
    TERRET_CREDENTIAL_SECRET: ${TERRET_CREDENTIAL_SECRET:?run deploy/setup.sh FOLDER first}

services:
  gateway:
    <<: *service
    command: [python, -P, -m, terret.gateway]
    # A published port leads to one container.
    deploy: {replicas: 1}
    ports:
      - ${TERRET_BIND:-127.0.0.1}:${TERRET_PORT:-7410}:${TERRET_PORT:-7410}
      - ${TERRET_BIND:-127.0.0.1}:${TERRET_GRPC_PORT:-7411}:7411
    depends_on:
      <<: *started
      redis: {condition: service_healthy}
    env_file: [{path: .env.gateway, required: false}]
    environment:
      <<: [*wiring, *redis]
      TERRET_GATEWAY_ADDRESS: 0.0.0.0:7411
      TERRET_HTTP_ADDRESS: 0.0.0.0:${TERRET_PORT:-7410}
      TERRET_OWNER_TOKEN: ${TERRET_OWNER_TOKEN:?run deploy/setup.sh FOLDER first}
      # For `docker compose exec gateway terret ...`.
      TERRET_URL: http://127.0.0.1:${TERRET_PORT:-7410}
      TERRET_TOKEN: ${TERRET_OWNER_TOKEN:-}
    volumes:
      - &own-settings
        <<: *settings
        read_only: false

  agent-runtime:
    <<: *service
    command: [python, -P, -m, terret.agent_runtime]
    # What bubblewrap needs. It still has no capabilities. See docs/deployment.md.
    security_opt:
      - no-new-privileges:true
      - seccomp=./deploy/seccomp.json
      - apparmor=${TERRET_APPARMOR:-unconfined}
      - systempaths=unconfined
    pids_limit: 16384
    environment:
      <<: [*wiring, *credentials]
      TERRET_AGENT_RUNTIME_ADDRESS: 0.0.0.0:7411
    tmpfs: ["/tmp:mode=1777,exec"]
    volumes:
      - *settings
      - files:/var/lib/terret
      # At its own path, so that paths in messages, virtual environments and git worktrees hold on both sides.
      - type: bind
        source: ${TERRET_PROJECTS:?run deploy/setup.sh FOLDER first}
        target: ${TERRET_PROJECTS:?run deploy/setup.sh FOLDER first}
        bind: {create_host_path: false}

  router:
    <<: *service
    command: [python, -P, -m, terret.router]
    networks: [default, stores, models]
    depends_on:
      <<: *started
      redis: {condition: service_healthy}
    env_file: [{path: .env.router, required: false}]
    environment:
      <<: [*wiring, *redis, *providers]
      TERRET_ROUTER_ADDRESS: 0.0.0.0:7411
      OLLAMA_HOST: ${TERRET_HOST_OLLAMA:-http://host.docker.internal:11434}
      TERRET_OLLAMA_URL: ${TERRET_OLLAMA_MODEL:+http://ollama:11434}
      TERRET_OLLAMA_MODEL: ${TERRET_OLLAMA_MODEL:-}

  approval:
    <<: *service
    command: [python, -P, -m, terret.approval]
    env_file: [{path: .env.approval, required: false}]
    environment:
      <<: *wiring
      TERRET_APPROVAL_ADDRESS: 0.0.0.0:7411
      TERRET_LOCAL_URL: http://127.0.0.1:${TERRET_PORT:-7410}

  skill:
    <<: *service
    command: [python, -P, -m, terret.skill]
    networks: [default, stores, index]
    depends_on:
      <<: *started
      qdrant: {condition: service_started}
    environment:
      <<: *wiring
      TERRET_SKILL_ADDRESS: 0.0.0.0:7411
      TERRET_QDRANT_KEY: ${TERRET_QDRANT_KEY:?run deploy/setup.sh FOLDER first}

  research:
    <<: *service
    command: [python, -P, -m, terret.research]
    networks: [default, stores, index]
    depends_on:
      <<: *started
      redis: {condition: service_healthy}
      qdrant: {condition: service_started}
    env_file: [{path: .env.research, required: false}]
    environment:
      <<: [*wiring, *redis]
      TERRET_RESEARCH_ADDRESS: 0.0.0.0:7411
      TERRET_QDRANT_KEY: ${TERRET_QDRANT_KEY:?run deploy/setup.sh FOLDER first}

  scientia-atlas:
    <<: *service
    command: [python, -P, -m, terret.scientia_atlas]
    env_file: [{path: .env.atlas, required: false}]
    environment:
      <<: *wiring
      TERRET_SCIENTIA_ATLAS_ADDRESS: 0.0.0.0:7411

  migrate:
    <<: *terret
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: {USER_ID: "${TERRET_UID:-}", GROUP_ID: "${TERRET_GID:-}"}
    pull_policy: build
    command: [terret, migrate]
    restart: "no"
    networks: [stores]
    depends_on:
      postgres: {condition: service_healthy}
    environment: *database

  # docker compose run --rm -T backup terret backup - > FILE
  backup:
    <<: *terret
    profiles: [backup]
    restart: "no"
    networks: [stores]
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      <<: [*database, *providers, *credentials]
    tmpfs: ["/tmp:mode=1777"]
    volumes: [*own-settings, "files:/var/lib/terret"]

  postgres:
    <<: *confined
    image: postgres:18
    user: postgres
    # Each replica of a service opens up to ten.
    command: [postgres, -c, max_connections=300]
    networks: [stores]
    shm_size: 256m
    stop_grace_period: 60s
    environment:
      POSTGRES_USER: terret
      POSTGRES_PASSWORD: ${TERRET_POSTGRES_PASSWORD:?run deploy/setup.sh FOLDER first}
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, which the server that sets a new database up does not serve.
      test: [CMD, pg_isready, --quiet, --host, 127.0.0.1, --username, terret]
      interval: 5s
      start_period: 2m

  # Redis and NATS hold nothing that must last. Their passwords go in files, since any user can read a command line.
  redis:
    <<: *confined
    image: redis:8-alpine
    user: redis
    command:
      - sh
      - -c
      - >-
        printf 'requirepass "%s"\n' "$$REDISCLI_AUTH" > /tmp/redis.conf &&
        exec redis-server /tmp/redis.conf --port 6379 --save '' --maxmemory 256mb --maxmemory-policy allkeys-lru
    networks: [stores]
    environment:
      REDISCLI_AUTH: ${TERRET_REDIS_PASSWORD:?run deploy/setup.sh FOLDER first}
    tmpfs: ["/tmp:mode=1777", "/data:mode=1777"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s

  nats:
    <<: *confined
    image: nats:2.12-alpine
    user: "10001:10001"
    command:
      - sh
      - -c
      - >-
        printf 'authorization { user: terret, password: "%s", timeout: 10 }\n' "$$NATS_PASSWORD" > /tmp/nats.conf &&
        exec nats-server --config /tmp/nats.conf --port 4222 --http_port 8222 --jetstream --store_dir /tmp/nats
    networks: [stores]
    environment:
      NATS_PASSWORD: ${TERRET_NATS_PASSWORD:?run deploy/setup.sh FOLDER first}
    tmpfs: ["/tmp:mode=1777"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s

  qdrant:
    <<: *confined
    image: qdrant/qdrant:v1.19.2-unprivileged
    networks: [index]
    environment:
      QDRANT__SERVICE__API_KEY: ${TERRET_QDRANT_KEY:?run deploy/setup.sh FOLDER first}
      QDRANT__TELEMETRY_DISABLED: "true"
      QDRANT_INIT_FILE_PATH: /tmp/initialized
    tmpfs: ["/tmp:mode=1777", "/qdrant/snapshots:mode=1777"]
    volumes: ["qdrant:/qdrant/storage"]
    healthcheck:
      # The image has bash, but no HTTP client.
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/6333"]
      interval: 10s
      start_period: 1m

  ollama:
    <<: *confined
    profiles: [ollama]
    image: &ollama ollama/ollama:0.35.1
    # It has no password, so only the router can reach it.
    networks: [models]
    environment: {OLLAMA_NO_CLOUD: "1"}
    read_only: false
    volumes: ["ollama:/root/.ollama"]
    healthcheck:
      test: [CMD, ollama, list]
      interval: 10s
      start_period: 1m

  ollama-pull:
    profiles: [ollama]
    image: *ollama
    cap_drop: [ALL]
    networks: [models]
    depends_on:
      ollama: {condition: service_healthy}
    environment: {OLLAMA_HOST: "ollama:11434", MODEL: "${TERRET_OLLAMA_MODEL:-}"}
    entrypoint: [sh, -c, 'exec ollama pull "$${MODEL:?set TERRET_OLLAMA_MODEL in .env, as in qwen3:8b}"']

  jaeger:
    <<: *confined
    profiles: [traces]
    image: jaegertracing/jaeger:2.21.0

networks:
  default: {}
  stores: {internal: true}
  index: {internal: true}
  models: {}

volumes:
  postgres: {}
  qdrant: {}
  # Snapshots for undo, and the workspaces that were made from git.
  files: {}
  ollama: {}
