{{- /* What the schema cannot say, or cannot say clearly. */}}
{{- if not .Values.image.repository }}
{{- fail "Set image.repository. Build the image from deploy/Dockerfile, and push it where the cluster can pull it." }}
{{- end }}
{{- with .Values.ingress }}
{{- if and .enabled (not .host) }}
{{- fail "Set ingress.host to the name that people will use." }}
{{- end }}
{{- if and .enabled (not .tlsSecret) (not .tlsElsewhere) }}
{{- fail "Tokens would cross the network in the clear. Set ingress.tlsSecret, or ingress.tlsElsewhere=true if a load balancer ends TLS." }}
{{- end }}
{{- if and .grpcHost (eq .grpcHost .host) }}
{{- fail "ingress.grpcHost must differ from ingress.host." }}
{{- end }}
{{- end }}
{{- if and (ne .Values.gateway.serviceType "ClusterIP") (not (include "terret.publicUrl" .)) }}
{{- fail "Set publicUrl. The gateway answers to no other host name." }}
{{- end }}
{{- range $store, $_ := include "terret.stores" . | fromYaml }}
{{- with get $.Values $store }}
{{- if and (not .bundled) (not .external.secret) }}
{{- fail (printf "%s is not bundled, so set %s.external.secret to a Secret that has its URL under the key url." $store $store) }}
{{- else if and .bundled .external.secret }}
{{- fail (printf "%s.external.secret has no effect until you set %s.bundled=false." $store $store) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $service := include "terret.services" . | fromYaml }}
{{- if and $service.autoscaling.enabled (lt (int $service.autoscaling.maxReplicas) (int $service.replicas)) }}
{{- fail (printf "For %s, autoscaling.maxReplicas is below replicas." $name) }}
{{- end }}
{{- if and $service.autoscaling.enabled (not (dig "resources" "requests" "cpu" "" $service)) }}
{{- fail (printf "For %s, autoscaling needs resources.requests.cpu." $name) }}
{{- end }}
{{- end }}
{{- with .Values.sandbox }}
{{- if and (eq .mode "userNamespace") (semverCompare "<1.33.0-0" $.Capabilities.KubeVersion.Version) }}
{{- fail "sandbox.mode=userNamespace needs Kubernetes 1.33. Choose privileged or none: see docs/deployment.md." }}
{{- end }}
{{- if and (ne .mode "userNamespace") (or .seccompProfile .appArmorProfile) }}
{{- fail "sandbox.seccompProfile and sandbox.appArmorProfile apply only with sandbox.mode=userNamespace." }}
{{- end }}
{{- end }}
{{- with (fromToml (trimPrefix "\ufeff" .Values.config)).Error }}
{{- fail (printf "config is not valid TOML: %s" .) }}
{{- end }}
