{{- if not .Values.workspaces.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "terret.metadata" (list $ "workspaces") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ .Values.workspaces.accessMode }}]
  {{- with .Values.workspaces.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.workspaces.size }}}
{{- end }}
