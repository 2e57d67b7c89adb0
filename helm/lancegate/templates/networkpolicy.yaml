{{- if .Values.networkPolicy.enabled -}}
{{- $policy := .Values.networkPolicy -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lancegate.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "lancegate.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: grpc}{{ if .Values.http.enabled }}, {port: http}{{ end }}]
      from:
        # The pod of `helm test`.
        - podSelector:
            matchLabels:
              {{- include "lancegate.releaseLabels" . | nindent 14 }}
        {{- with $policy.clients }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with $policy.scrapers }}
    - ports: [{port: metrics}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- if .Values.cluster.enabled }}
    - ports: [{port: cluster}]
      from:
        - podSelector:
            matchLabels:
              {{- include "lancegate.selectorLabels" . | nindent 14 }}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if $.Values.cluster.enabled }}
    - ports: [{port: cluster}]
      to:
        - podSelector:
            matchLabels:
              {{- include "lancegate.selectorLabels" $ | nindent 14 }}
    {{- end }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
