{{/* The start of a pod's spec. Takes (list $ user-id). */}}
{{- define "terret.pod" -}}
{{- $ := first . -}}
automountServiceAccountToken: false
# Kubernetes would add variables such as TERRET_GATEWAY_PORT.
enableServiceLinks: false
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ index . 1 }}
  runAsGroup: {{ index . 1 }}
  fsGroup: {{ index . 1 }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "terret.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "terret.confined" -}}
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end }}

{{/* For a container that runs bubblewrap. */}}
{{- define "terret.sandboxing" -}}
{{- with .Values.sandbox }}
{{- if eq .mode "privileged" -}}
readOnlyRootFilesystem: true
privileged: true
{{- else -}}
{{ include "terret.confined" . }}
{{- end }}
{{- if eq .mode "userNamespace" }}
procMount: Unmasked
seccompProfile: {{ include "terret.profile" .seccompProfile }}
appArmorProfile: {{ include "terret.profile" .appArmorProfile }}
{{- end }}
{{- end }}
{{- end }}

{{- define "terret.profile" -}}
{{ if . }}{type: Localhost, localhostProfile: {{ quote . }}}{{ else }}{type: Unconfined}{{ end }}
{{- end }}

{{/* Takes (list $ variable key). */}}
{{- define "terret.fromSecret" }}
- name: {{ index . 1 }}
  valueFrom: {secretKeyRef: {name: {{ include "terret.secret" (first .) | quote }}, key: {{ last . }}}}
{{- end }}

{{/* Takes (list $ store). */}}
{{- define "terret.storeVariables" }}
{{- $ := first . }}
{{- $store := last . }}
{{- $values := get $.Values $store }}
{{- $prefix := printf "TERRET_%s" (upper $store) }}
{{- $address := printf "%s-%s:%v" (include "terret.name" $) $store (get (include "terret.stores" $ | fromYaml) $store) }}
{{- if not $values.bundled }}
- name: {{ $prefix }}_URL
  valueFrom: {secretKeyRef: {name: {{ quote $values.external.secret }}, key: url}}
{{- if eq $store "qdrant" }}
- name: TERRET_QDRANT_KEY
  valueFrom: {secretKeyRef: {name: {{ quote $values.external.secret }}, key: api-key, optional: true}}
{{- end }}
{{- else if eq $store "qdrant" }}
{{- include "terret.fromSecret" (list $ "TERRET_QDRANT_KEY" "qdrant-password") }}
- {name: TERRET_QDRANT_URL, value: "http://{{ $address }}"}
{{- else }}
{{- include "terret.fromSecret" (list $ (printf "%s_PASSWORD" $prefix) (printf "%s-password" $store)) }}
{{- $form := dict "postgres" "postgresql://terret:%s@%s/terret" "redis" "redis://:%s@%s" "nats" "nats://terret:%s@%s" }}
- {name: {{ $prefix }}_URL, value: {{ printf (get $form $store) (printf "$(%s_PASSWORD)" $prefix) $address | quote }}}
{{- end }}
{{- end }}

{{/* Takes (list $ uses). */}}
{{- define "terret.variables" -}}
{{- $ := first . -}}
- {name: TERRET_DEPLOYMENT, value: kubernetes}
- {name: TERRET_PUBLIC_URL, value: {{ include "terret.publicUrl" $ | quote }}}
{{- range last . }}
{{- if hasKey (include "terret.stores" $ | fromYaml) . }}
{{- include "terret.storeVariables" (list $ .) }}
{{- else if regexMatch "-(token|secret)$" . }}
{{- include "terret.fromSecret" (list $ (printf "TERRET_%s" (replace "-" "_" . | upper)) .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "terret.mounts" -}}
- {name: settings, mountPath: /etc/terret, readOnly: true}
- {name: files, mountPath: /var/lib/terret}
- {name: tmp, mountPath: /tmp}
{{- end }}

{{/* Takes (list $ has-workspaces). */}}
{{- define "terret.volumes" -}}
{{- $ := first . -}}
- {name: settings, configMap: {name: {{ include "terret.name" $ }}}}
- {name: tmp, emptyDir: {}}
{{- if last . }}
- name: files
  persistentVolumeClaim:
    claimName: {{ $.Values.workspaces.existingClaim | default (printf "%s-workspaces" (include "terret.name" $)) | quote }}
{{- else }}
- {name: files, emptyDir: {}}
{{- end }}
{{- end }}

{{/* Keeps the users of a ReadWriteOnce volume on one node. */}}
{{- define "terret.besideWorkspaces" -}}
podAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: kubernetes.io/hostname
      labelSelector:
        matchLabels:
          {{- include "terret.selector" (list . "") | nindent 10 }}
          terret/workspaces: "true"
{{- end }}
