{{- with .Values.ingress }}
{{- if .enabled }}
{{- $secure := ternary "S" "" (not (empty $.Values.gateway.tlsSecret)) }}
{{- range $port, $host := dict "http" .host "grpc" .grpcHost }}
{{- if $host }}
{{- $ingress := $.Values.ingress }}
{{- /* An event stream must not be buffered, and stays open for hours. The gateway has size limits of its own. */}}
{{- $annotations := dict
  "nginx.ingress.kubernetes.io/backend-protocol" (print (upper $port) $secure)
  "nginx.ingress.kubernetes.io/proxy-buffering" "off"
  "nginx.ingress.kubernetes.io/proxy-request-buffering" "off"
  "nginx.ingress.kubernetes.io/proxy-read-timeout" "3600"
  "nginx.ingress.kubernetes.io/proxy-send-timeout" "3600"
  "nginx.ingress.kubernetes.io/proxy-body-size" "64m"
}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "terret.metadata" (list $ $port) | nindent 2 }}
  annotations:
    {{- mergeOverwrite $annotations (ternary $ingress.annotations $ingress.grpcAnnotations (eq $port "http")) | toYaml | nindent 4 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls: [{hosts: [{{ quote $host }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "terret.name" $ }}-gateway, port: {name: {{ $port }}}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
