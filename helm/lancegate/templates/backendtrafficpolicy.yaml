{{- if and .Values.grpcRoute.enabled (eq (include "lancegate.gateway" .) "envoy") -}}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata:
  {{- include "lancegate.metadata" (list . "") | nindent 2 }}
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: GRPCRoute
      name: {{ include "lancegate.fullname" . }}
  {{- toYaml .Values.grpcRoute.envoyPolicy | nindent 2 }}
{{- end }}
