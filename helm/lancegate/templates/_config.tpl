{{/* The server's configuration file, from the values. */}}

{{/* What the chart derives, as YAML. `config` is laid over it. */}}
{{- define "lancegate.derived" -}}
{{- $v := .Values -}}
listen: "{{ $v.listen.address }}:{{ $v.listen.grpcPort }}"
{{- with $v.state }}
state: {{ quote . }}
{{- end }}
{{- with $v.warehouse }}
warehouse: {{ quote . }}
{{- with $v.storage.options }}
catalogs:
  lance:
    storage:
      {{- range $key, $value := . }}
      {{ quote $key }}: {{ quote $value }}
      {{- end }}
{{- end }}
{{- end }}
auth:
  allow_anonymous: {{ $v.auth.allowAnonymous }}
  {{- if $v.auth.existingSecret }}
  secret: ${AUTH_SECRET}
  {{- with $v.auth.previousSecretKeys }}
  previous_secrets:
    {{- range $i, $_ := . }}
    - ${AUTH_PREVIOUS_SECRET_{{ $i }}}
    {{- end }}
  {{- end }}
  roles: {{ toJson $v.auth.roles }}
  users:
    {{- range $i, $name := keys $v.auth.users | sortAlpha }}
    {{ quote $name }}:
      password_hash: ${AUTH_PASSWORD_HASH_{{ $i }}}
      roles: {{ (get $v.auth.users $name).roles | toJson }}
      {{- with (get $v.auth.users $name).claims }}
      claims: {{ toJson . }}
      {{- end }}
    {{- end }}
  {{- if $v.auth.oidc.issuer }}
  oidc:
    issuer: {{ quote $v.auth.oidc.issuer }}
    audience: {{ quote $v.auth.oidc.audience }}
    roles_claim: {{ quote $v.auth.oidc.rolesClaim }}
  {{- end }}
  {{- end }}
{{- if $v.tls.existingSecret }}
tls:
  cert_file: /etc/lancegate/tls/tls.crt
  key_file: /etc/lancegate/tls/tls.key
  {{- if $v.tls.requireClientCertificate }}
  client_ca_file: /etc/lancegate/tls/{{ $v.tls.caKey }}
  {{- end }}
{{- end }}
{{- if $v.http.enabled }}
http:
  listen: "{{ $v.listen.address }}:{{ $v.http.port }}"
{{- end }}
{{- if $v.cluster.enabled }}
cluster:
  listen: "{{ $v.listen.address }}:{{ $v.cluster.port }}"
  dns: "{{ include "lancegate.fullname" . }}-cluster.{{ .Release.Namespace }}.svc:{{ $v.cluster.port }}"
{{- end }}
server:
  shutdown_delay: {{ $v.shutdown.delaySeconds }}s
  shutdown_grace: {{ $v.shutdown.graceSeconds }}s
telemetry:
  metrics_listen: "{{ $v.listen.address }}:{{ $v.listen.metricsPort }}"
  log_format: {{ $v.log.format }}
  log_level: {{ quote $v.log.level }}
  {{- with $v.otlpEndpoint }}
  otlp_endpoint: {{ quote . }}
  {{- end }}
{{- $limit := dig "limits" "memory" 0 $v.resources | include "lancegate.bytes" | int64 }}
limits:
  spill_path: /scratch
  {{- if $limit }}
  memory_bytes: {{ div (mul $limit $v.memory.query) 100 }}
  {{- end }}
cache:
  disk_path: /scratch/cache
  disk_bytes: {{ include "lancegate.bytes" $v.scratch.diskCache }}
  {{- if $limit }}
  index_bytes: {{ div (mul $limit $v.memory.indexCache) 100 }}
  metadata_bytes: {{ div (mul $limit $v.memory.metadataCache) 100 }}
  decoded_bytes: {{ div (mul $limit $v.memory.decodedCache) 100 }}
index:
  worker_memory_bytes: {{ div (mul $limit $v.memory.indexBuilds) (mul 100 (dig "index" "running" 2 $v.config | max 1)) }}
  {{- end }}
{{- end -}}

{{/*
Takes (list PATH TABLE). Helm's own toToml may write a whole number as 8.0, and JSON's
strings, numbers and lists are TOML too. Every value passes here, so secrets are refused here.
*/}}
{{- define "lancegate.table" -}}
{{- $path := first . -}}
{{- $header := $path | empty | ternary "" (printf "\n\n[%s]" (join "." $path)) -}}
{{- $tables := dict -}}
{{- range $key, $value := last . -}}
  {{- $name := regexMatch "^[A-Za-z0-9_-]+$" $key | ternary $key (toJson $key) -}}
  {{- if kindIs "map" $value -}}
    {{- $_ := set $tables $name $value -}}
  {{- else if not (kindIs "invalid" $value) -}}
    {{- include "lancegate.refuseSecret" (list (append $path $name | join ".") $value) -}}
    {{- printf "%s\n%s = %s" $header $name (toJson $value) -}}
    {{- $header = "" -}}
  {{- end -}}
{{- end -}}
{{- range $name, $table := $tables -}}
  {{- include "lancegate.table" (list (append $path $name) $table) -}}
{{- end -}}
{{- end -}}

{{- define "lancegate.config" -}}
{{- $config := mergeOverwrite (include "lancegate.derived" . | fromYaml) (deepCopy .Values.config) -}}
{{- include "lancegate.table" (list list $config) | trim -}}
{{- end -}}
