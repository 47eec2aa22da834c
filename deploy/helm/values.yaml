# See docs/deployment.md. values.schema.json refuses any key that is not here.

image:
  # No image is published. Build deploy/Dockerfile and name where you pushed it, or load it on the nodes by this name.
  repository: terret
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of config.toml, as in: --set-file config=config.toml
config: ""
# Where people reach Terret. With an ingress, it is that host by default.
publicUrl: ""
# A Secret of your own in place of the one that the chart generates. Its keys are service-token, owner-token (20
# characters or more), provider-secret and credential-secret, which must never change, and for each bundled store
# postgres-password, redis-password, nats-password and qdrant-password, of letters and digits since they go in URLs.
existingSecret: ""
# Scales every service to nothing, as a restore needs.
paused: false

# For every service. An entry under `services` takes the same keys, and wins.
defaults:
  replicas: 2
  autoscaling:
    enabled: false
    # It scales between `replicas` and this.
    maxReplicas: 6
    targetCPUUtilization: 70
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}
  # Names of Secrets, each of whose keys becomes a variable: providers' keys for the router, for example.
  envFromSecrets: []
  env: {}
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

# `uses` says which secrets a service gets and what it may connect to, besides Postgres, NATS and the other services.
services:
  gateway:
    uses: [owner-token, redis, outside]
  agent-runtime:
    uses: [credential-secret, workspaces, outside]
    # The model's commands run in these pods.
    resources:
      requests: {cpu: 500m, memory: 1Gi}
      limits: {memory: 8Gi}
  router:
    uses: [provider-secret, redis, outside]
    resources:
      requests: {memory: 384Mi}
      limits: {memory: 2Gi}
  approval:
    uses: [outside]
  skill:
    uses: [qdrant]
    resources:
      requests: {memory: 384Mi}
      limits: {memory: 2Gi}
  research:
    uses: [qdrant, redis, outside]
    resources:
      requests: {memory: 384Mi}
      limits: {memory: 2Gi}
  scientia-atlas:
    uses: [outside]

sandbox:
  # userNamespace, privileged or none. docs/deployment.md compares them.
  mode: userNamespace
  # deploy/seccomp.json's path under each node's seccomp folder. Without it, agent-runtime has no filter.
  seccompProfile: ""
  # The name of a profile that is loaded on each node, such as deploy/apparmor's.
  appArmorProfile: ""

# One volume, which all of agent-runtime's replicas share.
workspaces:
  existingClaim: ""
  # With ReadWriteOnce, which every cluster has, they keep to one node. ReadWriteMany spreads them.
  accessMode: ReadWriteOnce
  storageClass: ""
  size: 50Gi

gateway:
  serviceType: ClusterIP
  serviceAnnotations: {}
  # A kubernetes.io/tls Secret, with which the gateway itself serves TLS.
  tlsSecret: ""
  # Whose X-Forwarded-For gives a client's address: the ingress controller's pods, as CIDRs.
  trustedProxies: []

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # Serve without tlsSecret, where something before the ingress ends TLS.
  tlsElsewhere: false
  annotations: {}
  # A second host, for the public gRPC API.
  grpcHost: ""
  grpcAnnotations: {}

networkPolicy:
  enabled: true
  # Who may connect to the gateway, as NetworkPolicy peers. Empty is anyone.
  gatewayFrom: []
  # `outside` is every address but these. A command with the network open has agent-runtime's reach.
  privateRanges: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 169.254.0.0/16]
  # More egress rules by service, for a model server, git host or identity provider at a private address.
  egress: {}

telemetry:
  # An OTLP/HTTP collector, such as http://collector.monitoring:4318
  otlpEndpoint: ""

migration:
  # The job fails after this long.
  deadlineSeconds: 3600

backup:
  # A pod that waits for `kubectl exec`.
  enabled: false

# A store is bundled, as one pod, or is your own. Then `external.secret` names a Secret with its URL under the key
# `url`, and the network policies open `external.port`.
postgres:
  bundled: true
  image: postgres:18
  storageClass: ""
  size: 20Gi
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}
  external: {secret: "", port: 5432}

redis:
  bundled: true
  image: redis:8-alpine
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 384Mi}
  external: {secret: "", port: 6379}

nats:
  bundled: true
  image: nats:2.12-alpine
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  external: {secret: "", port: 4222}

qdrant:
  bundled: true
  image: qdrant/qdrant:v1.19.2-unprivileged
  storageClass: ""
  size: 10Gi
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  # Its Secret may also have `api-key`.
  external: {secret: "", port: 6333}
