{{/* What differs between the bundled stores. Redis and NATS hold nothing that must last. */}}
{{- define "terret.bundled" -}}
{{- /* Ten for each replica and for the extra one of an upgrade, and some for jobs and people. */}}
{{- $connections := 50 }}
{{- range include "terret.services" . | fromYaml }}
{{- $connections = add $connections (mul 10 (add1 (ternary .autoscaling.maxReplicas .replicas .autoscaling.enabled))) }}
{{- end }}
postgres:
  user: 999
  password: POSTGRES_PASSWORD
  data: /var/lib/postgresql
  scratch: [/tmp, /var/run/postgresql, /dev/shm]
  # In steps, so that a change of replicas seldom restarts it.
  args: [postgres, -c, max_connections={{ mul 500 (add1 (div $connections 500)) }}]
  env: {POSTGRES_USER: terret, POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C}
  probe:
    exec: {command: [pg_isready, --quiet, --host, 127.0.0.1, --username, terret]}
redis:
  user: 999
  password: REDISCLI_AUTH
  scratch: [/tmp, /data]
  args:
    - sh
    - -c
    - >-
      printf 'requirepass "%s"\n' "$REDISCLI_AUTH" > /tmp/redis.conf &&
      exec redis-server /tmp/redis.conf --port 6379 --save '' --maxmemory 256mb --maxmemory-policy allkeys-lru
  probe:
    exec: {command: [sh, -c, "redis-cli -p 6379 ping | grep -q PONG"]}
nats:
  user: 10001
  password: NATS_PASSWORD
  scratch: [/tmp]
  args:
    - sh
    - -c
    - >-
      printf 'authorization { user: terret, password: "%s", timeout: 10 }\n' "$NATS_PASSWORD" > /tmp/nats.conf &&
      exec nats-server --config /tmp/nats.conf --port 4222 --http_port 8222 --jetstream --store_dir /tmp/nats
  probe:
    httpGet: {path: /healthz, port: 8222}
qdrant:
  user: 1000
  password: QDRANT__SERVICE__API_KEY
  data: /qdrant/storage
  scratch: [/tmp, /qdrant/snapshots]
  args: [./entrypoint.sh]
  env: {QDRANT__TELEMETRY_DISABLED: "true", QDRANT_INIT_FILE_PATH: /tmp/initialized}
  probe:
    httpGet: {path: /readyz, port: 6333}
{{- end }}
