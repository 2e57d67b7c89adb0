{{- $v := .Values -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lancegate.metadata" (list . "") | nindent 2 }}
spec:
  {{- if not $v.autoscaling.enabled }}
  replicas: {{ $v.replicaCount }}
  {{- end }}
  strategy:
    type: RollingUpdate
    {{- if and $v.persistence.enabled (ne $v.persistence.accessMode "ReadWriteMany") }}
    # The old pod must let go of the volume first.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "lancegate.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "lancegate.labels" . | nindent 8 }}
        app.kubernetes.io/component: server
        {{- with $v.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/config: {{ include "lancegate.config" . | sha256sum | quote }}
        {{- with $v.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "lancegate.podSettings" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $v.shutdown.delaySeconds $v.shutdown.graceSeconds 5 }}
      {{- with $v.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with $v.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "lancegate.selectorLabels" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: lancegate
          {{- include "lancegate.containerSettings" . | nindent 10 }}
          args: [serve, --config, /etc/lancegate/config/lancegate.toml]
          env:
            - {name: HOME, value: /scratch}
            - {name: TMPDIR, value: /scratch}
            {{- if $v.auth.existingSecret }}
            {{- include "lancegate.authVariable" (list . "AUTH_SECRET" $v.auth.secretKey) | nindent 12 }}
            {{- range $i, $key := $v.auth.previousSecretKeys }}
            {{- include "lancegate.authVariable" (list $ (printf "AUTH_PREVIOUS_SECRET_%d" $i) $key) | nindent 12 }}
            {{- end }}
            {{- range $i, $name := keys $v.auth.users | sortAlpha }}
            {{- $key := (get $v.auth.users $name).passwordHashKey }}
            {{- include "lancegate.authVariable" (list $ (printf "AUTH_PASSWORD_HASH_%d" $i) $key) | nindent 12 }}
            {{- end }}
            {{- end }}
            {{- with $v.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $v.storage.existingSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: grpc, containerPort: {{ $v.listen.grpcPort }}}
            - {name: metrics, containerPort: {{ $v.listen.metricsPort }}}
            {{- if $v.http.enabled }}
            - {name: http, containerPort: {{ $v.http.port }}}
            {{- end }}
            {{- if $v.cluster.enabled }}
            - {name: cluster, containerPort: {{ $v.cluster.port }}}
            {{- end }}
          {{- range $probe, $path := dict "startup" "/livez" "liveness" "/livez" "readiness" "/readyz" }}
          {{ $probe }}Probe:
            httpGet: {path: {{ $path }}, port: metrics}
            {{- with get $v.probes $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          resources:
            {{- toYaml $v.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/lancegate/config, readOnly: true}
            - {name: scratch, mountPath: /scratch}
            {{- if $v.tls.existingSecret }}
            - {name: tls, mountPath: /etc/lancegate/tls, readOnly: true}
            {{- end }}
            {{- if $v.persistence.enabled }}
            - {name: warehouse, mountPath: {{ quote $v.persistence.mountPath }}}
            {{- $root := printf "%s/" (clean $v.persistence.mountPath) }}
            {{- $folder := trimPrefix "file://" $v.warehouse | clean }}
            {{- if hasPrefix $root $folder }}
            # The server needs the folder to exist, and the kubelet makes a missing subPath.
            - {name: warehouse, mountPath: {{ quote $folder }}, subPath: {{ trimPrefix $root $folder | quote }}}
            {{- end }}
            {{- end }}
            {{- with $v.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "lancegate.fullname" . }}}
        - name: scratch
          emptyDir: {sizeLimit: {{ toJson $v.scratch.sizeLimit }}}
        {{- with $v.tls.existingSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- if $v.persistence.enabled }}
        - name: warehouse
          persistentVolumeClaim:
            claimName: {{ $v.persistence.existingClaim | default (include "lancegate.fullname" .) | quote }}
        {{- end }}
        {{- with $v.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
