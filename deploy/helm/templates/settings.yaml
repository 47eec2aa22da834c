apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "terret.metadata" (list $ "") | nindent 2 }}
data:
  config.toml: {{ trimPrefix "\ufeff" .Values.config | toJson }}
{{- if not .Values.existingSecret }}
---
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "terret.name" .)).data | default dict }}
{{- $keys := list "service-token" }}
{{- range $store, $_ := include "terret.stores" . | fromYaml }}
{{- $keys = append $keys (printf "%s-password" $store) }}
{{- end }}
{{- range .Values.services }}
{{- range .uses }}
{{- if regexMatch "-(token|secret)$" . }}
{{- $keys = append $keys . }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "terret.metadata" (list $ "") | nindent 2 }}
  annotations:
    # The volumes outlive the release, and are of no use without it.
    helm.sh/resource-policy: keep
data:
  {{- range uniq $keys }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
