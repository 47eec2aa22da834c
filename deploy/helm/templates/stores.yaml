{{- range $name, $port := include "terret.stores" . | fromYaml }}
{{- $values := get $.Values $name }}
{{- if $values.bundled }}
{{- $own := list $ $name }}
{{- $store := get (include "terret.bundled" $ | fromYaml) $name }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "terret.metadata" $own | nindent 2 }}
spec:
  serviceName: {{ include "terret.name" $ }}-{{ $name }}
  replicas: 1
  selector:
    matchLabels:
      {{- include "terret.selector" $own | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "terret.selector" $own | nindent 8 }}
    spec:
      {{- include "terret.pod" (list $ $store.user) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      nodeSelector: {{ toJson $.Values.defaults.nodeSelector }}
      tolerations: {{ toJson $.Values.defaults.tolerations }}
      containers:
        - name: {{ $name }}
          image: {{ quote $values.image }}
          args: {{ toJson $store.args }}
          ports: [{containerPort: {{ $port }}}]
          env:
            {{- include "terret.fromSecret" (list $ $store.password (printf "%s-password" $name)) | trim | nindent 12 }}
            {{- range $variable, $value := $store.env }}
            - {name: {{ $variable }}, value: {{ quote $value }}}
            {{- end }}
          startupProbe: {{ merge (dict "periodSeconds" 2 "timeoutSeconds" 5 "failureThreshold" 900) $store.probe | toJson }}
          livenessProbe: {{ merge (dict "timeoutSeconds" 5 "failureThreshold" 30) $store.probe | toJson }}
          readinessProbe: {{ merge (dict "timeoutSeconds" 5) $store.probe | toJson }}
          resources: {{ toJson $values.resources }}
          securityContext:
            {{- include "terret.confined" $ | nindent 12 }}
          volumeMounts:
            {{- range $store.scratch }}
            - {name: {{ base . }}-scratch, mountPath: {{ . }}}
            {{- end }}
            {{- with $store.data }}
            - {name: data, mountPath: {{ . }}}
            {{- end }}
      volumes:
        {{- range $store.scratch }}
        - {name: {{ base . }}-scratch, emptyDir: { {{- if eq . "/dev/shm" }}medium: Memory{{ end -}} }}
        {{- end }}
  {{- if $store.data }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $values.size }}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "terret.metadata" $own | nindent 2 }}
spec:
  selector:
    {{- include "terret.selector" $own | nindent 4 }}
  ports: [{name: {{ $name }}, port: {{ $port }}}]
{{- end }}
{{- end }}
