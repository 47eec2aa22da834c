{{- if .Values.networkPolicy.enabled }}
{{- $stores := include "terret.stores" . | fromYaml }}
{{- $clients := dict "migrate" (list "postgres") "backup" (list "postgres") }}
{{- range $name, $service := .Values.services }}
{{- $_ := set $clients $name (concat (list "postgres" "nats" "services") $service.uses) }}
{{- end }}
{{- $services := set (include "terret.selector" (list $ "") | fromYaml) "terret/service" "true" }}
# Closes every pod of the release to all but what the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "terret.metadata" (list $ "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "terret.selector" (list $ "") | nindent 6 }}
  policyTypes: [Ingress, Egress]
{{- range $name, $uses := $clients }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "terret.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "terret.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- if eq $name "gateway" }}
    - from: {{ toJson $.Values.networkPolicy.gatewayFrom }}
      ports: [{port: 7410}, {port: 7411}]
    {{- else if has "services" $uses }}
    - from: [{podSelector: {matchLabels: {{ toJson $services }}}}]
      ports: [{port: 7411}]
    {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range $use := $uses }}
    {{- if eq $use "services" }}
    - to: [{podSelector: {matchLabels: {{ toJson $services }}}}]
      ports: [{port: 7411}]
    {{- with $.Values.telemetry.otlpEndpoint }}
    {{- $url := urlParse . }}
    - ports: [{port: {{ regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (ternary 443 80 (eq $url.scheme "https")) }}}]
    {{- end }}
    {{- else if eq $use "outside" }}
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: {{ toJson $.Values.networkPolicy.privateRanges }}}
        - ipBlock: {cidr: "2000::/3"}
    {{- else if and (hasKey $stores $use) (get $.Values $use).bundled }}
    - to: [{podSelector: {matchLabels: {{ include "terret.selector" (list $ $use) | fromYaml | toJson }}}}]
      ports: [{port: {{ get $stores $use }}}]
    {{- else if hasKey $stores $use }}
    - ports: [{port: {{ (get $.Values $use).external.port }}}]
    {{- end }}
    {{- end }}
    {{- range get $.Values.networkPolicy.egress $name | default list }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- range $store, $port := $stores }}
{{- if (get $.Values $store).bundled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "terret.metadata" (list $ $store) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "terret.selector" (list $ $store) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ $port }}}]
      from:
        {{- range $name, $uses := $clients }}
        {{- if has $store $uses }}
        - podSelector: {matchLabels: {{ include "terret.selector" (list $ $name) | fromYaml | toJson }}}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
{{- end }}
