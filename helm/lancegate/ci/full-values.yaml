# Every optional object.
warehouse: s3://lake/lance
storage:
  options: {aws_region: eu-west-1, client_max_retries: 3}
  existingSecret: lancegate-storage
auth:
  existingSecret: lancegate-auth
  previousSecretKeys: [previous]
  users:
    ada@example.com: {passwordHashKey: ada, roles: [analyst, tenant], claims: {tenant: acme}}
  roles:
    analyst: {read: ["lance.default.*"], write: [lance.default.notes], running: 4, memory_bytes: 1GiB, query_timeout: 5m}
    tenant:
      read: [archive.default.docs]
      rows: {archive.default.docs: "tenant = claim('tenant')"}
      hide: {archive.default.docs: [email]}
    lancegate-admin: null
  oidc: {issuer: "https://login.example.com", audience: lancegate}
tls: {existingSecret: lancegate-tls}
http: {enabled: true}
cluster: {enabled: true}
config:
  cluster: {min_bytes: 1GiB}
  limits: {queued: 64, top_k: 2000000, query_timeout: 10m}
  index: {running: 1}
  catalogs:
    archive: {warehouse: "s3://lake/archive", read_only: true}
image: {repository: example.com/lancegate, tag: "1"}
imagePullSecrets: [{name: pull}]
commonLabels: {team: data}
podLabels: {tier: query}
podAnnotations: {example.com/owner: data}
resources:
  requests: {cpu: 4, memory: 16Gi}
  limits: {memory: 16Gi}
otlpEndpoint: http://collector:4317
service: {type: LoadBalancer, port: 443, annotations: {example.com/internal: "true"}}
serviceAccount:
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/lancegate"}
nodeSelector: {kubernetes.io/arch: amd64}
tolerations: [{key: dedicated, operator: Exists}]
autoscaling: {enabled: true}
podDisruptionBudget: {maxUnavailable: 25%}
ingress: {enabled: true, className: nginx, host: lance.example.com, tlsSecret: public-tls}
grpcRoute: {enabled: true, gateway: envoy, parentRefs: [{name: public}], hostnames: [lance.example.com]}
networkPolicy:
  enabled: true
  egress: [{ports: [{port: 443}]}]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
dashboard: {enabled: true}
