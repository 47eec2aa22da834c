{{/* Short enough for the longest suffix, and for a StatefulSet's revision label. */}}
{{- define "terret.name" -}}
{{- ternary .Release.Name (printf "%s-terret" .Release.Name) (contains "terret" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* These two take (list $ component). Without a component, the selector picks every pod of the release. */}}
{{- define "terret.selector" -}}
app.kubernetes.io/name: terret
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "terret.metadata" -}}
{{- $ := first . -}}
name: {{ include "terret.name" $ }}{{ with last . }}-{{ . }}{{ end }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "terret.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{- define "terret.secret" -}}
{{ .Values.existingSecret | default (include "terret.name" .) }}
{{- end }}

{{- define "terret.publicUrl" -}}
{{ .Values.publicUrl | default (ternary (printf "https://%s" .Values.ingress.host) "" .Values.ingress.enabled) }}
{{- end }}

{{/* Each service's values over the defaults. */}}
{{- define "terret.services" -}}
{{- range $name, $own := .Values.services }}
{{ $name }}: {{ mergeOverwrite (deepCopy $.Values.defaults) $own | toJson }}
{{- end }}
{{- end }}

{{- define "terret.stores" -}}
{postgres: 5432, redis: 6379, nats: 4222, qdrant: 6333}
{{- end }}
