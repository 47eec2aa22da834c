{{- $services := include "terret.services" . | fromYaml }}
{{- range $name, $service := $services }}
{{- $own := list $ $name }}
{{- $gateway := eq $name "gateway" }}
{{- $tls := and $gateway $.Values.gateway.tlsSecret }}
{{- $workspaces := has "workspaces" $service.uses }}
{{- $scales := and $service.autoscaling.enabled (not $.Values.paused) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "terret.metadata" $own | nindent 2 }}
spec:
  {{- if not $scales }}
  replicas: {{ ternary 0 $service.replicas $.Values.paused }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "terret.selector" $own | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "terret.selector" $own | nindent 8 }}
        terret/service: "true"
        {{- if $workspaces }}
        terret/workspaces: "true"
        {{- end }}
      annotations:
        checksum/config: {{ sha256sum $.Values.config | quote }}
        {{- with $service.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "terret.pod" (list $ 10001) | nindent 6 }}
      {{- if and $workspaces (eq $.Values.sandbox.mode "userNamespace") }}
      hostUsers: false
      {{- end }}
      terminationGracePeriodSeconds: 70
      nodeSelector: {{ toJson $service.nodeSelector }}
      tolerations: {{ toJson $service.tolerations }}
      {{- if and $workspaces (eq $.Values.workspaces.accessMode "ReadWriteOnce") }}
      affinity:
        {{- include "terret.besideWorkspaces" $ | nindent 8 }}
      {{- else }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "terret.selector" $own | nindent 14 }}
      {{- end }}
      containers:
        - name: {{ $name }}
          {{- include "terret.image" $ | nindent 10 }}
          args: [python, -P, -m, terret.{{ replace "-" "_" $name }}]
          ports:
            - {name: grpc, containerPort: 7411}
            {{- if $gateway }}
            - {name: http, containerPort: 7410}
            {{- end }}
          envFrom:
            {{- range $service.envFromSecrets }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          env:
            {{- include "terret.variables" (list $ (concat (list "postgres" "nats" "service-token") $service.uses)) | nindent 12 }}
            {{- range $peer, $_ := $services }}
            - name: TERRET_{{ replace "-" "_" $peer | upper }}_ADDRESS
              value: {{ ternary "0.0.0.0" (printf "%s-%s" (include "terret.name" $) $peer) (eq $peer $name) }}:7411
            {{- end }}
            {{- if $gateway }}
            - {name: TERRET_HTTP_ADDRESS, value: "0.0.0.0:7410"}
            - {name: TERRET_TRUSTED_PROXIES, value: {{ join "," $.Values.gateway.trustedProxies | quote }}}
            {{- end }}
            {{- if $tls }}
            - {name: TERRET_TLS_CERT_FILE, value: /etc/terret-tls/tls.crt}
            - {name: TERRET_TLS_KEY_FILE, value: /etc/terret-tls/tls.key}
            {{- end }}
            {{- with $.Values.telemetry.otlpEndpoint }}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
            {{- end }}
            {{- range $variable, $value := $service.env }}
            - {name: {{ quote $variable }}, value: {{ quote $value }}}
            {{- end }}
          {{- /* The kubelet's gRPC probe has no TLS. Only readiness depends on Postgres. */}}
          {{- $alive := ternary "tcpSocket: {port: 7410}" "grpc: {port: 7411, service: alive}" (not (empty $tls)) }}
          startupProbe:
            {{ $alive }}
            periodSeconds: 2
            timeoutSeconds: 2
            # It may be waiting for a migration.
            failureThreshold: {{ div $.Values.migration.deadlineSeconds 2 }}
          livenessProbe:
            {{ $alive }}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            {{- if $gateway }}
            httpGet: {path: /healthz, port: 7410, scheme: {{ if $tls }}HTTPS{{ else }}HTTP{{ end }}}
            {{- else }}
            grpc: {port: 7411}
            {{- end }}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Callers learn a moment late that it is going.
            preStop: {sleep: {seconds: 5}}
          resources: {{ toJson $service.resources }}
          securityContext:
            {{- include (ternary "terret.sandboxing" "terret.confined" $workspaces) $ | nindent 12 }}
          volumeMounts:
            {{- include "terret.mounts" $ | nindent 12 }}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/terret-tls, readOnly: true}
            {{- end }}
            {{- range $service.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "terret.volumes" (list $ $workspaces) | nindent 8 }}
        {{- with $tls }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range $service.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "terret.metadata" $own | nindent 2 }}
  {{- if $gateway }}
  annotations: {{ toJson $.Values.gateway.serviceAnnotations }}
  {{- end }}
spec:
  {{- if $gateway }}
  type: {{ $.Values.gateway.serviceType }}
  {{- else }}
  # Its name has each replica's address, so that a caller spreads its calls and not just its one connection.
  clusterIP: None
  {{- end }}
  selector:
    {{- include "terret.selector" $own | nindent 4 }}
  ports:
    - {name: grpc, port: 7411{{ if not $tls }}, appProtocol: kubernetes.io/h2c{{ end }}}
    {{- if $gateway }}
    - {name: http, port: 7410{{ if $tls }}, appProtocol: https{{ end }}}
    {{- end }}
{{- if $scales }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "terret.metadata" $own | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "terret.name" $ }}-{{ $name }}}
  minReplicas: {{ $service.replicas }}
  maxReplicas: {{ $service.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $service.autoscaling.targetCPUUtilization }}}
  behavior:
    # A replica that goes cuts off its long commands and streams.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
{{- end }}
{{- if $service.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "terret.metadata" $own | nindent 2 }}
spec:
  maxUnavailable: {{ $service.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "terret.selector" $own | nindent 6 }}
{{- end }}
{{- end }}
