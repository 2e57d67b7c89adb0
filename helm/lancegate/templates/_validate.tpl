{{/* Refuses values that the schema allows but that cannot work together, and says what to set. */}}

{{- define "lancegate.validate" -}}
{{- $v := .Values -}}
{{- if not (or $v.auth.existingSecret $v.auth.allowAnonymous) -}}
  {{- fail "Say who may call: set auth.existingSecret to a Secret whose key `secret` holds at least 32 random bytes, or set auth.allowAnonymous=true to let anyone do anything." -}}
{{- end -}}
{{- if and (not $v.auth.existingSecret) (or $v.auth.users $v.auth.oidc.issuer $v.auth.previousSecretKeys $v.cluster.enabled) -}}
  {{- fail "auth.users, auth.oidc, auth.previousSecretKeys and cluster.enabled need auth.existingSecret." -}}
{{- end -}}
{{- if and $v.auth.oidc.issuer (not $v.auth.oidc.audience) -}}
  {{- fail "auth.oidc.issuer needs auth.oidc.audience." -}}
{{- end -}}
{{- range $name, $user := $v.auth.users -}}
  {{- range $user.roles -}}
    {{- if not (hasKey $v.auth.roles .) -}}
      {{- fail (printf "auth.users.%s has the role %q, which auth.roles does not define." $name .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if and $v.tls.requireClientCertificate (not (and $v.tls.existingSecret $v.tls.caKey)) -}}
  {{- fail "tls.requireClientCertificate needs tls.existingSecret and tls.caKey." -}}
{{- end -}}

{{- if not (or $v.warehouse $v.config.catalogs) -}}
  {{- fail "Say what to serve: set warehouse, such as s3://bucket/lance, or config.catalogs." -}}
{{- end -}}
{{- if and $v.storage.options (not $v.warehouse) -}}
  {{- fail "storage.options belong to warehouse. Give other catalogs theirs in config.catalogs.NAME.storage." -}}
{{- end -}}
{{- $mounts := $v.persistence.enabled | ternary (append $v.extraVolumeMounts $v.persistence) $v.extraVolumeMounts -}}
{{- range $key, $location := pick $v "warehouse" "state" -}}
  {{- $folder := trimPrefix "file://" $location -}}
  {{- $reachable := or (not $folder) (contains "://" $folder) -}}
  {{- range $mounts -}}
    {{- $reachable = or $reachable (hasPrefix (printf "%s/" (clean .mountPath)) (printf "%s/" (clean $folder))) -}}
  {{- end -}}
  {{- if not $reachable -}}
    {{- fail (printf "%s is the folder %s, which is on no volume: set persistence.enabled=true and use a folder in %s." $key $folder $v.persistence.mountPath) -}}
  {{- end -}}
{{- end -}}
{{- if and $v.persistence.enabled (ne $v.persistence.accessMode "ReadWriteMany") (gt (include "lancegate.mostReplicas" . | int) 1) -}}
  {{- fail "Replicas share the warehouse: set persistence.accessMode=ReadWriteMany on a volume with hard links, or replicaCount=1 without autoscaling." -}}
{{- end -}}

{{- $m := $v.memory -}}
{{- if gt (add $m.query $m.indexCache $m.metadataCache $m.decodedCache $m.indexBuilds) 90 -}}
  {{- fail "The percentages under memory add up to more than 90." -}}
{{- end -}}
{{- if ge (include "lancegate.bytes" $v.scratch.diskCache | int64) (include "lancegate.bytes" $v.scratch.sizeLimit | int64) -}}
  {{- fail "scratch.diskCache must be less than scratch.sizeLimit, which holds spill files too." -}}
{{- end -}}
{{- if and $v.autoscaling.enabled (gt (int $v.autoscaling.minReplicas) (int $v.autoscaling.maxReplicas)) -}}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas." -}}
{{- end -}}
{{- if and $v.service.headless (ne $v.service.type "ClusterIP") -}}
  {{- fail "service.headless needs service.type=ClusterIP." -}}
{{- end -}}

{{- /* The pod's ports, probes and grace period follow these values, so `config` may not move them. */ -}}
{{- if $v.config.listen -}}
  {{- fail "Set listen.grpcPort, not config.listen." -}}
{{- end -}}
{{- if dig "telemetry" "metrics_listen" "" $v.config -}}
  {{- fail "Set listen.metricsPort, not config.telemetry.metrics_listen." -}}
{{- end -}}
{{- if pick ($v.config.cluster | default dict) "listen" "dns" "peers" -}}
  {{- fail "Set cluster.enabled and cluster.port, not addresses in config.cluster." -}}
{{- end -}}
{{- if and $v.config.cluster (not $v.cluster.enabled) -}}
  {{- fail "config.cluster needs cluster.enabled=true." -}}
{{- end -}}
{{- $ports := list $v.listen.grpcPort $v.listen.metricsPort ($v.cluster.enabled | ternary $v.cluster.port 0) ($v.http.enabled | ternary $v.http.port -1) | toStrings -}}
{{- if ne (uniq $ports | len) 4 -}}
  {{- fail "listen.grpcPort, listen.metricsPort, cluster.port and http.port must differ." -}}
{{- end -}}
{{- if and $v.http.enabled (eq (int $v.http.port) (int $v.service.port)) -}}
  {{- fail "http.port and service.port are both on the Service, so they must differ." -}}
{{- end -}}
{{- if dig "http" "listen" "" $v.config -}}
  {{- fail "Set http.enabled and http.port, not config.http.listen." -}}
{{- end -}}
{{- if pick ($v.config.server | default dict) "shutdown_delay" "shutdown_grace" -}}
  {{- fail "Set shutdown.delaySeconds and shutdown.graceSeconds, not their keys in config.server." -}}
{{- end -}}
{{- end -}}

{{/* Takes (list KEY VALUE). A ConfigMap is no place for a secret, so one must be a ${VARIABLE}. */}}
{{- define "lancegate.refuseSecret" -}}
{{- $key := first . -}}
{{- if regexMatch "(?i)(secrets?|token|password(_hash)?|authorization|(access|account|api|master|sas)[_-]key|key_base64)$" $key -}}
  {{- range kindIs "slice" (last .) | ternary (last .) (list (last .)) -}}
    {{- if not (regexMatch "^(\\w+ )?\\$\\{\\w+\\}$" (toString .)) -}}
      {{- fail (printf "%s is a secret: write \"${NAME}\", and give NAME through extraEnv or storage.existingSecret." $key) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
