{{- if .Values.backup.enabled }}
{{- $own := list $ "backup" }}
{{- $runtime := get (include "terret.services" . | fromYaml) "agent-runtime" }}
{{- $uses := list "postgres" }}
{{- range .Values.services }}
{{- range .uses }}
{{- if hasSuffix "-secret" . }}
{{- $uses = append $uses . }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "terret.metadata" $own | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "terret.selector" $own | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "terret.selector" $own | nindent 8 }}
        terret/workspaces: "true"
    spec:
      {{- include "terret.pod" (list $ 10001) | nindent 6 }}
      nodeSelector: {{ toJson $runtime.nodeSelector }}
      tolerations: {{ toJson $runtime.tolerations }}
      {{- if eq .Values.workspaces.accessMode "ReadWriteOnce" }}
      affinity:
        {{- include "terret.besideWorkspaces" $ | nindent 8 }}
      {{- end }}
      containers:
        - name: backup
          {{- include "terret.image" $ | nindent 10 }}
          args: [sleep, infinity]
          env:
            {{- include "terret.variables" (list $ (uniq $uses)) | nindent 12 }}
          resources: {{ toJson .Values.defaults.resources }}
          securityContext:
            {{- include "terret.confined" $ | nindent 12 }}
          volumeMounts:
            {{- include "terret.mounts" $ | nindent 12 }}
            {{- range .Values.defaults.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "terret.volumes" (list $ true) | nindent 8 }}
        {{- range .Values.defaults.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
