{{/* Names, labels and the pieces that the server's pod and the test's pod share. */}}

{{- define "lancegate.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* At most 53 characters, which leaves room for the longest suffix, "-dashboard". */}}
{{- define "lancegate.fullname" -}}
{{- $name := include "lancegate.name" . -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "lancegate.releaseLabels" -}}
app.kubernetes.io/name: {{ include "lancegate.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The component keeps the test's pod out of the Service. */}}
{{- define "lancegate.selectorLabels" -}}
{{ include "lancegate.releaseLabels" . }}
app.kubernetes.io/component: server
{{- end -}}

{{- define "lancegate.labels" -}}
{{ include "lancegate.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- with .Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* Takes (list ROOT SUFFIX). Ends inside `labels`, so a caller can add some. */}}
{{- define "lancegate.metadata" -}}
{{- $root := first . -}}
name: {{ include "lancegate.fullname" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "lancegate.labels" $root | nindent 2 }}
{{- end -}}

{{- /* A GRPCRoute has no timeout of its own, so whether it cuts long calls depends on what runs the gateway. */ -}}
{{- define "lancegate.gateway" -}}
{{- if .Values.grpcRoute.gateway -}}
  {{- .Values.grpcRoute.gateway -}}
{{- else if .Capabilities.APIVersions.Has "gateway.envoyproxy.io/v1alpha1/BackendTrafficPolicy" -}}
  envoy
{{- else -}}
  other
{{- end -}}
{{- end -}}

{{- define "lancegate.serviceAccountName" -}}
{{- $fallback := .Values.serviceAccount.create | ternary (include "lancegate.fullname" .) "default" -}}
{{- .Values.serviceAccount.name | default $fallback -}}
{{- end -}}

{{- define "lancegate.mostReplicas" -}}
{{- .Values.autoscaling.enabled | ternary .Values.autoscaling.maxReplicas .Values.replicaCount -}}
{{- end -}}

{{- define "lancegate.scheme" -}}
{{- if .Values.tls.existingSecret }}grpc+tls{{ else }}grpc{{ end -}}
{{- end -}}

{{- define "lancegate.podSettings" -}}
serviceAccountName: {{ include "lancegate.serviceAccountName" . }}
automountServiceAccountToken: false
# A Service named lancegate would add LANCEGATE_PORT and the like, which read as settings.
enableServiceLinks: false
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- end -}}

{{- define "lancegate.containerSettings" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
image: "{{ $image.repository }}@{{ $image.digest }}"
{{- else -}}
image: "{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}"
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end -}}

{{/* Takes (list ROOT VARIABLE KEY): one variable from the auth Secret. */}}
{{- define "lancegate.authVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef:
      name: {{ (first .).Values.auth.existingSecret | quote }}
      key: {{ last . | quote }}
{{- end -}}

{{/* A Kubernetes quantity in bytes. */}}
{{- define "lancegate.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $text := kindIs "string" . | ternary . (toJson .) -}}
{{- $number := regexFind "^[0-9]+([.][0-9]+)?" $text -}}
{{- $unit := trimPrefix $number $text -}}
{{- if not (and $number (hasKey $units $unit)) -}}
{{- fail (printf "%q is not a size: write it like 512Mi or 4Gi" $text) -}}
{{- end -}}
{{- mulf $number (get $units $unit) | int64 -}}
{{- end -}}
