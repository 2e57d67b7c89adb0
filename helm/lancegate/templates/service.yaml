apiVersion: v1
kind: Service
metadata:
  {{- include "lancegate.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if .Values.service.headless }}
  clusterIP: None
  {{- end }}
  selector:
    {{- include "lancegate.selectorLabels" . | nindent 4 }}
  ports:
    - name: grpc
      port: {{ .Values.service.port }}
      targetPort: grpc
      appProtocol: {{ if .Values.tls.existingSecret }}https{{ else }}kubernetes.io/h2c{{ end }}
    {{- if .Values.http.enabled }}
    - name: http
      port: {{ .Values.http.port }}
      targetPort: http
      appProtocol: {{ if .Values.tls.existingSecret }}https{{ else }}http{{ end }}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lancegate.metadata" (list . "-metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "lancegate.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.listen.metricsPort }}
      targetPort: metrics
{{- if .Values.cluster.enabled }}
---
# Resolves to the ready replicas, so one that is shutting down gets no new work.
apiVersion: v1
kind: Service
metadata:
  {{- include "lancegate.metadata" (list . "-cluster") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "lancegate.selectorLabels" . | nindent 4 }}
  ports:
    - name: cluster
      port: {{ .Values.cluster.port }}
      targetPort: cluster
{{- end }}
