# Before an upgrade, so that a failure leaves the running release alone. At an install, a bundled Postgres is not
# there until afterwards, and whichever service reaches it first migrates.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "terret.metadata" (list $ "migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  activeDeadlineSeconds: {{ int .Values.migration.deadlineSeconds }}
  template:
    metadata:
      labels:
        {{- include "terret.selector" (list $ "migrate") | nindent 8 }}
      annotations:
        # The ConfigMap still has the last release's.
        terret/config: {{ trimPrefix "\ufeff" .Values.config | toJson }}
    spec:
      {{- include "terret.pod" (list $ 10001) | nindent 6 }}
      restartPolicy: Never
      nodeSelector: {{ toJson .Values.defaults.nodeSelector }}
      tolerations: {{ toJson .Values.defaults.tolerations }}
      containers:
        - name: migrate
          {{- include "terret.image" $ | nindent 10 }}
          args: [terret, migrate]
          env:
            {{- include "terret.variables" (list $ (list "postgres")) | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.defaults.resources }}
          securityContext:
            {{- include "terret.confined" $ | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/terret, readOnly: true}
            {{- range .Values.defaults.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: settings
          downwardAPI:
            items: [{path: config.toml, fieldRef: {fieldPath: "metadata.annotations['terret/config']"}}]
        {{- range .Values.defaults.volumes }}
        - {{ toJson . }}
        {{- end }}
